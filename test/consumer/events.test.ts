import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  ALL_MODES,
  ascending,
  CLOCK_SLACK_MS,
  eventsOf,
  inModes,
  onEvent,
  onRequest,
  range,
  Recorder,
  STORED_MODES,
} from '../support/index.js';

const PATTERNS = [
  ...['a:b', 'a.b', 'a b', '{a}', 'a{b', 'a}b{', '{}', '订单.创建', 'a%3Ab', 'a"b\n', '1.0'],
  ...['__proto__', 'constructor', 0, 7, 1.5, { cmd: 'sum' }, { role: 'user', at: { depth: 2 } }],
];
const PAYLOADS = [
  ...['🙂 订单', '', '"quoted"', 'two\nlines', '\ufeffmarked', '\ud800', 'redis-mq:1 {}\n1'],
  ...[0, false, 2 ** 53 - 1, 0.1 + 0.2, [], {}, [[], {}], { none: null }],
  ...[
    { pattern: 'other', data: 1, id: 'x' },
    { err: 'no', response: 1 },
  ],
];

inModes(ALL_MODES, (world) => {
  test('a handler gets each event once, in the order it was emitted', async () => {
    const seen: number[] = [];
    const service = await world.serve([onEvent('order', (n) => void seen.push(n))]);
    const ids = await world.emit('order', ...range(2500));
    await world.finish('order', service);
    expect(seen).toEqual(range(2500));
    expect(new Set(ids).size).toBe(2500);
    expect(world.logs.items).toEqual([]);
  });

  test('string, number and object patterns each reach their own handler', async () => {
    const seen = new Recorder<number[]>();
    await world.serve(PATTERNS.map((name, own) => onEvent(name, (n) => seen.push([own, n]))));
    await Promise.all(PATTERNS.map((pattern, index) => world.emit(pattern, index)));
    const pairs = (await seen.count(PATTERNS.length)).sort(([left], [right]) => left - right);
    expect(pairs).toEqual(PATTERNS.map((_, index) => [index, index]));
  });

  test("the order of an object pattern's keys does not matter", async () => {
    await world.serve([onRequest({ a: 1, b: 2 }, (_, context) => context.getPattern())]);
    expect(await world.send({ b: 2, a: 1 })).toEqual(['{"a":1,"b":2}']);
  });

  test('payloads arrive exactly as they were sent', async () => {
    const seen = new Recorder();
    await world.serve([onEvent('order', (data) => seen.push(data))]);
    await world.emit('order', ...PAYLOADS);
    expect(await seen.count(PAYLOADS.length)).toEqual(PAYLOADS);
  });

  test('a Buffer arrives as a Buffer, whatever its bytes', async () => {
    const buffers = [range(256), [], [104, 105], [0xef, 0xbb, 0xbf, 10]].map((b) => Buffer.from(b));
    const seen = new Recorder();
    await world.serve([onEvent('file', (data) => seen.push(data))]);
    await world.emit('file', ...buffers);
    expect(await seen.count(buffers.length)).toEqual(buffers);
  });

  test('the context describes the message', async () => {
    const contexts = new Recorder<RedisMqContext>();
    await world.serve([onEvent('order', (_, context) => contexts.push(context))]);
    const record = new RedisMqRecordBuilder({}).setKey(42).setHeaders({ tenant: '甲', try: 1 });
    const ids = await world.emit('order', record.build(), {});
    const [full, plain] = await contexts.count(2);
    expect([full.getId(), plain.getId()]).toEqual(ids);
    expect([full.getKey(), plain.getKey()]).toEqual(['42', undefined]);
    expect([full.getHeaders(), plain.getHeaders()]).toEqual([{ tenant: '甲', try: '1' }, {}]);
    expect([full.getPattern(), full.getGroup(), full.getAttempt()]).toEqual(['order', 'test', 1]);
    expect(full.getSignal().aborted).toBe(false);
    expect(full.getChannel()).toBe(world.isStored ? undefined : 'order');
  });

  test('a @MessagePattern handler takes an event too', async () => {
    const seen: unknown[] = [];
    const service = await world.serve([onRequest('order', (data) => seen.push(data))]);
    await world.emit('order', 'a');
    await world.finish('order', service);
    expect(seen).toEqual(['a']);
  });

  test('a prefix keeps two deployments apart', async () => {
    await world.serve([onRequest('who', () => 'blue')], { prefix: 'blue:' });
    await world.serve([onRequest('who', () => 'green')], { prefix: 'green:' });
    expect(await world.send('who', {}, world.client({ prefix: 'green:' }))).toEqual(['green']);
    expect(await world.send('who', {}, world.client({ prefix: 'blue:' }))).toEqual(['blue']);
    const keys = await world.redis.client.keys('*');
    expect(keys.filter((key) => !/^(blue|green):/.test(key))).toEqual([]);
  });

  test('a message whose TTL ends while it waits is skipped and reported', async () => {
    const seen: string[] = [];
    const service = await world.serve([
      onEvent('order', (name) => seen.push(name) === 1 && sleep(CLOCK_SLACK_MS), {
        concurrency: 1,
      }),
    ]);
    const expired = eventsOf(service.server, 'expired');
    const record = (name: string, ms: number) => new RedisMqRecordBuilder(name).setTtl(ms).build();
    const ids = await world.emit('order', 'first', record('stale', 1), record('fresh', 60_000));
    await world.finish('order', service);
    expect(seen).toEqual(['first', 'fresh']);
    expect(expired.items).toEqual([{ pattern: 'order', group: 'test', id: ids[1] }]);
  });

  test('a message of exactly maxMessageBytes is delivered', async () => {
    const options = { maxMessageBytes: 3 * 1024 * 1024 };
    const sizes = new Recorder<number>();
    const service = await world.serve([onEvent('file', (d) => sizes.push(d.length))], options);
    const client = world.client(options);
    await lastValueFrom(client.emit('file', 'x'.repeat(options.maxMessageBytes - 2)));
    await lastValueFrom(client.emit('file', Buffer.alloc(options.maxMessageBytes, 255)));
    await world.finish('file', service);
    expect(sizes.items).toEqual([options.maxMessageBytes - 2, options.maxMessageBytes]);
  });
});

