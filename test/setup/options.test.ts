import { networkInterfaces } from 'node:os';
import { inspect } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import {
  RedisMqClient,
  RedisMqError,
  RedisMqRecordBuilder,
  RedisMqServer,
  RetryLaterException,
} from 'nestjs-redis-mq';
import type { RedisMqClientOptions, RedisMqHandlerOptions } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  ALL_MODES,
  failureOf,
  inModes,
  onEvent,
  onRequest,
  startRedis,
  STORED_MODES,
} from '../support/index.js';
import type { World } from '../support/index.js';

const PASSWORD = 'p@ss:w/rd#%?秘';
const nothing = () => {};
const record = () => new RedisMqRecordBuilder({});
const everything = (error: unknown) => inspect(error, { depth: null, showHidden: true });

describe('options', () => {
  test.each<[options: object, message: RegExp]>([
    [{ host: 'redis' }, /"host" is unknown: put it under `connection`/],
    [{ concurency: 1 }, /"concurency" is unknown: use one of .*concurrency/],
    [{ ordered: true }, /"ordered".*extras of the handler/],
    [{ maxBufferBytes: 1 }, /"maxBufferBytes".*RedisMqClient/],
    [{ retry: { when: true } }, /"retry.when" must be a function/],
    [{ group: undefined }, /"group" is required/],
    [{ group: ' ' }, /"group" must be a string that is not empty/],
    [{ group: undefined, mode: 'pubsub', fallback: ['list'] }, /"group" is required/],
    [{ mode: 'stream' }, /"mode" must be one of "streams", "list", "pubsub", but it is "stream"/],
    [{ fallback: 'list' }, /"fallback" must be an array/],
    [{ fallback: ['streams'] }, /"fallback" must name each mode once/],
    [{ concurrency: 0 }, /"concurrency" must be a whole number from 1/],
    [{ concurrency: '' }, /"concurrency".*but it is ""/],
    [{ concurrency: NaN }, /"concurrency".*but it is NaN/],
    [{ leaseMs: '30s' }, /"leaseMs".*but it is "30s"/],
    [{ timeoutMs: 2 ** 31 }, /"timeoutMs" must be a whole number from 1 to/],
    [{ retry: 3 }, /"retry" must be an object with attempts/],
    [{ retry: { delay: 1 } }, /"retry.delay" is unknown/],
    [{ serializer: JSON }, /"serializer" must be an object with a serialize\(\) method/],
    [{ prefix: '{app' }, /"prefix" may hold a brace only/],
    [{ connection: 'redis:6379' }, /"connection" must be a URL/],
    [{ connection: '' }, /"connection" must be a URL/],
    [{ connection: { url: 'redis://redis' } }, /"connection.url" is unknown/],
  ])('a server refuses %j', (options, message) => {
    const create = () => new RedisMqServer({ group: 'test', ...options });
    expect(create).toThrow(RedisMqError);
    expect(create).toThrow(message);
  });

  test.each<[options: object, message: RegExp]>([
    [{ port: 1 }, /"port" is unknown: put it under `connection`/],
    [{ group: 'test' }, /"group".*RedisMqServer/],
    [{ timeoutMs: 0 }, /"timeoutMs" must be a whole number/],
    [{ confirm: { replicas: -1 } }, /"confirm.replicas"/],
  ])('a client refuses %j', (options, message) => {
    expect(() => new RedisMqClient(options)).toThrow(message);
  });

  test.each<any>([
    'redis://:hunter2@redis',
    { connection: 'redis://:hunter2#1@redis' },
    { connection: 'redis://:hunter2/1@redis' },
    { connection: 'http://:hunter2@redis' },
    { password: 'hunter2' },
  ])('the error for %j does not repeat the password', async (options) => {
    const error = await failureOf((async () => new RedisMqClient(options))());
    expect(error.code).toBe('INVALID_OPTION');
    expect(error.message).not.toContain('hunter2');
  });

  test.each<[string, () => unknown]>([
    ['setId()', () => record().setId('')],
    ['setId()', () => record().setId(2 ** 60)],
    ['setKey()', () => record().setKey(undefined as any)],
    ['Header "user"', () => record().setHeaders({ user: {} as any })],
    ['setHeaders()', () => record().setHeaders(undefined as any)],
    ['setHeaders()', () => record().setHeaders(new Map([['a', 'b']]) as any)],
    ['setDelay()', () => record().setDelay(-1)],
    ['setDeliverAt()', () => record().setDeliverAt(new Date('soon'))],
    ['setDeliverAt()', () => record().setDeliverAt(undefined as any)],
    ['setTtl()', () => record().setTtl(0)],
    ['RetryLaterException', () => new RetryLaterException(NaN)],
  ])('bad input to %s is refused by name (%#)', (name, call) => {
    expect(call).toThrow(name);
  });
});

async function startFailure(world: World, ...args: Parameters<World['create']>) {
  return failureOf(world.serve(...args));
}

