import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import type { RedisMqConnection } from 'nestjs-redis-mq';
import {
  abandon,
  emitAll,
  onEvent,
  QUEUE,
  Recorder,
  startCli,
  startCluster,
  startSentinel,
  World,
} from '../support/index.js';

const world = new World();

/** Uses every method of an admin on `asAdmin`. The services use `connection`. */
async function operate(
  connection: RedisMqConnection,
  mode: 'streams' | 'list',
  asAdmin = connection,
) {
  const admin = world.admin({ connection: asAdmin });
  const [first] = await abandon(world, [1, 2], { connection, mode });
  expect((await admin.deadLetters({ ...QUEUE, order: 'newest' })).items).toHaveLength(2);
  expect((await admin.tail({ pattern: 'job', last: 1, follow: false }).next()).done).toBe(
    mode === 'list',
  );
  const seen = new Recorder();
  const handler = onEvent('job', (data) => seen.push(data), { idempotent: true });
  const { app } = await world.serve([handler], { connection, mode });
  await admin.pause(QUEUE);
  expect(await admin.discard({ ...QUEUE, ids: [first!] })).toBe(1);
  expect(await admin.replay(QUEUE)).toBe(1);
  await world.emitJobs([3], world.client({ connection, mode }));
  expect(await admin.stats({ group: 'test' })).toMatchObject([
    { mode, dead: 0, consumers: 1, paused: true },
  ]);
  await admin.resume(QUEUE);
  await admin.drained(QUEUE);
  expect(seen.items.sort()).toEqual([2, 3]);
  await app.close();
  if (mode === 'streams') await admin.seek({ ...QUEUE, to: first! });
  await admin.removeGroup({ ...QUEUE, force: true });
  expect(await admin.stats({ group: 'test' })).toEqual([]);
}

test('it works on Cluster, with patterns on every shard', async () => {
  const cluster = await startCluster({ replicas: false });
  world.defer(() => cluster.stop());
  const connection = cluster.connection();
  const patterns = ['a', 'b', 'c', { cmd: 'd' }];
  await Promise.all(
    patterns.map((name) => emitAll(world.client({ connection, mode: 'list' }), name, [1])),
  );
  await operate(connection, 'streams');
  for (const { client } of cluster.nodes) expect(await client.keys('*:g:*')).toEqual([]);

  const cli = async (command: string) =>
    JSON.parse((await startCli(cluster.nodes[0]!.url, [command, '--cluster', '--json']).ended).out);
  expect(await cli('stats')).toMatchObject([1, 1, 1, 3, 1].map((waiting) => ({ waiting })));
  const findings: { check: string }[] = await cli('doctor');
  expect(findings.filter(({ check }) => check === 'version')).toHaveLength(3);
});

test('it works under Sentinel', async () => {
  const sentinel = await startSentinel();
  world.defer(() => sentinel.stop());
  await operate(sentinel.connection, 'list');
  const { name, sentinels } = sentinel.connection;
  const url = `redis://127.0.0.1:${sentinels![0]!.port}`;
  expect((await startCli(url, ['stats', '--sentinel', name!]).ended).out).toMatch(/^job +- +list/m);
});

test.each(['streams', 'list'] as const)('the documented ACL is enough on %s', async (mode) => {
  const command = /ACL SETUSER ([^`]+)/.exec(readFileSync('docs/admin.md', 'utf8'))![1]!;
  const [user, ...rules] = command
    .replace(/['\\]|shop:/g, '')
    .trim()
    .split(/\s+/);
  await world.redis.client.call('ACL', 'SETUSER', user!, ...rules);
  const connection = { ...world.redis.connection, username: user, password: 'password' };
  await operate(world.redis.url, mode, connection);
  expect(await world.redis.client.keys('*:g:*')).toEqual([]);
  expect(await world.admin({ connection }).doctor()).toContainEqual(
    expect.objectContaining({ check: 'acl', message: expect.stringContaining('cannot consume') }),
  );
});

test('a call rides out a cut connection, and ends at its deadline on a silent one', async () => {
  const proxy = await world.proxy();
  const patient = world.admin({ connection: proxy.url });
  await patient.stats();
  proxy.cut();
  expect(await patient.stats()).toEqual([]);
  proxy.blackhole();
  const hasty = world.admin({ connection: proxy.url, timeoutMs: 100 });
  await expect(hasty.stats()).rejects.toMatchObject({ code: 'UNAVAILABLE' });
  await expect(patient.drained({ ...QUEUE, timeoutMs: 100 })).rejects.toThrow(/did not answer/);
});
