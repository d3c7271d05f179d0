import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import type { Redis } from 'ioredis';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  ascending,
  deferred,
  emitAll,
  expectNoSpin,
  failureOf,
  HOST,
  onEvent,
  onRequest,
  range,
  Recorder,
  scenario,
  startRedis,
  STORED_MODES,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const PATTERNS = ['job', 'second', 'third'];
const RECONNECTING = expect.stringContaining('Reconnecting');
const GROUP_LOST = expect.stringContaining('lost a consumer group');

interface Outage {
  cause(world: Harness): Promise<unknown>;
  /** All that a server with three patterns may log, in each mode that the fault applies to. */
  logs: { streams: unknown[]; list?: unknown[] };
}

const OUTAGES: Record<string, Outage> = {
  'Redis is killed and restarts from its AOF': {
    cause: ({ redis }) => redis.kill().then(() => redis.start()),
    logs: { streams: [RECONNECTING], list: [RECONNECTING] },
  },
  'Redis restarts empty': {
    cause: ({ redis }) => redis.restart({ empty: true }),
    logs: { streams: [RECONNECTING, GROUP_LOST], list: [RECONNECTING] },
  },
  FLUSHALL: {
    cause: ({ redis }) => redis.client.flushall(),
    logs: { streams: [GROUP_LOST], list: [] },
  },
  'SCRIPT FLUSH': {
    cause: ({ redis }) => redis.client.script('FLUSH'),
    logs: { streams: [], list: [] },
  },
  'the queues are deleted': {
    cause: ({ redis }) => redis.client.del(PATTERNS),
    logs: { streams: [GROUP_LOST], list: [] },
  },
  'the groups are destroyed': {
    cause: async ({ redis }) => {
      for (const key of PATTERNS) await redis.client.xtrim(key, 'MAXLEN', 0);
      for (const key of PATTERNS) await redis.client.xgroup('DESTROY', key, 'test');
    },
    logs: { streams: [GROUP_LOST] },
  },
  'Redis stops answering for a while': {
    cause: async ({ redis, logs }) => {
      redis.freeze();
      await logs.count(1);
      redis.thaw();
    },
    logs: { streams: [RECONNECTING], list: [RECONNECTING] },
  },
};

for (const [name, { cause, logs }] of Object.entries(OUTAGES)) {
  scenario(
    `${name}: consuming resumes by itself, logs once and does not spin`,
    async (world) => {
      const seen = new Recorder<string>();
      await world.serve(PATTERNS.map((pattern) => onEvent(pattern, (data) => seen.push(data))));
      const client = world.client();
      const round = async (text: string) => {
        const total = seen.items.length + PATTERNS.length;
        for (const pattern of PATTERNS) await emitAll(client, pattern, [text]);
        await seen.count(total);
        for (const pattern of PATTERNS) await world.drained({ pattern, group: 'test' });
      };

      await round('before');
      await cause(world);
      await expectNoSpin(world.redis);
      await round('after');
      expect(seen.items).toEqual(['before', 'before', 'before', 'after', 'after', 'after']);
      expect(world.serverLogs.items).toEqual(logs[world.mode as 'streams' | 'list']);
      expect(await world.operator.stats()).toHaveLength(PATTERNS.length);
    },
    { redis: { aof: true }, modes: STORED_MODES.filter((mode) => mode in logs) },
  );
}

scenario(
  'a kill of Redis under load loses nothing and repeats nothing',
  async (world) => {
    const seen = new Recorder<number>();
    await world.serve([onEvent('job', (n) => sleep(2).then(() => seen.push(n)))]);
    const confirmed = world.emitJobs(range(5000));
    await seen.count(500);
    await world.redis.kill();
    await world.redis.start();

    await confirmed;
    await world.drained();
    expect(ascending(seen.items)).toEqual(range(5000));
  },
  { redis: { aof: true } },
);

