import { expect } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import { onEvent } from '../support/app.js';
import { HOST } from '../support/ports.js';
import { caughtUp } from '../support/replication.js';
import { until } from '../support/wait.js';
import { range } from '../support/world.js';
import { failureOf, scenario, type Scene } from './support/scene.js';

const lengthOf = (scene: Scene, { client } = scene.redis) =>
  scene.mode === 'streams' ? client.xlen('job') : client.llen('job');

/** Everything that Redis holds, in order. */
async function stored(scene: Scene) {
  const { seen } = await scene.consume({ concurrency: 1 });
  await scene.drained();
  return seen.items;
}

async function stopRedis(scene: Scene) {
  await scene.redis.shutdown();
  await scene.clientLogs.count(1);
}

scenario('emits wait out an outage, and are stored once and in order', async (scene) => {
  await scene.emit([0]);
  await stopRedis(scene);
  const confirmed = scene.emit(range(3000).slice(1));
  await scene.redis.start();

  await confirmed;
  expect(await stored(scene)).toEqual(range(3000));
  expect(scene.clientLogs.items).toEqual([expect.stringContaining('Reconnecting')]);
});

scenario('an emit waits for a Redis that has never been reached', async (scene) => {
  await scene.redis.shutdown();
  const confirmed = scene.emit(['early']);
  expect(await failureOf(scene.client({ startTimeoutMs: 0 }).connect())).toMatchObject({
    code: 'UNAVAILABLE',
  });
  await scene.redis.start();
  await confirmed;
  expect(await stored(scene)).toEqual(['early']);
});

scenario(
  'during an outage the buffer stops at maxBufferBytes, and what it refused is never sent',
  async (scene) => {
    const client = scene.client({ maxBufferBytes: 100_000 });
    await client.connect();
    await stopRedis(scene);
    const padding = 'x'.repeat(10_000);
    const emits = range(20).map((n) => scene.emit([{ n, padding }], client));
    const outcomes = Promise.allSettled(emits);
    expect(await failureOf(emits[9]!)).toMatchObject({
      code: 'BUFFER_FULL',
      message: expect.stringContaining('maxBufferBytes'),
    });
    await scene.redis.start();

    expect((await outcomes).filter(({ status }) => status === 'fulfilled')).toHaveLength(9);
    await scene.emit([{ n: 20, padding }], client);
    expect((await stored(scene)).map(({ n }) => n)).toEqual([...range(9), 20]);
  },
);

scenario(
  'an emit that timed out unsent is never sent later, and is logged if unobserved',
  async (scene) => {
    const client = scene.client({ timeoutMs: 3000 });
    await scene.emit(['before'], client);
    await stopRedis(scene);
    client.emit('job', 'secret payload');
    expect(await failureOf(scene.emit(['late'], client))).toMatchObject({ code: 'TIMEOUT' });
    expect((await scene.clientLogs.count(2))[1]).toMatch(/unobserved.*will not be sent later/);
    expect(scene.clientLogs.items.join()).not.toContain('secret');

    const back = new Promise<void>((resolve) => client.on('reconnect', resolve));
    await scene.redis.start();
    await back;
    await scene.emit(['after'], client);
    expect(await stored(scene)).toEqual(['before', 'after']);
  },
);

scenario(
  'a resend after a lost reply stores nothing twice, and confirms the stored ids',
  async (scene) => {
    const proxy = await scene.proxy();
    const client = scene.client({ connection: proxy.url });
    await scene.emit([0], client);
    proxy.dropReplies();
    const delayed = new RedisMqRecordBuilder('delayed').setDelay(600_000).build();
    // Several batches, and few enough that all are on the wire at once.
    const confirmed = scene.emit([delayed, ...range(500).slice(1)], client);
    await until(async () => (await lengthOf(scene)) === 500);
    await proxy.heal();
    proxy.cut();

    const [delayedId, ...ids] = await confirmed;
    expect(await lengthOf(scene)).toBe(500);
    expect(await client.cancel('job', delayedId!)).toBe(true);
    expect(await scene.redis.client.keys('*delayed*')).toEqual([]);
    const seen: [number, string][] = [];
    await scene.serve([onEvent('job', (n, context) => seen.push([n, context.getId()]))]);
    await scene.drained();
    expect(seen.slice(1)).toEqual(ids.map((id, index) => [index + 1, id]));
  },
);

scenario('an emit whose reply never comes fails as unconfirmed, not as unsent', async (scene) => {
  const proxy = await scene.proxy();
  const client = scene.client({ connection: proxy.url, timeoutMs: 3000 });
  await scene.emit(['before'], client);
  proxy.dropReplies();
  expect(await failureOf(scene.emit(['unsure'], client))).toMatchObject({ code: 'UNCONFIRMED' });
  expect(await stored(scene)).toEqual(['before', 'unsure']);
});

scenario('closing a client while Redis is down fails what it holds, and ends', async (scene) => {
  const client = scene.client();
  await client.connect();
  await stopRedis(scene);
  const failure = failureOf(scene.emit(['held'], client));
  await client.close();
  expect(await failure).toMatchObject({ message: expect.stringContaining('closed') });
});

scenario('confirm.replicas holds an emit back until a replica has it', async (scene) => {
  const confirm = { replicas: 1 };
  const impatient = scene.client({ confirm, timeoutMs: 5000 });
  const confirmed = scene.emit(['patient'], scene.client({ confirm }));
  let isConfirmed = false;
  void confirmed.then(() => (isConfirmed = true));
  expect(await failureOf(scene.emit(['hasty'], impatient))).toMatchObject({
    code: 'UNCONFIRMED',
    message: expect.stringContaining('0 of 1 replicas'),
  });
  expect(isConfirmed).toBe(false);

  const replica = await scene.startRedis();
  await replica.client.replicaof(HOST, scene.redis.port);
  await confirmed;
  expect(await lengthOf(scene, replica)).toBe(2);
  await caughtUp(replica, scene.redis);
  expect(await lengthOf(scene)).toBe(2);
});

scenario(
  'confirm.fsync waits for the disk, or says that this Redis cannot',
  async (scene) => {
    const confirmed = scene.emit(['synced'], scene.client({ confirm: { fsync: true } }));
    const [command] = (await scene.redis.client.call('COMMAND', 'INFO', 'WAITAOF')) as unknown[];
    if (command) {
      await confirmed;
      expect(await scene.redis.client.info('commandstats')).toContain('cmdstat_waitaof');
      await scene.redis.client.config('SET', 'appendonly', 'no');
    }
    const unsynced = command
      ? scene.emit([1], scene.client({ confirm: { fsync: true } }))
      : confirmed;
    expect(await failureOf(unsynced)).toMatchObject({
      code: 'UNCONFIRMED',
      message: expect.stringContaining('fsync needs Redis 7.2'),
    });
  },
  { redis: { args: ['--appendonly', 'yes'] } },
);
