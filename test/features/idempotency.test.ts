import { describe, expect, test } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import {
  deferred,
  emit,
  emitAll,
  named,
  onEvent,
  onRequest,
  range,
  Recorder,
  scenario,
  STORED_MODES,
  until,
  World,
} from '../support/index.js';

describe.each(STORED_MODES)('idempotency on %s', (mode) => {
  const world = new World({ mode });

  test('`idempotent` skips an id that the group has finished, but another group runs it', async () => {
    const seen = new Recorder<string>();
    const handle = (name: string, context: RedisMqContext) =>
      seen.push(`${context.getGroup()} ${name}`);
    const groups = mode === 'list' ? ['x'] : ['x', 'y'];
    for (const group of groups) {
      await world.serve([onEvent('job', handle, { idempotent: true, concurrency: 1 })], { group });
    }
    const client = world.client({ dedupeWindowMs: 1 });
    await emit(client, 'job', named('a', 'first'));
    await seen.count(groups.length);
    await until(async () => (await world.redis.client.keys('*:seen:*')).length === 0);
    await emitAll(client, 'job', [named('a', 'repeat'), named('b', 'last')]);
    const expected = groups.flatMap((group) => [`${group} first`, `${group} last`]);
    expect((await seen.count(expected.length)).sort()).toEqual(expected);
  });

  test('two copies never run at once, and the second runs if the first fails', async () => {
    const started = new Recorder<string>();
    const gate = deferred();
    const handle = async ({ name }: { name: string }) => {
      started.push(name);
      if (name === 'first') await gate.promise;
    };
    const extras = { idempotent: { by: 'orderId' }, retry: { attempts: 1 } };
    await Promise.all(range(2).map(() => world.serve([onEvent('job', handle, extras)])));
    const client = world.client();
    await emit(client, 'job', { orderId: 7, name: 'first' });
    await started.count(1);
    await emitAll(client, 'job', [
      { orderId: 7, name: 'copy' },
      { orderId: 8, name: 'other' },
    ]);
    await until(() => world.redis.client.zcard('mq:{job}:g:test:retries'));
    expect(await started.count(2)).toEqual(['first', 'other']);
    gate.reject(new Error('the first fails'));
    expect((await started.count(3))[2]).toBe('copy');
  });

  test('a request handler cannot be idempotent', async () => {
    await expect(world.serve([onRequest('job', () => 1, { idempotent: true })])).rejects.toThrow(
      /"idempotent" is for @EventPattern/,
    );
  });
});

describe('idempotent by a field of foreign entries', () => {
  const world = new World();

  test('64-bit ids that differ in the last digit are different', async () => {
    const { client } = world.redis;
    for (const id of ['79297921056506101', '79297921056506102', '79297921056506101']) {
      await client.xadd('job', '*', 'orderId', id);
    }
    // As a Java producer would write our envelope, with the id as a JSON number.
    for (const id of ['79297921056506103', '79297921056506104', '79297921056506102']) {
      await client.xadd('job', '*', 'redis-mq:1', `{"orderId":${id},"java":"${id}"}`);
    }
    await client.xadd('job', '*', 'orderId', 'last');
    const seen = new Recorder<string>();
    const extras = { idempotent: { by: 'orderId' }, concurrency: 1 };
    await world.serve([onEvent('job', ({ orderId, java }) => seen.push(java ?? orderId), extras)]);
    expect((await seen.count(5)).map((id) => id.slice(-4))).toEqual([
      '6101',
      '6102',
      '6103',
      '6104',
      'last',
    ]);
  });

  test('messages that lack the field are not taken for copies of each other', async () => {
    const seen = new Recorder();
    await world.serve([
      onEvent('job', (data) => seen.push(data), { idempotent: { by: 'orderId' } }),
    ]);
    await emitAll(world.client(), 'job', [{}, {}, { orderId: '' }, { orderId: '' }, 'text']);
    await seen.count(5);
    expect(seen.items).toHaveLength(5);
  });
});

describe.each(STORED_MODES)('idempotency on %s', (mode) => {
  const world = new World({ mode });

  test('copies that an idempotent handler skips use up no rate limit', async () => {
    const seen = new Recorder();
    const extras = { idempotent: { by: 'id' }, rateLimit: { max: 2, perMs: 3_600_000 } };
    await world.serve([onEvent('job', ({ id }) => seen.push(id), extras)]);
    await world.emitJobs(
      [1, 1, 1, 1, 2].map((id) => ({ id })),
      world.client(),
    );
    expect(await seen.count(2)).toEqual([1, 2]);
  });
});

scenario(
  'a replica without `idempotent` frees the ids that a killed one had locked',
  async (world) => {
    const victim = await world.spawn({ hang: true, extras: { idempotent: { by: 'id' } } });
    await world.emitJobs([{ id: 1 }]);
    await victim.seen('start').count(1);
    await victim.end('SIGKILL');
    const plain = await world.consume();
    await plain.seen.count(1);
    await world.drained();
    expect(await world.redis.client.keys('*:locks')).toEqual([]);
  },
);

scenario('a copy of a finished message is skipped, even if its TTL has passed', async (world) => {
  await world.emitJobs([{ id: 1 }, new RedisMqRecordBuilder({ id: 1 }).setTtl(1).build()]);
  const seen = new Recorder();
  await world.serve([onEvent('job', (data) => seen.push(data), { idempotent: { by: 'id' } })]);
  await world.drained();
  expect(seen.items).toHaveLength(1);
  await until(async () => (await world.operator.stats())[0].completed === 2);
  expect(await world.operator.stats()).toMatchObject([{ expired: 0, dead: 0 }]);
});