scenario(
  'a silent network drop under a blocked read is noticed, and reading resumes',
  async (world) => {
    const proxy = await world.proxy();
    const { seen } = await world.consume({ connection: proxy.url });
    await until(async () => (await world.redis.info('blocked_clients')) === '1');

    proxy.blackhole();
    // Redis gives these to the read whose answer will never arrive.
    await world.emitJobs(range(5));
    await world.serverLogs.count(1);
    await proxy.heal();

    await seen.count(5);
    await world.drained();
    await expectNoSpin(world.redis);
    expect(ascending(seen.items)).toEqual(range(5));
    expect(world.serverLogs.items).toEqual([RECONNECTING]);
  },
);

scenario('an outage lasts until the slowest connection is back', async (world) => {
  const proxy = await world.proxy();
  await world.consume({ connection: proxy.url });
  const { client } = world.redis;
  const clients = async () => String(await client.client('LIST'));
  await until(async () => /flags=P/.test(await clients()) && /flags=b/.test(await clients()));
  const others = [...(await clients()).matchAll(/^id=(\d+)/gm)].map(([, id]) => id);
  const greeted = deferred();
  // The subscriber's next connection gets no answer to its handshake.
  proxy.rewrite = (text) => (/hello|setinfo/i.test(text) ? (greeted.resolve(), '') : text);
  await client.client('KILL', 'TYPE', 'pubsub');
  await greeted.promise;
  proxy.rewrite = undefined;
  for (const id of others) await client.client('KILL', 'ID', id, 'SKIPME', 'yes');

  await until(async () => /flags=P/.test(await clients()));
  expect(world.serverLogs.items).toEqual([RECONNECTING]);
});

scenario('attempts to reconnect are spaced out', async (world) => {
  await world.consume();
  await world.redis.shutdown();
  let attempts = 0;
  const doorman = net.createServer((socket) => (attempts++, socket.destroy()));
  await once(doorman.listen(world.redis.port, HOST), 'listening');
  world.redis.client.disconnect();
  const startedAt = Date.now();
  await sleep(3000);
  await once(doorman.close(), 'close');

  expect(attempts).toBeGreaterThan(0);
  expect((attempts * 1000) / (Date.now() - startedAt)).toBeLessThan(25);
  expect(world.serverLogs.items).toEqual([RECONNECTING]);
});

scenario(
  'a key of the wrong type is reported once, and spares the other patterns',
  async (world) => {
    const seen = new Recorder<string>();
    await world.serve(PATTERNS.map((pattern) => onEvent(pattern, (data) => seen.push(data))));
    const client = world.client();
    await world.redis.client.set('job', 'text');
    expect(await failureOf(world.emitJobs(['refused']))).toMatchObject({ code: 'CONFLICT' });
    await world.serverLogs.count(1);
    await expectNoSpin(world.redis);
    await emitAll(client, 'second', ['beside']);
    await seen.count(1);

    await world.redis.client.del('job');
    await world.emitJobs(['after']);
    expect(await seen.count(2)).toEqual(['beside', 'after']);
    expect(
      world.serverLogs.items.filter((line) => !line.includes('lost a consumer group')),
    ).toHaveLength(1);
  },
);

scenario('a delayed message whose promotion fails still arrives', async (world) => {
  const { seen } = await world.consume();
  const write = world.mode === 'streams' ? 'xadd' : 'lpush';
  await world.emitJobs([new RedisMqRecordBuilder('late').setDelay(2500).build()]);
  await world.redis.client.acl('SETUSER', 'default', `-${write}`);
  await world.serverLogs.count(1);
  await expectNoSpin(world.redis);
  expect(seen.items).toEqual([]);

  await world.redis.client.acl('SETUSER', 'default', `+${write}`);
  await seen.count(1);
  await world.drained();
  expect(seen.items).toEqual(['late']);
});

for (const denied of [['rpush'], ['rpush', 'xclaim']]) {
  scenario(
    `ordered messages arrive after Redis has refused ${denied.join(' and ')}`,
    async (world) => {
      const { seen } = await world.consume({}, { ordered: true });
      const allow = (sign: string) =>
        world.redis.client.acl('SETUSER', 'default', ...denied.map((command) => sign + command));
      await allow('-');
      await world.emitJobs(range(20));
      await world.serverLogs.count(1);
      expect(seen.items).toEqual([]);

      await allow('+');
      await world.drained();
      expect(ascending(seen.items)).toEqual(range(20));
    },
  );
}

