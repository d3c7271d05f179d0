import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { onEvent, range, Recorder, scenario, startCluster, until } from '../support/index.js';

// Nothing shows that a takeover did not happen, so these wait for longer than one takes.
const TAKEOVER_MS = 6000;

scenario('a consumer that stalls while Redis restarts keeps its messages', async (world) => {
  const stalled = await world.spawn({ hang: true });
  await world.emitJobs(range(3));
  await stalled.seen('start').count(3);
  const { seen } = await world.consume();
  stalled.signal('SIGSTOP');
  await world.redis.restart();
  const newcomer = await world.consume();

  await sleep(TAKEOVER_MS + 2000);
  expect([seen.items, newcomer.seen.items]).toEqual([[], []]);
});

scenario(
  'a consumer that stalls while all subscriptions are cut keeps its messages',
  async (world) => {
    const stalled = await world.spawn({ hang: true });
    await world.emitJobs(range(3));
    await stalled.seen('start').count(3);
    const { seen } = await world.consume();
    stalled.signal('SIGSTOP');
    await world.redis.client.call('CLIENT', 'KILL', 'TYPE', 'pubsub');

    await sleep(TAKEOVER_MS);
    expect(seen.items).toEqual([]);
  },
);

scenario(
  'a peer that renews its lease is not dead, though it shows no subscription',
  async (world) => {
    const [gate, runs] = [world.gate(), new Recorder()];
    const proxy = await world.proxy();
    // Its own channel gets another name on the way to Redis, so NUMSUB counts nobody on the real one.
    proxy.rewrite = (text) =>
      /^\*2\r\n\$9\r\nsubscribe/.test(text) ? text.replace(':alive:', ':elsew:') : text;
    const handler = onEvent('job', (n) => (runs.push(n), gate.promise));
    await world.serve([handler], { connection: proxy.url });
    await world.emitJobs([1]);
    await runs.count(1);
    await world.serve([handler]);

    await sleep(TAKEOVER_MS);
    expect(runs.items).toEqual([1]);
    expect(await world.operator.stats()).toMatchObject([{ consumers: 2, running: 1 }]);
    expect(world.serverLogs.items).toEqual([expect.stringMatching(/PUBSUB NUMSUB.*lease/)]);
  },
);

scenario('a server that may not ask PUBSUB says so', async (world) => {
  await world.redis.client.acl('SETUSER', 'default', '-pubsub');
  await world.consume();
  expect(await world.serverLogs.count(1, { timeoutMs: 5000 })).toEqual([
    expect.stringMatching(/\+pubsub/),
  ]);
});

scenario(
  'a slot migration that stays open past the lease takes nothing from a live consumer',
  async (world) => {
    const cluster = await startCluster({ replicas: false });
    world.defer(() => cluster.stop());
    world.connection = cluster.connection();
    const [gate, runs] = [world.gate(), new Recorder<number>()];
    const handler = onEvent('job', (n) => (runs.push(n), gate.promise), { idempotent: true });
    const options = { leaseMs: 2000, concurrency: 2 };
    for (const _ of range(3)) await world.serve([handler], options);
    await world.emitJobs(range(6));
    await runs.count(6);

    const owner = await cluster.primaryOf('job');
    const other = (await cluster.primaries()).find((node) => node !== owner)!;
    const slot = await owner.client.cluster('KEYSLOT', 'job');
    await owner.client.cluster('SETSLOT', slot, 'MIGRATING', await other.client.cluster('MYID'));
    await sleep(5000);
    await owner.client.cluster('SETSLOT', slot, 'STABLE');
    await sleep(4000);
    gate.resolve();

    await world.drained();
    await until(() => runs.items.length >= 6);
    expect(runs.items.sort()).toEqual(range(6));
    expect(world.serverLogs.items.filter((line) => /Recovering|lost its hold/.test(line))).toEqual(
      [],
    );
  },
  { redis: false },
);
