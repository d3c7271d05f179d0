import { describe, expect, test } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { RedisMqAdmin, RedisMqClient, RedisMqServer } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  everything,
  FOR_EVER,
  HOST,
  startAll,
  startCli,
  startCluster,
  thrice,
  World,
} from '../support/index.js';

const world = new World();
const lazy = { lazyConnect: true };
const instance = (url: string) => new Redis(url, lazy);
const cluster = (nodes: any, options = {}) => new Cluster(nodes, { ...lazy, ...options });
const sentinels = [{ host: 'h' }];

// Constructors connect to nothing, so these names are never looked up.
describe('a connection that would not reach what it spells', () => {
  test.each<[cause: RegExp, connection: unknown]>([
    [/no host/, 'redis://'],
    [/no host/, 'redis:///2'],
    [/no host/, 'redis://:s3cret@:6379'],
    [/quotes/, '"redis://:s3cret@h"'],
    [/percent-encode/, 'redis://:s3cret%off@h'],
    [/percent-encode/, 'redis://app:25123?s3cret@h'],
    [/percent-encode/, 'redis://app:25123/s3cret@h'],
    [/percent-encode/, 'redis://app:25123#s3cret@h'],
    [/percent-encode/, 'redis://:a@s3cret?db=1@h'],
    [/percent-encode/, 'redis://h?password=a&s3cret'],
    [/line break/, 'redis://:s3cret@h\n/1'],
    [/port/, 'redis://h:'],
    [/port/, 'redis://h:0'],
    [/port/, 'redis://app:s3cret'],
    [/brackets/, 'redis://::1:6379'],
    [/several hosts/, 'redis://a:1,b:2'],
    [/database/, 'redis://h/1/..'],
    [/"db" twice/, 'redis://h/1?db=2'],
    [/"db" twice/, 'redis://h?db=1&db=2'],
    [/connection.db/, 'redis://h?db='],
    [/database.*"db"/, 'redis://h?database=2'],
    [/conectTimeout/, 'redis://h?conectTimeout=2'],
    [/connectTimeout.*number/, 'redis://h?connectTimeout=5s'],
    [/connection.tls/, 'rediss://h?tls=false'],
    [/connection.tls/, 'redis://h?tls'],
    [/connection.Connector/, 'redis://h?Connector=x'],
    [/connection.sentinels/, 'redis://h?sentinels=x&name=a'],
    [/host.*URL/, { host: 'redis://:s3cret@h' }],
    [/connection.host/, { host: 's3cret@h' }],
    [/connection.host/, { host: 'h:6379' }],
    [/connection.host/, { host: '' }],
    [/connection.host/, { host: '0' }],
    [/connection.port/, { host: 'h', port: NaN }],
    [/connection.port/, { host: 'h', port: '' }],
    [/connection.port/, { host: 'h', port: 'tcp://:s3cret@h:6379' }],
    [/connection.db/, { host: 'h', db: NaN }],
    [/connection.db/, { host: 'h', db: '' }],
    [/connection.path/, { path: '' }],
    [/connection.path/, { path: 'redis://:s3cret@h' }],
    [/connection.family/, { host: 'h', family: 5 }],
    [/connection.password/, { host: 'h', password: Promise.resolve('s3cret') }],
    [/connection.tls/, { host: 'h', tls: 'yes' }],
    [/connection.tls/, { host: 'h', tls: { key: 's3cret', cert: 'cert.pem' } }],
    [/hostname.*"host"/, { hostname: 'h' }],
    [/hots.*unknown/, { hots: 'h' }],
    [/socket.*node-redis/, { socket: { host: 'h' }, password: 's3cret' }],
    [/database.*"db"/, { host: 'h', database: 2 }],
    [/connection.connection/, { connection: { host: 'h' } }],
    [/node-redis/, { isOpen: false, options: {}, duplicate() {} }],
    [/promise/, Promise.resolve('redis://h')],
    [/must be a URL/, new Map([['host', 'h']])],
    [/must be a URL/, () => 'redis://h'],
    [/must be a URL/, new (class Secrets {})()],
    [/connection.sentinels/, { name: 'primary' }],
    [/connection.sentinels/, { name: 'primary', sentinels: [] }],
    [/sentinels\[0]/, { name: 'primary', sentinels: ['redis://:s3cret@h'] }],
    [/sentinels\[0].hostname/, { name: 'primary', sentinels: [{ hostname: 'h' }] }],
    [/sentinels\[0].port/, { name: 'primary', sentinels: [{ host: 'h', port: NaN }] }],
    [/connection.name/, { sentinels }],
    [/connection.name/, { sentinels, name: 'redis://:s3cret@h' }],
    [/connection.db/, instance('redis://h/x')],
    [/percent-encode/, instance('redis://app:25123?s3cret@h')],
    [/connection.url/, new Redis({ ...lazy, url: 'redis://:s3cret@h' } as object)],
    [/percent-encode/, instance('redis://app:25123?a=s3cret@h')],
    [/redisHost/, new Redis({ ...lazy, redisHost: 'h' } as object)],
    [/database/, instance('redis://h?database=2')],
    [/at least one node/, cluster([])],
    [/nodes\[0].url/, cluster([{ url: 'redis://:s3cret@h' }])],
    [/nodes\[0].*percent-encode/, cluster(['redis://:s3cret%@h'])],
    [/only database 0/, cluster(['redis://h/2'])],
    [/only database 0/, cluster(['h:1'], { redisOptions: { db: '2' } })],
  ])('is refused with %s (%#)', (cause, connection: any) => {
    for (const create of [
      () => new RedisMqServer({ connection, group: 'test' }),
      () => new RedisMqClient({ connection }),
      () => new RedisMqAdmin({ connection }),
    ]) {
      let error;
      try {
        create();
      } catch (thrown) {
        error = thrown;
      }
      expect(error).toMatchObject({
        code: 'INVALID_OPTION',
        message: expect.stringMatching(cause),
      });
      expect(everything(error)).not.toMatch(/s3cret|25123/);
    }
  });

  test.each([Promise.resolve({}), new URL('redis://h'), new Map()])(
    'is refused in place of all the options (%#)',
    (options: any) => expect(() => new RedisMqClient(options)).toThrow(/"options" must be/),
  );
});