async function roundTrip(world: World, connection: RedisMqClientOptions['connection']) {
  const service = await world.serve([onRequest('ask', (n) => n + 1)], { connection });
  const client = world.client({ connection });
  expect(await world.send('ask', 1, client)).toEqual([2]);
  await Promise.all([client.close(), service.app.close()]);
}

inModes(['streams'], (world) => {
  test.each<[extras: any[], message: RegExp]>([
    [[{ concurency: 1 }], /"order".*"concurency" is unknown/],
    [[{ group: 'other' }], /"group".*RedisMqServer/],
    [[{ retry: { initialMs: 10, maxMs: 5 } }], /"retry.maxMs" must be at least/],
    [[{ concurrency: 1 }, { concurrency: 2 }], /"concurrency" differs between/],
  ])('handlers with the extras %j stop the start', async (extras, message) => {
    const error = await startFailure(
      world,
      extras.map((each) => onEvent('order', nothing, each)),
    );
    expect(error).toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringMatching(message),
    });
  });

  test.each<[string, unknown, unknown]>([
    ['pattern must be', '', {}],
    ['pattern must be', undefined, {}],
    ['pattern must be', null, {}],
    ['null or undefined', 'order', null],
    ['build()', 'order', record()],
    ['type Map', 'order', new Map([[1, 2]])],
    [
      'no room for a key',
      'order',
      new RedisMqRecordBuilder({ a: 1 }).setKey('k').setFlat().build(),
    ],
    ['Field "a" has no flat form', 'order', new RedisMqRecordBuilder({ a: {} }).setFlat().build()],
  ])('emit() refuses bad input and stores nothing: %s (%#)', async (text, pattern, data) => {
    const error = await failureOf(world.emit(pattern, data));
    expect(error).toMatchObject({
      code: 'INVALID_MESSAGE',
      message: expect.stringContaining(text),
    });
    expect(await world.redis.client.dbsize()).toBe(0);
  });

  test('send() refuses a delayed or flat record', async () => {
    const flat = new RedisMqRecordBuilder({ a: 1 }).setFlat().build();
    for (const data of [record().setDelay(1).build(), flat]) {
      expect((await failureOf(world.send('ask', data))).message).toContain('Use emit()');
    }
  });

  const hasIpv6 = Object.values(networkInterfaces())
    .flat()
    .some((info) => info?.address === '::1');
  (hasIpv6 ? test : test.skip)('a URL may hold an IPv6 address', async () => {
    const redis = await startRedis({ args: ['--bind', '127.0.0.1', '::1'] });
    world.defer(() => redis.stop());
    await roundTrip(world, `redis://[::1]:${redis.port}`);
  });

  test('a database that does not exist is an error, and nothing lands in another', async () => {
    const connection = `${world.redis.url}/99`;
    const errors = [
      await startFailure(world, [onEvent('order', nothing)], { connection }),
      await failureOf(lastValueFrom(world.client({ connection }).emit('order', 1))),
    ];
    for (const error of errors) expect(error.message).toContain('no such database');
    expect(await world.redis.client.dbsize()).toBe(0);
  });
});

