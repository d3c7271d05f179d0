import { expect, test } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { Cluster, Redis } from 'ioredis';
import { lastValueFrom } from 'rxjs';
import {
  Child,
  everything,
  FOR_EVER,
  HOST,
  Recorder,
  startAll,
  startCli,
  startCluster,
  startSentinel,
  thrice,
  until,
  World,
} from '../support/index.js';

const world = new World();

async function expectToWait(connection: object | string, bringUp: () => Promise<unknown>) {
  const { outcomes, ask, server } = await startAll(world, { connection, ...FOR_EVER });
  await world.logs.count(2);
  expect(server.getState().status).toBe('reconnecting');
  await bringUp();
  expect(await outcomes).toEqual(thrice('started'));
  expect(await ask(1)).toBe(1);
}

async function silentUrl() {
  const proxy = await world.proxy();
  proxy.blackhole();
  return { proxy, connection: `${proxy.url}?socketTimeout=600000` };
}

test('a start waits for a single Redis, with one warning each', async () => {
  const redis = await world.stoppedRedis();
  await expectToWait(redis.url, () => redis.start());
  expect(world.logs.items).toEqual(Array(2).fill(expect.stringContaining(`:${redis.port}`)));
});

test.each([true, false])(
  'a start waits while Redis loads its data (enableReadyCheck: %s)',
  async (enableReadyCheck) => {
    const args = ['--key-load-delay', '50000', '--rdbcompression', 'no'];
    const redis = await world.startRedis({ args });
    // While it loads, Redis answers once for every 2 MiB, which 6.2 cannot be told to lower.
    const fill = "for n = 1, 200 do redis.call('SETRANGE', 'key' .. n, 1024 * 1024, 'x') end";
    await redis.client.eval(fill, 0);
    await redis.shutdown();
    const started = redis.start();
    const operator = new Redis({ ...redis.connection, protocol: 2, enableReadyCheck: false });
    operator.on('error', () => {});
    world.defer(() => operator.disconnect());
    await until(async () => (await operator.info('persistence')).includes('loading:1'));
    // Redis 6.2 takes no CONFIG SET while it loads, so there the load runs its course.
    const hurry = () => operator.config('SET', 'key-load-delay', 0).catch(() => {});
    await expectToWait({ ...redis.connection, enableReadyCheck }, () =>
      Promise.all([hurry(), started]),
    );
    expect(world.logs.items).toEqual(Array(2).fill(expect.stringMatching(/loading/i)));
  },
);

test('a start waits for the sentinels, whose ports may be text', async () => {
  const group = await startSentinel();
  world.defer(() => group.stop());
  await Promise.all(group.sentinels.map((sentinel) => sentinel.kill()));
  const sentinels = group.sentinels.map(({ port }) => ({ host: HOST, port: String(port) }));
  await expectToWait({ ...group.connection, sentinels }, () => group.sentinels[1]!.start());
});

test('a start waits for a Cluster until it serves its slots', async () => {
  const cluster = await startCluster({ replicas: false });
  world.defer(() => cluster.stop());
  await Promise.all(cluster.nodes.map((node) => node.shutdown()));
  await expectToWait(cluster.connection(), async () => {
    for (const node of cluster.nodes) await node.start();
  });
});

test('the doctor still examines the nodes of a Cluster that is down', async () => {
  const { port, client } = await world.startRedis({ args: ['--cluster-enabled', 'yes'] });
  await client.call('CLUSTER', 'ADDSLOTS', 1);
  await client.config('SET', 'cluster-announce-ip', HOST);
  // Redis 6.2 takes up the address only at its next tick.
  await until(async () => String(await client.cluster('SLOTS')).includes(HOST));
  const connection = asCluster(port, {});
  const start = world.client({ connection, startTimeoutMs: 0 }).connect();
  await expect(start).rejects.toThrow('the Cluster is down');
  const findings = await world.admin({ connection, timeoutMs: 2000 }).doctor();
  expect(findings).toContainEqual(expect.objectContaining({ check: 'version' }));
});

test.each([0, 200])('after a startTimeoutMs of %d, Redis is unavailable', async (ms) => {
  const { port } = await world.stoppedRedis();
  const connection = `redis://:s3cret@${HOST}:${port}`;
  const errors = await (await startAll(world, { connection, startTimeoutMs: ms })).outcomes;
  expect(errors).toMatchObject(
    thrice({ code: 'UNAVAILABLE', message: expect.stringContaining(`${HOST}:${port}`) }),
  );
  expect(everything([errors, world.logs.items])).not.toContain('s3cret');
});

test('the limit also ends an attempt that gets no answer', async () => {
  const { connection } = await silentUrl();
  const { outcomes } = await startAll(world, { connection, startTimeoutMs: 100 });
  expect(await outcomes).toMatchObject(thrice({ code: 'UNAVAILABLE' }));
});