scenario(
  'ordered messages that are finished stay so after a restart from the AOF',
  async (world) => {
    const { seen } = await world.consume({}, { ordered: true });
    await world.emitJobs(range(20));
    await world.drained();
    await world.redis.kill();
    await world.redis.start();
    await world.emitJobs([20]);
    await world.drained();
    expect(seen.items).toEqual(range(21));
  },
  { redis: { aof: true } },
);

scenario(
  'a send() is answered if Redis returns in time, and fails by its deadline if not',
  async (world) => {
    const gate = deferred<string>();
    const started = new Recorder();
    await world.serve([onRequest('job', (data) => (started.push(data), gate.promise))]);
    const patient = lastValueFrom(world.client().send('job', 1));
    await started.count(1);
    const hasty = failureOf(lastValueFrom(world.client({ timeoutMs: 4000 }).send('job', 2)));
    await started.count(2);
    await world.redis.shutdown();
    gate.resolve('reply');

    expect(await hasty).toMatchObject({ code: 'TIMEOUT' });
    await world.redis.start();
    expect(await patient).toBe('reply');
    await world.drained();
    expect(started.items).toEqual([1, 2]);
  },
);

scenario(
  'a pending entry that was deleted is reported once and cleared',
  async (world) => {
    const { client } = world.redis;
    const ids = await world.emitJobs(['kept', 'deleted', 'kept']);
    await client.xgroup('CREATE', 'job', 'test', '0');
    await client.xreadgroup('GROUP', 'test', 'stranger', 'STREAMS', 'job', '>');
    await client.xdel('job', ids[1]!);

    const { seen } = await world.consume({ leaseMs: 2000 });
    await until(async () => (await client.xpending('job', 'test'))[0] === 0);
    await expectNoSpin(world.redis);
    expect(await seen.count(2)).toEqual(['kept', 'kept']);
    expect(world.serverLogs.items.filter((line) => line.includes('deleted'))).toEqual([
      expect.stringContaining('1 pending'),
    ]);
  },
  { modes: ['streams'] },
);

scenario(
  'an entry that is deleted while its handler runs is cleared when the handler fails',
  async (world) => {
    const gate = deferred();
    const started = new Recorder();
    await world.serve([onEvent('job', (data) => (started.push(data), gate.promise))]);
    const [id] = await world.emitJobs(['only']);
    await started.count(1);
    await world.redis.client.xdel('job', id!);
    gate.reject(new Error('failed'));

    await world.drained();
    await expectNoSpin(world.redis);
    expect(started.items).toEqual(['only']);
    expect(world.serverLogs.items.filter((line) => line.includes('deleted'))).toHaveLength(1);
  },
  { modes: ['streams'] },
);

scenario(
  'Redis restarts empty under running handlers, whose verdicts do no harm',
  async (world) => {
    const gate = deferred();
    const seen = new Recorder<string>();
    const handler = onEvent('job', async (data) => {
      seen.push(data);
      if (data !== 'new') await gate.promise;
      if (data === 'fails') throw new Error('failed');
    });
    await world.serve([handler]);
    await world.emitJobs(['succeeds', 'fails']);
    await seen.count(2);
    await world.redis.restart({ empty: true });

    await world.emitJobs(['new', 'new']);
    await seen.count(4);
    gate.resolve();
    await world.drained();
    await expectNoSpin(world.redis);
    expect(seen.items).toEqual(['succeeds', 'fails', 'new', 'new']);
  },
);

scenario(
  'a demoted primary is left once, however many commands it refuses',
  async (world) => {
    const other = await startRedis();
    world.defer(() => other.stop());
    const client = world.client();
    await client.connect();
    const redis = client.unwrap<Redis>();
    const { stream } = redis;
    const listeners = stream.listenerCount('close');

    await world.redis.client.replicaof('127.0.0.1', other.port);
    await Promise.allSettled(range(30).map((n) => redis.set('key', n)));
    // ioredis adds a listener each time, and Node warns of a leak from the eleventh on.
    expect(stream.writableEnded).toBe(true);
    expect(stream.listenerCount('close')).toBeLessThanOrEqual(listeners + 1);
    await world.redis.client.replicaof('NO', 'ONE');
  },
  { modes: ['streams'] },
);