inModes(STORED_MODES, (world) => {
  test('an event that no service handles yet is kept until one does', async () => {
    await world.emit('order', 1, 2, 3);
    const seen: number[] = [];
    await world.finish('order', await world.serve([onEvent('order', (n) => seen.push(n))]));
    expect(seen).toEqual([1, 2, 3]);
  });

  test('a restarted service goes on where it stopped', async () => {
    const seen: number[] = [];
    const methods = [onEvent('order', (n) => seen.push(n))];
    const first = await world.serve(methods);
    await world.emit('order', 1);
    await world.finish('order', first);
    await world.emit('order', 2);
    await world.finish('order', await world.serve(methods));
    expect(seen).toEqual([1, 2]);
  });

  test('replicas with the same host name and pid share the events', async () => {
    const gate = world.gate();
    const seen = new Recorder<number>();
    const methods = [onEvent('order', (n) => (seen.push(n), gate.promise), { concurrency: 4 })];
    const replicas = await Promise.all(range(3).map(() => world.serve(methods)));
    await world.emit('order', ...range(300));
    await seen.count(12);
    expect(await world.held('order')).toEqual([4, 4, 4]);
    gate.resolve();
    await world.finish('order', ...replicas);
    expect(ascending(seen.items)).toEqual(range(300));
  });
});

inModes(['streams'], (world) => {
  test('startFrom "newest" applies once: a restart gets what came in between', async () => {
    const seen: string[] = [];
    const start = () =>
      world.serve([onEvent('order', (name) => seen.push(name))], { startFrom: 'newest' });
    await world.emit('order', 'old');
    await (await start()).app.close();
    await world.emit('order', 'between');
    await world.finish('order', await start());
    expect(seen).toEqual(['between']);
  });

  test('a group that comes later gets what another has already finished', async () => {
    await world.emit('order', 1, 2);
    await world.finish('order', await world.serve([onEvent('order', () => {})]));
    const seen = new Recorder();
    await world.serve([onEvent('order', (n) => seen.push(n))], { group: 'later' });
    expect(await seen.count(2)).toEqual([1, 2]);
  });
});

inModes(['streams', 'pubsub'], (world) => {
  test('every group gets every event', async () => {
    const seen = { billing: new Recorder<number>(), mail: new Recorder<number>() };
    for (const [group, recorder] of Object.entries(seen)) {
      await world.serve([onEvent('order', (n) => recorder.push(n))], { group });
    }
    await world.emit('order', ...range(200));
    expect(await seen.billing.count(200)).toEqual(range(200));
    expect(await seen.mail.count(200)).toEqual(range(200));
  });

  test('a new group with startFrom "newest" skips what came before', async () => {
    await world.emit('order', 'old');
    const seen: string[] = [];
    const methods = [onEvent('order', (name) => seen.push(name), { startFrom: 'newest' })];
    const service = await world.serve(methods);
    await world.emit('order', 'new');
    await world.finish('order', service);
    expect(seen).toEqual(['new']);
  });
});