test.each<any>([
  undefined,
  {},
  { host: undefined, port: undefined, password: undefined },
  { host: 'h', password: '', tls: '', keepAlive: null, maxRetriesPerRequest: null },
  { host: 'h', retryAttempts: 5, retryDelay: 100, wildcards: true },
  { ...Redis.defaultOptions },
  { path: '/run/redis.sock' },
  'rediss://h?tls=RedisCloudFixed',
  new Redis({ ...lazy, host: 'h', optionOfALaterVersion: 1 } as object),
])('what ioredis understands is accepted (%#)', (connection) => {
  expect(() => new RedisMqAdmin({ connection })).not.toThrow();
});

async function expectToWork(connection: any) {
  const { outcomes, ask } = await startAll(world, { connection });
  expect(await outcomes).toEqual(thrice('started'));
  expect(await ask(1)).toBe(1);
}

const QUERY =
  'connectTimeout=5000&keepAlive=100&socketTimeout=5000&family=4&tls=false&noDelay=true';

test.each<[string, (port: number) => unknown]>([
  ['text in a query', (port) => `redis://${HOST}:${port}?db=2&${QUERY}`],
  ['an instance made from such a URL', (port) => instance(`redis://${HOST}:${port}/2?${QUERY}`)],
  ['capitals, spaces and a repeated database', (port) => ` REDIS://${HOST}:${port}/2?db=2\n`],
  ['a URL object', (port) => new URL(`redis://${HOST}:${port}/2`)],
  [
    'text from the environment',
    (port) => ({ host: HOST, port: `${port}`, db: '2', connectTimeout: '5000', tls: 'false' }),
  ],
  ['inherited options', (port) => Object.create({ host: HOST, port, db: 2 })],
  ['options that would stop it', (port) => ({ host: HOST, port, db: 2, monitor: true })],
])('%s reaches the database that it names', async (_, connectionTo) => {
  await expectToWork(connectionTo(world.redis.port));
  expect((await world.redis.client.info('keyspace')).match(/db\d+/g)).toEqual(['db2']);
});

test('TLS options may be text', async () => {
  const { port } = await world.startRedis({ tls: true });
  await expectToWork({ host: HOST, port, tls: { rejectUnauthorized: 'false' } });
});

test("a Cluster's node may be a URL with a password and a query", async () => {
  const started = await startCluster({ replicas: false });
  world.defer(() => started.stop());
  for (const { client } of started.nodes) await client.config('SET', 'requirepass', 's3cret');
  const url = `redis://:s3cret@${HOST}:${started.nodes[0]!.port}?${QUERY}`;
  await expectToWork(cluster([url], { redisOptions: { connectTimeout: '5000', tls: 'false' } }));
  expect(await startCli(url, ['stats', '--cluster']).ended).toMatchObject({ code: 0 });
  expect(await startCli(`${url}&db=2`, ['stats', '--cluster']).ended).toMatchObject({
    code: 2,
    err: expect.stringContaining('only database 0'),
  });
});

test('a Cluster whose node is a single Redis is refused', async () => {
  const connection = cluster([{ host: HOST, port: world.redis.port }]);
  const { outcomes } = await startAll(world, { connection, ...FOR_EVER });
  expect(await outcomes).toMatchObject(thrice({ code: 'INVALID_OPTION' }));
});

test.each<[string, object]>([
  ['does not exist', { db: 99 }],
  ['the user may not select', { db: 2, username: 'limited', password: 'any' }],
  ['is not checked for', { db: 99, enableReadyCheck: false }],
])('a database that %s is refused, and database 0 stays empty', async (_, options) => {
  const redis = world.redis.client;
  await redis.call('ACL', 'SETUSER', 'limited', 'on', 'nopass', '~*', '&*', '+@all', '-select');
  const connection = { ...world.redis.connection, ...options };
  const { outcomes, client } = await startAll(world, { connection, ...FOR_EVER });
  const refusal = { code: 'INVALID_OPTION', message: expect.stringContaining('database') };
  expect(await outcomes).toMatchObject(thrice(refusal));
  for (const n of [1, 2, 3, 4]) {
    await expect(lastValueFrom(client.emit('job', n))).rejects.toMatchObject(refusal);
  }
  expect(await redis.dbsize()).toBe(0);
});

test('the CLI names the cause, and no part of the password', async () => {
  const { code, err } = await startCli(`${world.redis.url}?s3cret@h`, ['stats']).ended;
  expect([code, err]).toEqual([2, expect.stringMatching(/REDIS_URL.*percent-encode/)]);
  expect(err).not.toMatch(new RegExp(`s3cret|${world.redis.port}`));
});
