import { describe, expect, test } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import type { RedisMqClientOptions } from 'nestjs-redis-mq';
import { lastValueFrom, of } from 'rxjs';
import {
  ALL_MODES,
  eventsOf,
  failureOf,
  inModes,
  NO_BACKOFF,
  onEvent,
  onRequest,
  range,
  Recorder,
  until,
  World,
  scriptsRun,
} from '../support/index.js';

const fallback = ['list'] as const;
const listener = [onEvent('order', () => {})];
const emit = (world: World, options: RedisMqClientOptions, data: unknown = 1) =>
  lastValueFrom(world.client(options).emit('order', data));
const conflict = (message: RegExp) => ({
  code: 'CONFLICT',
  message: expect.stringMatching(message),
});

/** The URL of a user who may do everything except what `rules` take away. */
async function userWithout(world: World, ...rules: string[]) {
  const name = rules.join('').replace(/\W/g, '');
  await world.redis.client.call(
    'ACL',
    'SETUSER',
    name,
    'reset',
    'on',
    '>pw',
    '~*',
    '&*',
    '+@all',
    ...rules,
  );
  return `redis://${name}:pw@127.0.0.1:${world.redis.port}`;
}

inModes(['list'], (world) => {
  test('events, retries, dead letters, delays and replies use no stream command', async () => {
    const connection = await userWithout(world, '-@stream');
    const failing = onEvent('order', () => Promise.reject(new Error('down')));
    const options = { connection, retry: { attempts: 2, ...NO_BACKOFF } };
    const service = await world.serve([failing, onRequest('ask', () => of(1, 2))], options);
    const dead = eventsOf(service.server, 'deadLetter');
    await emit(world, { connection }, new RedisMqRecordBuilder(1).setId('a').setDelay(1).build());
    expect(await dead.count(1)).toMatchObject([{ id: 'a', attempt: 2 }]);
    expect(await world.send('ask', {}, world.client({ connection }))).toEqual([1, 2]);
    await service.app.close();
    expect(await world.redis.client.call('ACL', 'LOG')).toEqual([]);
  });

  test('an idle consumer blocks, and a backlog moves in batches', async () => {
    const { client } = world.redis;
    await client.lpush('order', ...range(5000));
    await client.config('RESETSTAT');
    await world.serve(listener);
    await world.owes('order', 0);
    await until(async () => (await world.redis.info('blocked_clients')) === '1');
    expect(await scriptsRun(world.redis)).toBeLessThan(250);
  });

  test('ids from different clients never collide', async () => {
    const ids = await Promise.all(range(3).map(() => emit(world, {})));
    expect(new Set(ids).size).toBe(3);
  });

  test('a second group is refused, even while the first is not running', async () => {
    const first = await world.serve(listener, { group: 'billing' });
    const refusal = conflict(/"billing".*second group.*removeGroup/);
    expect(await failureOf(world.serve(listener, { group: 'mail' }))).toMatchObject(refusal);
    await first.app.close();
    await world.emit('order', 1);
    expect(await failureOf(world.serve(listener, { group: 'mail' }))).toMatchObject(refusal);
    await world.serve(listener, { group: 'billing' });
    await world.owes('order', 0, 'billing');
  });

  test('of two groups that start at the same moment, one is refused', async () => {
    const starts = await Promise.allSettled(
      ['a', 'b'].map((group) => world.serve(listener, { group })),
    );
    expect(starts.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  });

  test('once the old group is removed, another gets what still waits', async () => {
    await (await world.serve(listener, { group: 'old' })).app.close();
    await world.emit('order', 1);
    const admin = world.admin({ mode: 'list' });
    await admin.removeGroup({ pattern: 'order', group: 'old', force: true });
    const seen = new Recorder();
    await world.serve([onEvent('order', (n) => seen.push(n))], { group: 'new' });
    expect(await seen.count(1)).toEqual([1]);
  });
});

describe('a Redis without the stream commands', () => {
  const args = ['XADD', 'XREADGROUP', 'XAUTOCLAIM'].flatMap((name) => [
    '--rename-command',
    name,
    '',
  ]);
  const world = new World({ mode: 'streams' }, { args });

  test('with a fallback, both sides use a list and say so once', async () => {
    await world.serve([...listener, onRequest('ask', () => 1)], { fallback });
    const client = world.client({ fallback });
    await lastValueFrom(client.emit('order', 1));
    expect(await world.send('ask', {}, client)).toEqual([1]);
    await world.owes('order', 0);
    const line = 'Using mode "list" in place of "streams": Redis lacks XADD.';
    expect(world.logs.items).toEqual([line, line]);
  });

  test('without one, the error names the command and the option', async () => {
    for (const call of [world.serve(listener), world.emit('order', 1)].map(failureOf)) {
      expect((await call).message).toMatch(/XADD.*"fallback"/);
    }
  });

  test('what the fallback cannot do is still refused', async () => {
    const methods = [onEvent('order', () => {}, { ordered: { by: 'userId' } })];
    expect((await failureOf(world.serve(methods, { fallback }))).message).toMatch(
      /"list".*ordered.by/,
    );
  });
});

describe('a Redis that lacks only XAUTOCLAIM', () => {
  const world = new World({ mode: 'streams' }, { args: ['--rename-command', 'XAUTOCLAIM', ''] });

  test('a producer that comes first falls back too, though it could write a stream', async () => {
    await emit(world, { fallback });
    expect(await world.redis.client.type('order')).toBe('list');
    await world.serve(listener, { fallback });
    await world.owes('order', 0);
  });
});

describe('agreeing on a mode', () => {
  const world = new World({ mode: 'streams' });

  test('a fallback is not used while the first mode works', async () => {
    await emit(world, { fallback });
    expect([await world.redis.client.type('order'), world.logs.items]).toEqual(['stream', []]);
  });

  test('a producer follows a consumer whose ACL made it fall back', async () => {
    const seen = new Recorder();
    const connection = await userWithout(world, '-@stream');
    await world.serve([onEvent('order', (n) => seen.push(n))], { connection, fallback });
    expect(world.logs.items).toEqual([expect.stringContaining('the ACL forbids XADD')]);
    await emit(world, { fallback });
    expect(await seen.count(1)).toEqual([1]);
    expect(await failureOf(emit(world, {}))).toMatchObject(conflict(/in mode "list".*"fallback"/));
  });

  test('a side whose ACL forbids the agreed mode fails, and names the cause', async () => {
    const options = { connection: await userWithout(world, '-@stream'), fallback };
    await world.emit('order', 1);
    const refusal = conflict(/in mode "streams".*the ACL forbids XADD/);
    expect(await failureOf(world.serve(listener, options))).toMatchObject(refusal);
    expect(await failureOf(emit(world, options))).toMatchObject(refusal);
  });

  test('once streams become available, a pattern stays in its list, even an empty one', async () => {
    const connection = await userWithout(world, '-@stream');
    await world.finish('order', await world.serve(listener, { connection, fallback }));
    await emit(world, { fallback });
    expect(await world.redis.client.type('order')).toBe('list');
    await world.serve(listener, { fallback });
    await world.owes('order', 0);
    expect(await failureOf(world.serve(listener))).toMatchObject(conflict(/in mode "list"/));
  });

  test('sides that start together with different ACLs agree, or one fails', async () => {
    const connection = await userWithout(world, '-@stream');
    for (const pattern of range(10).map(String)) {
      const clients = [world.client({ fallback }), world.client({ connection, fallback })];
      const results = await Promise.allSettled(
        clients.map((c) => lastValueFrom(c.emit(pattern, 1))),
      );
      const errors = results.flatMap((result) => ('reason' in result ? [result.reason.code] : []));
      const isList = (await world.redis.client.type(pattern)) === 'list';
      expect([errors, await world.owed(pattern)]).toEqual(isList ? [[], 2] : [['CONFLICT'], 1]);
    }
  });

  const MISMATCHES = ALL_MODES.flatMap((consumer) =>
    ALL_MODES.filter((other) => other !== consumer).map((producer) => [producer, consumer]),
  );
  test.each(MISMATCHES)(
    'a %s producer is refused where a %s consumer runs',
    async (producer, consumer) => {
      await world.serve(listener, { mode: consumer });
      const refusal = conflict(new RegExp(`in mode "${consumer}".*"${producer}"`));
      expect(await failureOf(emit(world, { mode: producer }))).toMatchObject(refusal);
    },
  );

  test.each(MISMATCHES.filter(([producer]) => producer !== 'pubsub'))(
    'after a %s producer, a %s consumer is refused',
    async (producer, consumer) => {
      await emit(world, { mode: producer });
      const refusal = conflict(new RegExp(`in mode "${producer}"`));
      expect(await failureOf(world.serve(listener, { mode: consumer }))).toMatchObject(refusal);
    },
  );

  test('a Pub/Sub producer that came first fails once a consumer has chosen another mode', async () => {
    const client = world.client({ mode: 'pubsub' });
    const outcome = () =>
      lastValueFrom(client.emit('order', 1)).then(
        () => undefined,
        (error) => error,
      );
    expect(await outcome()).toBeUndefined();
    await world.serve(listener);
    expect(await until(outcome)).toMatchObject(conflict(/in mode "streams"/));
  });

  test('a pattern is free for another mode once its Pub/Sub subscribers have gone', async () => {
    await (await world.serve(listener, { mode: 'pubsub' })).app.close();
    await world.emit('order', 1);
    expect(await world.redis.client.type('order')).toBe('stream');
  });

  test('after Redis has lost its data, a running side in another mode fails', async () => {
    await world.emit('order', 1);
    await world.redis.client.flushall();
    await world.serve(listener, { mode: 'list' });
    expect(await failureOf(world.emit('order', 2))).toMatchObject(conflict(/"list"/));
  });

  test('a Pub/Sub subscriber is seen again after Redis restarts empty', async () => {
    await world.serve(listener, { mode: 'pubsub' });
    await world.redis.restart({ empty: true });
    await until(() => world.redis.client.exists('mq:{order}:mode'), { timeoutMs: 15_000 });
    await until(async () => (await world.redis.client.pubsub('CHANNELS')).includes('order'));
    expect(await failureOf(world.emit('order', 1))).toMatchObject(conflict(/"pubsub"/));
  });

  test('a Pub/Sub subscriber reports a mode that was chosen while it was away', async () => {
    const proxy = await world.proxy();
    await world.serve(listener, { mode: 'pubsub', connection: proxy.url });
    proxy.refuse();
    proxy.cut();
    await until(async () => (await world.redis.client.pubsub('CHANNELS')).length === 0);
    await world.emit('order', 1);
    await proxy.heal();
    const isReported = () => world.logs.items.some((line) => line.includes('in mode "streams"'));
    await until(isReported, { timeoutMs: 15_000 });
  });

  test('Pub/Sub is used only if it is listed', async () => {
    const connection = await userWithout(world, '-@stream', '-@list');
    const error = await failureOf(world.serve(listener, { connection, fallback }));
    expect(error.message).toMatch(/"streams" cannot be used.*"list" cannot be used/);
    const options = { connection, fallback: ['list', 'pubsub'] as const };
    await world.serve([onRequest('order', (_, context) => context.getChannel())], options);
    expect(await world.send('order', {}, world.client(options))).toEqual(['order']);
  });

  test('Pub/Sub needs no permission beyond its own commands', async () => {
    const connection = await userWithout(
      world,
      'resetkeys',
      '-@all',
      '+@pubsub',
      '+@connection',
      '+info',
    );
    const options = { connection, mode: 'pubsub' as const };
    await world.serve([onRequest('order', () => 1)], options);
    expect(await world.send('order', {}, world.client(options))).toEqual([1]);
  });

  test('a forbidden key is an error, not a reason to fall back', async () => {
    const connection = await userWithout(world, 'resetkeys', '~other:*');
    const error = await failureOf(world.serve(listener, { connection, fallback: ['pubsub'] }));
    expect(error.code).toBe('FORBIDDEN');
  });

  test.each(['refuse', 'blackhole'] as const)(
    'a network that does %s causes no fallback',
    async (fault) => {
      const proxy = await world.proxy();
      proxy[fault]();
      const connection = {
        host: '127.0.0.1',
        port: proxy.port,
        socketTimeout: fault === 'refuse' ? undefined : 300,
      };
      const options = { connection, fallback: ['list', 'pubsub'] as const };
      const confirmed = emit(world, options);
      expect((await failureOf(world.serve(listener, { ...options, startTimeoutMs: 0 }))).code).toBe(
        'UNAVAILABLE',
      );
      await proxy.heal();
      await confirmed;
      expect(await world.redis.client.type('order')).toBe('stream');
    },
  );
});
