import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect } from '@jest/globals';
import { Cluster } from 'ioredis';
import { RedisMqHealthIndicator } from 'nestjs-redis-mq/health';
import {
  ALL_MODES,
  echo,
  failureOf,
  FOR_EVER,
  HOST,
  range,
  Recorder,
  reservePort,
  Sandbox,
  scenario,
  startAll,
  startCli,
  thrice,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const STREAMS = { modes: ['streams'] } as const;
const FULL = /maxclients/;
const CLUSTER = ['--cluster-enabled', 'yes'];

const allowClients = (world: Harness, count: number) =>
  world.redis.client.config('SET', 'maxclients', count);

const clusterAt = (host: string, port: number, redisOptions: object = {}) =>
  new Cluster([{ host, port }], { lazyConnect: true, redisOptions });

async function takeAllSlots({ redis }: Harness) {
  await redis.client.cluster('ADDSLOTS', range(16_384));
  await until(async () => (await redis.client.cluster('INFO')).includes('state:ok'));
}

scenario(
  'a request whose replies cannot be read at maxclients says so, as do the status and the log',
  async (world) => {
    await world.serve(echo());
    const client = world.client({ timeoutMs: 2000 });
    const statuses = new Recorder();
    client.status.subscribe((status) => statuses.push(status));
    await client.connect();
    // The server must have its connection for reading, or it would be refused too.
    if (world.isStored)
      await until(async () => (await world.redis.info('blocked_clients')) === '1');
    await allowClients(world, 1);
    expect((await failureOf(world.send('echo', 1, client))).message).toMatch(FULL);
    expect(statuses.items).toEqual(['connected', 'reconnecting']);
    expect(world.clientLogs.items.filter((line) => FULL.test(line))).toHaveLength(1);
    await allowClients(world, 100);
    expect((await statuses.count(3)).at(-1)).toBe('connected');
    expect(await world.send('echo', 2, client)).toEqual([2]);
  },
  { modes: ALL_MODES, redis: { password: 'secret' } },
);

for (const type of ['pubsub', 'normal']) {
  scenario(`health names maxclients when a ${type} connection is refused`, async (world) => {
    const { server } = await world.serve(echo());
    const check = async () => (await new RedisMqHealthIndicator(server).isHealthy('mq')).mq;
    await allowClients(world, 1);
    await world.redis.client.call('CLIENT', 'KILL', 'TYPE', type);
    await until(async () => FULL.test((await check()).message ?? ''));
    expect(await check()).toMatchObject({ status: 'down', connection: 'reconnecting' });
    expect(world.serverLogs.items.filter((line) => FULL.test(line))).toHaveLength(1);
    await allowClients(world, 100);
    await until(async () => (await check()).status === 'up');
  });
}

scenario(
  'a start at maxclients names it, on a Cluster too',
  async (world) => {
    await takeAllSlots(world);
    await allowClients(world, 1);
    for (const connection of [world.redis.url, clusterAt(HOST, world.redis.port)]) {
      const { outcomes } = await startAll(world, { connection, startTimeoutMs: 0 });
      expect(await outcomes).toMatchObject(thrice({ message: expect.stringMatching(FULL) }));
    }
    const emitted = world.emitJobs([1], world.client({ timeoutMs: 1000 }));
    expect((await failureOf(emitted)).message).toMatch(FULL);
  },
  { ...STREAMS, redis: { args: CLUSTER } },
);

/** A TLS Cluster of one node that announces its IP address, with a certificate for its name alone. */
async function startNamedCluster(world: Harness) {
  const sandbox = new Sandbox();
  world.defer(() => sandbox.remove());
  const [ca, key] = [path.join(sandbox.dir, 'ca.pem'), path.join(sandbox.dir, 'key.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost'.split(' ');
  execFileSync('openssl', [...request, '-keyout', key, '-out', ca], { stdio: 'pipe' });
  const { port, release } = await reservePort();
  world.defer(release);
  const settings = {
    ...{ 'tls-port': port, 'tls-cluster': 'yes', 'tls-auth-clients': 'no' },
    ...{ 'tls-cert-file': ca, 'tls-ca-cert-file': ca, 'tls-key-file': key },
    'cluster-announce-ip': HOST,
  };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  world.redis = await world.startRedis({ args: [...CLUSTER, ...args] });
  await takeAllSlots(world);
  return { port, ca, key, tls: { ca: fs.readFileSync(ca) } };
}

scenario(
  'a TLS Cluster is reached by its host name, and a refused certificate is named',
  async (world) => {
    const { port, tls } = await startNamedCluster(world);
    const all = await startAll(world, { connection: clusterAt('localhost', port, { tls }) });
    expect(await all.outcomes).toEqual(thrice('started'));
    expect(await all.ask(1)).toBe(1);

    const expectRefusal = async (connection: Cluster, cause: RegExp) => {
      const refusal = { message: expect.stringMatching(cause) };
      const { outcomes } = await startAll(world, { connection, ...FOR_EVER });
      expect(await outcomes).toMatchObject(thrice(refusal));
      const client = world.client({ connection, timeoutMs: 2000 });
      expect(await failureOf(world.emitJobs([1], client))).toMatchObject(refusal);
    };
    await expectRefusal(clusterAt('localhost', port, { tls: {} }), /self.signed certificate/);
    await expectRefusal(clusterAt(HOST, port, { tls }), /does not match certificate/);
    await world.redis.client.config('SET', 'tls-auth-clients', 'yes');
    await expectRefusal(clusterAt('localhost', port, { tls }), /certificate required/);
  },
  { ...STREAMS, redis: false },
);

scenario(
  'the command line takes --ca and --insecure',
  async (world) => {
    const { port, ca, key } = await startNamedCluster(world);
    const url = `rediss://localhost:${port}`;
    const stats = (to: string, ...flags: string[]) => startCli(to, ['stats', ...flags]).ended;
    const failure = (code: number, cause: RegExp) => ({ code, err: expect.stringMatching(cause) });
    for (const form of [[], ['--cluster']]) {
      expect(await stats(url, ...form, '--ca', ca)).toMatchObject({ code: 0 });
      expect(await stats(url, ...form, '--insecure')).toMatchObject({ code: 0 });
      expect(await stats(url, ...form)).toMatchObject(failure(3, /self.signed certificate.*--ca/s));
    }
    expect(await stats(url, '--ca', key)).toMatchObject(failure(2, /no certificate/));
    expect(await stats(url, '--ca', `${ca}.gone`)).toMatchObject(failure(2, /does not exist/));
    expect(await stats(url, '--ca', ca, '--insecure')).toMatchObject(failure(2, /cannot be used/));
    expect(await stats(world.redis.url, '--insecure')).toMatchObject(failure(2, /rediss:/));
  },
  { ...STREAMS, redis: false },
);
