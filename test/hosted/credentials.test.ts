import { expect, test } from '@jest/globals';
import { RedisMqClient } from 'nestjs-redis-mq';
import type { RedisMqCredentials } from 'nestjs-redis-mq';
import {
  ALL_MODES,
  echo,
  everything,
  failureOf,
  hostedProxy,
  scenario,
  startAll,
  startCluster,
  startSentinel,
  thrice,
  until,
} from '../support/index.js';
import type { Harness, RedisServer } from '../support/index.js';

const STREAMS = { modes: ['streams'] } as const;
const RIGHTS = ['on', '~*', '&*', '+@all'];

/** A user whose only password is the latest token. */
async function rotatingUser(nodes: RedisServer[]) {
  let serial = 0;
  const credentials = () => ({ username: 'app', password: `s3cret-${serial}` });
  const rotate = async () => {
    serial++;
    for (const { client } of nodes) {
      await client.acl('SETUSER', 'app', ...RIGHTS, 'resetpass', `>${credentials().password}`);
      await client.call('CLIENT', 'KILL', 'USER', 'app');
    }
  };
  await rotate();
  return { credentials, rotate };
}

async function expectRecovery(world: Harness, nodes: RedisServer[]) {
  const user = await rotatingUser(nodes);
  // So that a connection with no login gets nowhere.
  for (const { client } of nodes) await client.acl('SETUSER', 'default', '-cluster', '-eval');
  const all = await startAll(world, { credentials: async () => user.credentials() });
  expect(await all.outcomes).toEqual(thrice('started'));
  expect(await all.ask(1)).toBe(1);
  await user.rotate();
  expect(await all.ask(2)).toBe(2);
  await until(async () => (await all.admin.stats({ pattern: 'echo' }))[0]?.consumers === 1);
  expect(world.logs.items.join()).not.toContain('s3cret');
  return user;
}

scenario('each connection asks for the current password', async (world) => {
  await expectRecovery(world, [world.redis]);
});

scenario(
  'credentials serve the primary that Sentinel names',
  async (world) => {
    const sentinel = await startSentinel();
    world.defer(() => sentinel.stop());
    world.connection = sentinel.connection;
    await expectRecovery(world, [sentinel.primary]);
  },
  { ...STREAMS, redis: false },
);

scenario(
  "credentials serve a Cluster's nodes and its slot map",
  async (world) => {
    const cluster = await startCluster({ replicas: false });
    world.defer(() => cluster.stop());
    world.connection = cluster.connection();
    const { credentials, rotate } = await expectRecovery(world, cluster.nodes);
    const client = world.client({ credentials });
    await world.send('echo', 3, client);
    await rotate();
    for (const node of cluster.nodes) await node.client.acl('SETUSER', 'default', '+@all');
    await cluster.migrateSlot('echo');
    for (const node of cluster.nodes) await node.client.acl('SETUSER', 'default', '-cluster');
    expect(await world.send('echo', 4, client)).toEqual([4]);
  },
  { ...STREAMS, redis: false },
);

scenario(
  'every connection logs in again before its token expires',
  async (world) => {
    await world.redis.client.acl('SETUSER', 'app', ...RIGHTS, 'nopass');
    const host = await hostedProxy(world, { expiryOf: Number });
    const credentials = () => {
      const expiresAt = new Date(Date.now() + 3000);
      return { username: 'app', password: String(+expiresAt), expiresAt };
    };
    await world.serve(echo(), { credentials });
    const client = world.client({ credentials });
    await world.send('echo', 1, client);
    await until(() => host.logins >= host.connections * 4);
    expect(await world.send('echo', 2, client)).toEqual([2]);
    expect(host).toMatchObject({ expiredConnections: 0 });
    expect(host.connections).toBeLessThanOrEqual(5);
    expect(world.logs.items).toEqual([]);
  },
  { modes: ALL_MODES },
);

scenario(
  'a renewal that fails is logged and repeated, while the old login goes on working',
  async (world) => {
    await world.redis.client.acl('SETUSER', 'app', ...RIGHTS, '>s3cret-old', '>s3cret-new');
    const host = await hostedProxy(world);
    const answers = [
      () => ({ username: 'app', password: 's3cret-old', expiresAt: Date.now() + 1000 }),
      () => Promise.reject(new Error('no tokens today')),
      () => ({ username: 'app', password: 's3cret-wrong' }),
      () => ({ username: 'app', password: 's3cret-new' }),
    ];
    const client = world.client({ credentials: () => answers.shift()!() });
    await client.connect();
    await until(() => host.logins === 3);
    await world.emitJobs([1], client);
    expect(host.connections).toBe(1);
    expect(world.logs.items).toEqual([expect.stringMatching(/not be renewed.*no tokens today/)]);
  },
  STREAMS,
);

const FAULTS: [string, () => Promise<never>, RegExp][] = [
  ['fails', () => Promise.reject(new Error('no s3cret-1 today')), /"credentials" failed.*today/],
  ['hangs', () => new Promise(() => {}), /"credentials" has not answered/],
];

for (const [fault, misbehave, cause] of FAULTS) {
  scenario(
    `a function that ${fault} is named, and asked again`,
    async (world) => {
      const user = await rotatingUser([world.redis]);
      let source: () => RedisMqCredentials | Promise<RedisMqCredentials> = user.credentials;
      const client = world.client({ credentials: () => source(), timeoutMs: 1000 });
      await client.connect();
      source = misbehave;
      await user.rotate();
      await world.logs.count(1);
      const error = await failureOf(world.emitJobs([1], client));
      expect(error.message).toMatch(cause);
      await until(() => world.logs.items.some((line) => cause.test(line)));
      expect(everything([error, world.logs.items])).not.toContain('s3cret');
      source = user.credentials;
      await until(() => world.emitJobs([2], client).catch(() => false));
    },
    STREAMS,
  );

  scenario(
    `a function that ${fault} from the start is named`,
    async (world) => {
      const { outcomes } = await startAll(world, { credentials: misbehave, startTimeoutMs: 500 });
      const message = expect.stringMatching(cause);
      expect(await outcomes).toMatchObject(thrice({ code: 'UNAVAILABLE', message }));
    },
    STREAMS,
  );
}

scenario(
  'a wrong answer fails at once, and is not shown',
  async (world) => {
    await rotatingUser([world.redis]);
    for (const [answer, code] of [
      ['s3cret', 'INVALID_OPTION'],
      [{ token: 's3cret' }, 'INVALID_OPTION'],
      [{ password: 's3cret', expiresAt: Date.now() / 1000 }, 'INVALID_OPTION'],
      [{ username: 'app', password: 's3cret' }, 'AUTHENTICATION'],
    ]) {
      const error = await failureOf(world.client({ credentials: () => answer as never }).connect());
      expect(error).toMatchObject({ code, message: expect.stringContaining('"credentials"') });
      expect(everything(error)).not.toContain('s3cret');
    }
  },
  STREAMS,
);

test('credentials must be a function', () => {
  const credentials = { password: 's3cret' } as never;
  expect(() => new RedisMqClient({ credentials })).toThrow(/"credentials" must be a function/);
});
