import { expect, test } from '@jest/globals';
import { RedisMqHealthIndicator } from 'nestjs-redis-mq/health';
import { Keys } from '../../lib/wire/keys.js';
import {
  echo,
  failureOf,
  hostedProxy,
  lastTagSlot,
  onEvent,
  onRequest,
  poison,
  range,
  record,
  Recorder,
  scenario,
  startCluster,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const STREAMS = { modes: ['streams'] } as const;

async function expectBlockingReads(world: Harness) {
  const patterns = ['a', 'b', 'c'];
  const { server } = await world.serve(
    patterns.flatMap((pattern) => [
      onRequest(pattern, (data) => data),
      onEvent(`${pattern}.ordered`, () => {}, { ordered: true }),
    ]),
  );
  // Each pattern waits in Redis, so none has to poll.
  await until(async () => (await world.redis.info('blocked_clients')) === '6');
  for (const pattern of patterns) {
    expect(await world.send(pattern, pattern)).toEqual([pattern]);
    await world.emit(`${pattern}.ordered`, 1);
    await world.drained({ pattern: `${pattern}.ordered`, group: 'test' });
  }
  const { mq } = await new RedisMqHealthIndicator(server).isHealthy('mq');
  expect(mq).toMatchObject({ status: 'up' });
  expect((await world.operator.doctor()).filter(({ level }) => level === 'problem')).toEqual([]);
  expect(world.logs.items).toEqual([]);
}

scenario(
  'behind a proxy that enforces slots, several patterns work',
  async (world) => {
    await hostedProxy(world, { hashing: 'first tag' });
    await expectBlockingReads(world);
  },
  STREAMS,
);

scenario(
  'a Cluster of one node works by its URL',
  async (world) => {
    await world.redis.client.cluster('ADDSLOTS', range(16_384));
    await until(async () => (await world.redis.client.cluster('INFO')).includes('state:ok'));
    await expectBlockingReads(world);
  },
  { ...STREAMS, redis: { args: ['--cluster-enabled', 'yes'] } },
);

scenario(
  'the URL of one node among several is refused with the advice to pass a Cluster',
  async (world) => {
    const cluster = await startCluster({ replicas: false });
    world.defer(() => cluster.stop());
    const owner = await cluster.primaryOf('job');
    for (const node of cluster.nodes.filter((other) => other !== owner)) {
      const options = { connection: node.url };
      const errors = await Promise.all([
        failureOf(world.consume(options)),
        failureOf(world.emitJobs([1], world.client(options))),
        failureOf(world.admin(options).stats({ pattern: 'job' })),
      ]);
      for (const { code, message } of errors) {
        expect([code, message]).toEqual([
          'INVALID_OPTION',
          expect.stringMatching(/Cluster.*MOVED/),
        ]);
      }
    }
  },
  { ...STREAMS, redis: false },
);

const BRACED = [{ cmd: 'sum' }, { a: { b: { c: 1 } }, z: 2 }, { a: {} }, 'x{1}y{2}', 'a{b', 'a}b'];

for (const [prefix, group] of [
  ['', 'test'],
  ['{app}:', 'g{1}'],
] as const) {
  scenario(`braces work where the last tag counts, under prefix "${prefix}"`, async (world) => {
    await hostedProxy(world, { hashing: 'last tag' });
    const [client, admin] = [world.client({ prefix }), world.admin({ prefix })];
    for (const pattern of BRACED) {
      const seen = new Recorder();
      const handle = (data: unknown) => (data === 'bad' ? poison(data) : (seen.push(data), data));
      const { app } = await world.serve([onRequest(pattern, handle)], { prefix, group });
      expect(await world.send(pattern, 'asked', client)).toEqual(['asked']);
      client.emit(pattern, 'bad');
      client.emit(pattern, record('later').setDelay(1).build());
      await seen.count(2);
      await until(async () => (await admin.deadLetters({ pattern, group })).items.length === 1);
      await app.close();

      // Scripts also reach keys that they do not declare, which the proxy cannot see.
      const [route] = await world.redis.client.smembers(`${prefix}mq:patterns`);
      const keys = await world.redis.client.keys('*');
      const own = keys.filter((key) => !/inbox|mq:(patterns|requested)/.test(key));
      expect(own.filter((key) => lastTagSlot(key) !== lastTagSlot(prefix + route))).toEqual([]);
      await world.redis.client.flushall();
    }
  });
}

scenario(
  "where the last tag counts, the sweep of requests finds a braced group's keys",
  async (world) => {
    await hostedProxy(world, { hashing: 'last tag' });
    await world.serve(echo(), { group: 'g{1}' });
    const monitor = await world.redis.client.monitor();
    world.defer(() => monitor.disconnect());
    const readAfterListing = new Recorder<string>();
    let last = '';
    monitor.on('monitor', (_, [command = '', key = '']: string[]) => {
      if (last === 'HKEYS' && command === 'HGET') readAfterListing.push(key);
      last = command;
    });
    await world.send('echo');
    // A process that starts sweeps at once.
    await world.client().connect();
    expect(await readAfterListing.count(1)).toContain('mq:{echo}:g:g{1}{echo}:state');
  },
  STREAMS,
);

scenario('where the first tag counts, keys with braces keep their names', async (world) => {
  await hostedProxy(world, { hashing: 'first tag' });
  await world.serve([onEvent({ cmd: 'sum' }, () => {})], { group: 'g{1}' });
  const consumers = 'mq:{"cmd":"sum"}{"cmd"%3A"sum"}:g:g{1}:consumers';
  expect(await world.redis.client.exists(consumers)).toBe(1);
});

test.each([
  ['', 'job'],
  ['{app}:', 'job'],
  ['', 'order{7}'],
])('a name that suits both kinds of hashing is the same under both: %s%s', (prefix, pattern) => {
  const keys = new Keys(prefix, 0);
  const usual = keys.groupBase(pattern, 'test');
  keys.countsLastTag = true;
  expect(keys.groupBase(pattern, 'test')).toBe(usual);
});
