import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import type { Redis } from 'ioredis';
import { lastValueFrom } from 'rxjs';
import { onEvent, onRequest } from '../support/app.js';
import { HOST } from '../support/ports.js';
import { startRedis } from '../support/redis-server.js';
import { deferred, Recorder, until } from '../support/wait.js';
import { range } from '../support/world.js';
import { failureOf, scenario, sorted, STORED, type Scene } from './support/scene.js';

const PATTERNS = ['job', 'second', 'third'];
const RECONNECTING = expect.stringContaining('Reconnecting');
const GROUP_LOST = expect.stringContaining('lost a consumer group');

interface Outage {
  cause(scene: Scene): Promise<unknown>;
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
    async (scene) => {
      const seen = new Recorder<string>();
      await scene.serve(PATTERNS.map((pattern) => onEvent(pattern, (data) => seen.push(data))));
      const client = scene.client();
      const round = async (text: string) => {
        const total = seen.items.length + PATTERNS.length;
        for (const pattern of PATTERNS) await scene.emit([text], client, pattern);
        await seen.count(total);
        for (const pattern of PATTERNS) await scene.drained({ pattern, group: 'test' });
      };

      await round('before');
      await cause(scene);
      await scene.expectNoSpin();
      await round('after');
      expect(seen.items).toEqual(['before', 'before', 'before', 'after', 'after', 'after']);
      expect(scene.logs.items).toEqual(logs[scene.mode as 'streams' | 'list']);
      expect(await scene.admin().stats()).toHaveLength(PATTERNS.length);
    },
    { redis: { aof: true }, modes: STORED.filter((mode) => mode in logs) },
  );
}

scenario(
  'a kill of Redis under load loses nothing and repeats nothing',
  async (scene) => {
    const seen = new Recorder<number>();
    await scene.serve([onEvent('job', (n) => sleep(2).then(() => seen.push(n)))]);
    const confirmed = scene.emit(range(5000));
    await seen.count(500);
    await scene.redis.kill();
    await scene.redis.start();

    await confirmed;
    await scene.drained();
    expect(sorted(seen.items)).toEqual(range(5000));
  },
  { redis: { aof: true } },
);

scenario(
  'a silent network drop under a blocked read is noticed, and reading resumes',
  async (scene) => {
    const proxy = await scene.proxy();
    const { seen } = await scene.consume({ connection: proxy.url });
    await until(async () => (await scene.redis.info('blocked_clients')) === '1');

    proxy.blackhole();
    // Redis gives these to the read whose answer will never arrive.
    await scene.emit(range(5));
    await scene.logs.count(1);
    await proxy.heal();

    await seen.count(5);
    await scene.drained();
    await scene.expectNoSpin();
    expect(sorted(seen.items)).toEqual(range(5));
    expect(scene.logs.items).toEqual([RECONNECTING]);
  },
);

scenario('attempts to reconnect are spaced out', async (scene) => {
  await scene.consume();
  await scene.redis.shutdown();
  let attempts = 0;
  const doorman = net.createServer((socket) => (attempts++, socket.destroy()));
  await once(doorman.listen(scene.redis.port, HOST), 'listening');
  scene.redis.client.disconnect();
  const startedAt = Date.now();
  await sleep(3000);
  await once(doorman.close(), 'close');

  expect(attempts).toBeGreaterThan(0);
  expect((attempts * 1000) / (Date.now() - startedAt)).toBeLessThan(25);
  expect(scene.logs.items).toEqual([RECONNECTING]);
});

scenario(
  'a key of the wrong type is reported once, and spares the other patterns',
  async (scene) => {
    const seen = new Recorder<string>();
    await scene.serve(PATTERNS.map((pattern) => onEvent(pattern, (data) => seen.push(data))));
    const client = scene.client();
    await scene.redis.client.set('job', 'text');
    expect(await failureOf(scene.emit(['refused']))).toMatchObject({ code: 'CONFLICT' });
    await scene.logs.count(1);
    await scene.expectNoSpin();
    await scene.emit(['beside'], client, 'second');
    await seen.count(1);

    await scene.redis.client.del('job');
    await scene.emit(['after']);
    expect(await seen.count(2)).toEqual(['beside', 'after']);
    expect(scene.logs.items.filter((line) => !line.includes('lost a consumer group'))).toHaveLength(
      1,
    );
  },
);

scenario('a delayed message whose promotion fails still arrives', async (scene) => {
  const { seen } = await scene.consume();
  const write = scene.mode === 'streams' ? 'xadd' : 'lpush';
  await scene.emit([new RedisMqRecordBuilder('late').setDelay(2500).build()]);
  await scene.redis.client.acl('SETUSER', 'default', `-${write}`);
  await scene.logs.count(1);
  await scene.expectNoSpin();
  expect(seen.items).toEqual([]);

  await scene.redis.client.acl('SETUSER', 'default', `+${write}`);
  await seen.count(1);
  await scene.drained();
  expect(seen.items).toEqual(['late']);
});