test("an admin's timeoutMs and a message's deadline hold during the wait", async () => {
  const options = { connection: (await world.stoppedRedis()).url, ...FOR_EVER, timeoutMs: 100 };
  await expect(world.admin(options).stats()).rejects.toMatchObject({ code: 'UNAVAILABLE' });
  const emitted = lastValueFrom(world.client(options).emit('job', 1));
  await expect(emitted).rejects.toMatchObject({ code: 'TIMEOUT' });
});

test('the CLI does not wait', async () => {
  const { url } = await world.stoppedRedis();
  for (const line of ['stats', 'emit job 1 --mode list']) {
    const { code, err } = await startCli(url, [...line.split(' '), '--timeout', '10m']).ended;
    expect([code, err]).toEqual([3, expect.not.stringContaining('startTimeoutMs')]);
  }
  expect(world.logs.items).toEqual([]);
});

test.each(['refuses', 'is silent'])('close() ends the wait for a Redis that %s', async (fault) => {
  const { proxy, connection } = await silentUrl();
  if (fault === 'refuses') proxy.refuse();
  const { outcomes, server, client, admin } = await startAll(world, { connection, ...FOR_EVER });
  await (fault === 'refuses' ? world.logs.count(2) : until(() => proxy.connectionCount === 3));
  await Promise.all([server.close(), client.close(), admin.close()]);
  expect(await outcomes).toMatchObject(thrice({ code: 'CLOSED' }));
});

test('a wrong password ends the wait as soon as Redis is up', async () => {
  const redis = await world.stoppedRedis({ password: 'right' });
  const connection = redis.url.replace('right', 'wrong');
  const { outcomes } = await startAll(world, { connection, ...FOR_EVER });
  await world.logs.count(2);
  await redis.start();
  expect(await outcomes).toMatchObject(thrice({ code: 'AUTHENTICATION' }));
});

const asCluster = (port: number, redisOptions: object) =>
  new Cluster([{ host: HOST, port }], { lazyConnect: true, redisOptions });
const asSentinel = (port: number, options: object) => ({
  name: 'primary',
  sentinels: [{ host: HOST, port }],
  ...options,
});

test.each<[string, (port: number) => object | string]>([
  ['a single Redis', (port) => `REDISS://${HOST}:${port}`],
  ['a sentinel', (port) => asSentinel(port, { sentinelTLS: 'true' })],
  ['a node of a Cluster', (port) => asCluster(port, { tls: {} })],
])('the refused certificate of %s is not waited for', async (_, connectionTo) => {
  const { port } = await world.startRedis({ tls: true });
  const { outcomes } = await startAll(world, { connection: connectionTo(port), ...FOR_EVER });
  expect(await outcomes).toMatchObject(
    thrice({ message: expect.stringMatching(/self.signed certificate/) }),
  );
});

test.each<[string, string[], (port: number) => object]>([
  ['a sentinel', ['--sentinel'], (port) => asSentinel(port, { sentinelPassword: 's3cret' })],
  [
    'a node of a Cluster',
    ['--cluster-enabled', 'yes'],
    (port) => asCluster(port, { password: 's3cret' }),
  ],
])('a wrong password for %s is not waited for', async (_, args, connectionTo) => {
  const { port } = await world.startRedis({ args, password: 'right' });
  const { outcomes } = await startAll(world, { connection: connectionTo(port), ...FOR_EVER });
  expect(await outcomes).toMatchObject(thrice({ code: 'AUTHENTICATION' }));
  expect(everything(await outcomes)).not.toContain('s3cret');
});

test('a client that has never connected says so once, and says when it gets through', async () => {
  const redis = await world.stoppedRedis();
  const lines = new Recorder<string>();
  Logger.overrideLogger({ ...world.logger, log: (line: string) => lines.push(line) });
  const client = world.client({ connection: redis.url, timeoutMs: 500 });
  const seen = new Recorder<string>();
  client.status.subscribe((status) => seen.push(status));
  for (const name of ['error', 'connect', 'disconnect', 'reconnect'] as const) {
    client.on(name, () => seen.push(name));
  }
  await expect(lastValueFrom(client.emit('job', 1))).rejects.toMatchObject({ code: 'TIMEOUT' });
  expect(seen.items).toEqual(['reconnecting', 'error']);

  await redis.start();
  expect(await seen.count(4)).toEqual(['reconnecting', 'error', 'connected', 'connect']);
  expect(world.logs.items).toEqual([expect.stringContaining('ECONNREFUSED')]);
  expect(lines.items).toEqual([`Connected to Redis at ${HOST}:${redis.port}.`]);
});

test('a process stays alive while it waits, and ends once it has closed', async () => {
  const redis = await world.stoppedRedis();
  const child = new Child(new URL('waiting-client.mjs', import.meta.url), { url: redis.url });
  world.defer(() => child.end());
  await child.ready;
  await redis.start();
  expect(await child.exited).toBe(0);
  expect(child.seen('closed').items).toHaveLength(1);
});