inModes(ALL_MODES, (world) => {
  const lacking = (features: Record<string, [unknown, ...string[]]>) =>
    Object.entries(features)
      .filter(([, [, ...modes]]) => modes.includes(world.mode))
      .map(([name, [value]]): [string, any] => [name, value]);
  const refusal = (name: string) => ({
    code: 'UNSUPPORTED',
    message: expect.stringContaining(`Mode "${world.mode}" does not support ${name}`),
  });

  test('what the mode cannot do is refused by name at start', async () => {
    const extras = lacking({
      retry: [{ retry: { attempts: 2 } }, 'pubsub'],
      idempotent: [{ idempotent: true }, 'pubsub'],
      rateLimit: [{ rateLimit: { max: 1, perMs: 1 } }, 'pubsub'],
      batch: [{ batch: { size: 2, waitMs: 1 } }, 'pubsub'],
      'ordered.by': [{ ordered: { by: 'userId' } }, 'list', 'pubsub'],
      retention: [{ retention: { maxLength: 1 } }, 'list', 'pubsub'],
      startFrom: [{ startFrom: 'newest' } satisfies RedisMqHandlerOptions, 'list'],
    });
    for (const [name, given] of extras) {
      const error = await startFailure(world, [onEvent('order', nothing, given)]);
      expect(error).toMatchObject(refusal(name));
    }
    for (const pattern of world.isStored ? ['order.*', 'orde?', 'order[12]'] : []) {
      const error = await startFailure(world, [onEvent(pattern, nothing)]);
      expect(error).toMatchObject(refusal('a glob pattern'));
    }
  });

  if (!world.isStored) {
    test('what needs a store is refused by name', async () => {
      const emit = (data: unknown, client = world.bus) => lastValueFrom(client.emit('order', data));
      const calls = {
        setId: () => emit(record().setId('a').build()),
        setDelay: () => emit(record().setDelay(1).build()),
        setDeliverAt: () => emit(record().setDeliverAt(new Date()).build()),
        confirm: () => emit({}, world.client({ confirm: { replicas: 1 } })),
        cancel: () => world.bus.cancel('order', 'a'),
        leaseMs: () => world.serve([onEvent('order', nothing)], { leaseMs: 1000 }),
        startFrom: () => world.serve([onEvent('order', nothing)], { startFrom: 'oldest' }),
      };
      for (const [name, call] of Object.entries(calls)) {
        expect(await failureOf(call())).toMatchObject(refusal(name));
      }
    });
  }

  test('a URL may hold a user, a percent-encoded password and a database', async () => {
    const { client, port } = world.redis;
    await client.call('ACL', 'SETUSER', 'shop', 'on', `>${PASSWORD}`, '~*', '&*', '+@all');
    await roundTrip(world, `redis://shop:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}/3`);
    expect(await client.dbsize()).toBe(0);
    expect(await world.redis.info('db3')).toMatch(/^keys=/);
  });

  test('options may give the port and database as strings', async () => {
    await roundTrip(world, { host: '127.0.0.1', port: String(world.redis.port), db: '2' });
    expect(await world.redis.info('db2')).toMatch(/^keys=/);
  });

  test('an ioredis instance is a template: its keyPrefix applies and it stays open', async () => {
    const template = new Redis({ ...world.redis.connection, keyPrefix: 'app:' });
    world.defer(() => template.disconnect());
    const id = await template.client('ID');
    await roundTrip(world, template);
    expect(await template.client('ID')).toBe(id);
    const keys = await world.redis.client.keys('*');
    expect(keys).not.toEqual([]);
    expect(keys.filter((key) => !key.startsWith('app:') || key.startsWith('app:app:'))).toEqual([]);
  });

  test('a wrong password is named at once, and never printed', async () => {
    const connection = `redis://nobody:hunter2@127.0.0.1:${world.redis.port}`;
    const client = world.client({ connection });
    const errors = [
      await startFailure(world, [onEvent('order', nothing)], { connection }),
      await failureOf(client.connect()),
      await failureOf(lastValueFrom(client.emit('order', 1))),
      await failureOf(world.send('order', 1, client)),
    ];
    expect(errors.map(({ code }) => code)).toEqual(Array(4).fill('AUTHENTICATION'));
    expect(everything([errors, world.logs.items])).not.toContain('hunter2');
  });

  test('an unreachable Redis is named, without the password or the payload', async () => {
    const proxy = await world.proxy();
    proxy.refuse();
    const connection = `redis://:hunter2@127.0.0.1:${proxy.port}`;
    const client = world.client({ connection, timeoutMs: 200, startTimeoutMs: 0 });
    const errors = [
      await startFailure(world, [onEvent('order', nothing)], { connection, startTimeoutMs: 0 }),
      await failureOf(client.connect()),
    ];
    expect(errors.map(({ code }) => code)).toEqual(['UNAVAILABLE', 'UNAVAILABLE']);
    for (const { message } of errors) expect(message).toContain(`127.0.0.1:${proxy.port}`);
    client.emit('order', 'card 4111');
    const late = await failureOf(world.send('order', 'card 4111', client));
    expect(late.code).toBe('TIMEOUT');
    expect(everything([errors, late, await world.logs.count(1)])).not.toMatch(/hunter2|card 4111/);
  });
});

inModes(STORED_MODES, (world) => {
  test('a key of another type stops the start, and no handler runs', async () => {
    const seen: unknown[] = [];
    await world.redis.client.hset('order', 'a', 'b');
    await world.emit('fine', 1);
    const methods = ['fine', 'order'].map((name) => onEvent(name, (n) => seen.push(n)));
    const errors = [await startFailure(world, methods), await failureOf(world.emit('order', 1))];
    for (const error of errors) {
      expect(error).toMatchObject({
        code: 'CONFLICT',
        message: expect.stringMatching(/"order".*hash/),
      });
    }
    expect([seen, await world.redis.client.hgetall('order')]).toEqual([[], { a: 'b' }]);
  });

  test('a key that turns into another type is reported, and its neighbours go on', async () => {
    const methods = ['order', 'fine'].map((name) => onRequest(name, () => name));
    await world.serve(methods);
    await world.send('order');
    await world.redis.client.set('order', 'text');
    const error = await failureOf(world.emit('order', 'card 4111'));
    expect(error).toMatchObject({ code: 'CONFLICT', message: expect.stringContaining('"order"') });
    expect(everything(error)).not.toContain('card 4111');
    expect(await world.send('fine')).toEqual(['fine']);
    await world.redis.client.del('order');
    expect(await world.send('order')).toEqual(['order']);
  });
});