for (const denied of [['rpush'], ['rpush', 'xclaim']]) {
  scenario(
    `ordered messages arrive after Redis has refused ${denied.join(' and ')}`,
    async (scene) => {
      const { seen } = await scene.consume({}, { ordered: true });
      const allow = (sign: string) =>
        scene.redis.client.acl('SETUSER', 'default', ...denied.map((command) => sign + command));
      await allow('-');
      await scene.emit(range(20));
      await scene.logs.count(1);
      expect(seen.items).toEqual([]);

      await allow('+');
      await scene.drained();
      expect(sorted(seen.items)).toEqual(range(20));
    },
  );
}

scenario(
  'ordered messages that are finished stay so after a restart from the AOF',
  async (scene) => {
    const { seen } = await scene.consume({}, { ordered: true });
    await scene.emit(range(20));
    await scene.drained();
    await scene.redis.kill();
    await scene.redis.start();
    await scene.emit([20]);
    await scene.drained();
    expect(seen.items).toEqual(range(21));
  },
  { redis: { aof: true } },
);

scenario(
  'a send() is answered if Redis returns in time, and fails by its deadline if not',
  async (scene) => {
    const gate = deferred<string>();
    const started = new Recorder();
    await scene.serve([onRequest('job', (data) => (started.push(data), gate.promise))]);
    const patient = lastValueFrom(scene.client().send('job', 1));
    await started.count(1);
    const hasty = failureOf(lastValueFrom(scene.client({ timeoutMs: 4000 }).send('job', 2)));
    await started.count(2);
    await scene.redis.shutdown();
    gate.resolve('reply');

    expect(await hasty).toMatchObject({ code: 'TIMEOUT' });
    await scene.redis.start();
    expect(await patient).toBe('reply');
    await scene.drained();
    expect(started.items).toEqual([1, 2]);
  },
);

scenario(
  'a pending entry that was deleted is reported once and cleared',
  async (scene) => {
    const { client } = scene.redis;
    const ids = await scene.emit(['kept', 'deleted', 'kept']);
    await client.xgroup('CREATE', 'job', 'test', '0');
    await client.xreadgroup('GROUP', 'test', 'stranger', 'STREAMS', 'job', '>');
    await client.xdel('job', ids[1]!);

    const { seen } = await scene.consume({ leaseMs: 2000 });
    await until(async () => (await client.xpending('job', 'test'))[0] === 0);
    await scene.expectNoSpin();
    expect(await seen.count(2)).toEqual(['kept', 'kept']);
    expect(scene.logs.items.filter((line) => line.includes('deleted'))).toEqual([
      expect.stringContaining('1 pending'),
    ]);
  },
  { modes: ['streams'] },
);

scenario(
  'an entry that is deleted while its handler runs is cleared when the handler fails',
  async (scene) => {
    const gate = deferred();
    const started = new Recorder();
    await scene.serve([onEvent('job', (data) => (started.push(data), gate.promise))]);
    const [id] = await scene.emit(['only']);
    await started.count(1);
    await scene.redis.client.xdel('job', id!);
    gate.reject(new Error('failed'));

    await scene.drained();
    await scene.expectNoSpin();
    expect(started.items).toEqual(['only']);
    expect(scene.logs.items.filter((line) => line.includes('deleted'))).toHaveLength(1);
  },
  { modes: ['streams'] },
);

scenario(
  'Redis restarts empty under running handlers, whose verdicts do no harm',
  async (scene) => {
    const gate = deferred();
    const seen = new Recorder<string>();
    const handler = onEvent('job', async (data) => {
      seen.push(data);
      if (data !== 'new') await gate.promise;
      if (data === 'fails') throw new Error('failed');
    });
    await scene.serve([handler]);
    await scene.emit(['succeeds', 'fails']);
    await seen.count(2);
    await scene.redis.restart({ empty: true });

    await scene.emit(['new', 'new']);
    await seen.count(4);
    gate.resolve();
    await scene.drained();
    await scene.expectNoSpin();
    expect(seen.items).toEqual(['succeeds', 'fails', 'new', 'new']);
  },
);

scenario(
  'a demoted primary is left once, however many commands it refuses',
  async (scene) => {
    const other = await startRedis();
    scene.defer(() => other.stop());
    const client = scene.client();
    await client.connect();
    const redis = client.unwrap<Redis>();
    const { stream } = redis;
    const listeners = stream.listenerCount('close');

    await scene.redis.client.replicaof('127.0.0.1', other.port);
    await Promise.allSettled(range(30).map((n) => redis.set('key', n)));
    // ioredis adds a listener each time, and Node warns of a leak from the eleventh on.
    expect(stream.writableEnded).toBe(true);
    expect(stream.listenerCount('close')).toBeLessThanOrEqual(listeners + 1);
    await scene.redis.client.replicaof('NO', 'ONE');
  },
  { modes: ['streams'] },
);
