import { expect, test } from '@jest/globals';
import { failureOf, hostedProxy, World } from '../support/index.js';

const world = new World();

const asItIs = (info: string) => info;
const hideLimit = (info: string) => info.replaceAll('\nmaxmemory:', '\nmaxmemorx:');
const hidePolicy = (info: string) => info.replaceAll('maxmemory_policy:', 'maxmemory_polics:');
/** Takes the room that a longer name needs from a field that nobody reads. */
const renamePolicy = (name: string) => (info: string) =>
  info.replace(/maxmemory_human:\S+\r\nmaxmemory_policy:\S+/g, (fields) =>
    `\r\nmaxmemory_policy:${name}`.padStart(fields.length, '#'),
  );

async function hostWith(policy: string, limit: string, editInfo: (info: string) => string) {
  await world.redis.client.config('SET', 'maxmemory-policy', policy);
  await world.redis.client.config('SET', 'maxmemory', limit);
  await hostedProxy(world, { editInfo });
}

const finding = async (check: string) =>
  (await world.admin().doctor()).find((found) => found.check === check);

test.each([
  ['allkeys-lru', '0', hideLimit],
  ['optimistic-volatile', '64mb', renamePolicy('optimistic-volatile')],
  ['eviction', '0', renamePolicy('eviction')],
  ['volatile-anything', '64mb', renamePolicy('volatile-anything')],
])('policy %s, not known to be safe, needs allowEviction', async (name, limit, editInfo) => {
  await hostWith('allkeys-lru', limit, editInfo);
  const refusal = { code: 'EVICTION', message: expect.stringContaining(name) };
  expect(await failureOf(world.consume())).toMatchObject(refusal);
  expect(await failureOf(world.emit('job', 1))).toMatchObject(refusal);
  expect(await finding('eviction')).toMatchObject({ level: 'problem' });
  await world.emitJobs([1], world.client({ allowEviction: true }));
});

test.each([
  ['noeviction', '64mb', hideLimit, 'ok'],
  ['allkeys-lfu', '0', asItIs, 'ok'],
  ['volatile-ttl', '0', hideLimit, 'warning'],
])('policy %s with maxmemory %s is accepted', async (policy, limit, editInfo, level) => {
  await hostWith(policy, limit, editInfo);
  await world.emit('job', 1);
  expect(world.logs.items).toEqual([]);
  expect(await finding('eviction')).toMatchObject({ level });
});

test('doctor does not take a hidden maxmemory for none', async () => {
  await hostWith('noeviction', '64mb', hideLimit);
  expect((await finding('memory'))?.message).toMatch(/does not tell its limit/);
});

test.each<[string, () => Promise<unknown>]>([
  ['INFO lacks the policy', () => hostWith('allkeys-lru', '64mb', hidePolicy)],
  [
    'INFO is forbidden',
    async () => {
      await world.redis.client.acl('SETUSER', 'app', 'on', '>pw', '~*', '&*', '+@all', '-info');
      const login = { username: 'app', password: 'pw', enableReadyCheck: false };
      world.connection = { ...world.redis.connection, ...login };
    },
  ],
  ['there is no INFO', () => hostedProxy(world, { lacks: 'info' })],
])('where %s, the log and doctor say that it is unknown', async (_, arrange) => {
  await arrange();
  const { seen } = await world.consume();
  await world.emit('job', 1);
  await seen.count(1);
  const unknown = expect.stringMatching(/eviction policy .*is unknown/);
  expect(world.serverLogs.items).toEqual([unknown]);
  expect(world.clientLogs.items).toEqual([unknown]);
  expect(await finding('eviction')).toMatchObject({ level: 'warning', message: unknown });
});
