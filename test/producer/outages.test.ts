import { expect } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import { caughtUp, failureOf, HOST, onEvent, range, scenario, until } from '../support/index.js';
import type { Harness } from '../support/index.js';

const lengthOf = (world: Harness, { client } = world.redis) =>
  world.mode === 'streams' ? client.xlen('job') : client.llen('job');

/** Everything that Redis holds, in order. */
async function stored(world: Harness) {
  const { seen } = await world.consume({ concurrency: 1 });
  await world.drained();
  return seen.items;
}

async function stopRedis(world: Harness) {
  await world.redis.shutdown();
  await world.clientLogs.count(1);
}

scenario('emits wait out an outage, and are stored once and in order', async (world) => {
  await world.emitJobs([0]);
  await stopRedis(world);
  const confirmed = world.emitJobs(range(3000).slice(1));
  await world.redis.start();

  await confirmed;
  expect(await stored(world)).toEqual(range(3000));
  expect(world.clientLogs.items).toEqual([expect.stringContaining('Reconnecting')]);
});

scenario('an emit waits for a Redis that has never been reached', async (world) => {
  await world.redis.shutdown();
  const confirmed = world.emitJobs(['early']);
  expect(await failureOf(world.client({ startTimeoutMs: 0 }).connect())).toMatchObject({
    code: 'UNAVAILABLE',
  });
  await world.redis.start();
  await confirmed;
  expect(await stored(world)).toEqual(['early']);
});

scenario(
  'during an outage the buffer stops at maxBufferBytes, and what it refused is never sent',
  async (world) => {
    const client = world.client({ maxBufferBytes: 100_000 });
    await client.connect();
    await stopRedis(world);
    const padding = 'x'.repeat(10_000);
    const emits = range(20).map((n) => world.emitJobs([{ n, padding }], client));
    const outcomes = Promise.allSettled(emits);
    expect(await failureOf(emits[9]!)).toMatchObject({
      code: 'BUFFER_FULL',
      message: expect.stringContaining('maxBufferBytes'),
    });
    await world.redis.start();

    expect((await outcomes).filter(({ status }) => status === 'fulfilled')).toHaveLength(9);
    await world.emitJobs([{ n: 20, padding }], client);
    expect((await stored(world)).map(({ n }) => n)).toEqual([...range(9), 20]);
  },
);

scenario(
  'an emit that timed out unsent is never sent later, and is logged if unobserved',
  async (world) => {
    const client = world.client({ timeoutMs: 3000 });
    await world.emitJobs(['before'], client);
    await stopRedis(world);
    client.emit('job', 'secret payload');
    expect(await failureOf(world.emitJobs(['late'], client))).toMatchObject({ code: 'TIMEOUT' });
    expect((await world.clientLogs.count(2))[1]).toMatch(/unobserved.*will not be sent later/);
    expect(world.clientLogs.items.join()).not.toContain('secret');

    const back = new Promise<void>((resolve) => client.on('reconnect', resolve));
    await world.redis.start();
    await back;
    await world.emitJobs(['after'], client);
    expect(await stored(world)).toEqual(['before', 'after']);
  },
);

scenario(
  'a resend after a lost reply stores nothing twice, and confirms the stored ids',
  async (world) => {
    const proxy = await world.proxy();
    const client = world.client({ connection: proxy.url });
    await world.emitJobs([0], client);
    proxy.dropReplies();
    const delayed = new RedisMqRecordBuilder('delayed').setDelay(600_000).build();
    // Several batches, and few enough that all are on the wire at once.
    const confirmed = world.emitJobs([delayed, ...range(500).slice(1)], client);
    await until(async () => (await lengthOf(world)) === 500);
    await proxy.heal();
    proxy.cut();

    const [delayedId, ...ids] = await confirmed;
    expect(await lengthOf(world)).toBe(500);
    expect(await client.cancel('job', delayedId!)).toBe(true);
    expect(await world.redis.client.keys('*delayed*')).toEqual([]);
    const seen: [number, string][] = [];
    await world.serve([onEvent('job', (n, context) => seen.push([n, context.getId()]))]);
    await world.drained();
    expect(seen.slice(1)).toEqual(ids.map((id, index) => [index + 1, id]));
  },
);

scenario('an emit whose reply never comes fails as unconfirmed, not as unsent', async (world) => {
  const proxy = await world.proxy();
  const client = world.client({ connection: proxy.url, timeoutMs: 3000 });
  await world.emitJobs(['before'], client);
  proxy.dropReplies();
  expect(await failureOf(world.emitJobs(['unsure'], client))).toMatchObject({
    code: 'UNCONFIRMED',
  });
  expect(await stored(world)).toEqual(['before', 'unsure']);
});

scenario('closing a client while Redis is down fails what it holds, and ends', async (world) => {
  const client = world.client();
  await client.connect();
  await stopRedis(world);
  const failure = failureOf(world.emitJobs(['held'], client));
  await client.close();
  expect(await failure).toMatchObject({ message: expect.stringContaining('closed') });
});

scenario('confirm.replicas holds an emit back until a replica has it', async (world) => {
  const confirm = { replicas: 1 };
  const impatient = world.client({ confirm, timeoutMs: 5000 });
  const confirmed = world.emitJobs(['patient'], world.client({ confirm }));
  let isConfirmed = false;
  void confirmed.then(() => (isConfirmed = true));
  expect(await failureOf(world.emitJobs(['hasty'], impatient))).toMatchObject({
    code: 'UNCONFIRMED',
    message: expect.stringContaining('0 of 1 replicas'),
  });
  expect(isConfirmed).toBe(false);

  const replica = await world.startRedis();
  await replica.client.replicaof(HOST, world.redis.port);
  await confirmed;
  expect(await lengthOf(world, replica)).toBe(2);
  await caughtUp(replica, world.redis);
  expect(await lengthOf(world)).toBe(2);
});

scenario(
  'confirm.fsync waits for the disk, or says that this Redis cannot',
  async (world) => {
    const confirmed = world.emitJobs(['synced'], world.client({ confirm: { fsync: true } }));
    const [command] = (await world.redis.client.call('COMMAND', 'INFO', 'WAITAOF')) as unknown[];
    if (command) {
      await confirmed;
      expect(await world.redis.client.info('commandstats')).toContain('cmdstat_waitaof');
      await world.redis.client.config('SET', 'appendonly', 'no');
    }
    const unsynced = command
      ? world.emitJobs([1], world.client({ confirm: { fsync: true } }))
      : confirmed;
    expect(await failureOf(unsynced)).toMatchObject({
      code: 'UNCONFIRMED',
      message: expect.stringContaining('fsync needs Redis 7.2'),
    });
  },
  { redis: { args: ['--appendonly', 'yes'] } },
);
