import { describe, expect, test } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import type { RedisMqDeadLetterQuery, RedisMqProgress } from 'nestjs-redis-mq';
import {
  abandon,
  expectStats,
  onEvent,
  poison,
  QUEUE,
  range,
  Recorder,
  World,
} from '../support/index.js';

const world = new World();

async function pages(query: Partial<RedisMqDeadLetterQuery> = {}) {
  const admin = world.admin();
  const all = [];
  let cursor: string | null = null;
  do {
    const page = await admin.deadLetters({ ...QUEUE, ...query, cursor });
    all.push(page.items.map(({ data }) => data));
    cursor = page.cursor;
  } while (cursor !== null);
  return all;
}

describe.each(['streams', 'list'] as const)('dead letters on %s', (mode) => {
  test('one shows its payload, headers, attempts, time and real error', async () => {
    const fail = () => Promise.reject(new RangeError('no stock'));
    await world.serve([onEvent('job', fail)], { mode, retry: { attempts: 2, initialMs: 1 } });
    const data = { big: 12345678901234.5, empty: [], text: 'é😀' };
    const record = new RedisMqRecordBuilder(data).setId('o-1').setHeaders({ a: 'b' }).build();
    await world.emitJobs([record], world.client({ mode }));
    const admin = world.admin();
    await admin.drained(QUEUE);
    const { items, cursor } = await admin.deadLetters(QUEUE);
    expect({ items, cursor }).toEqual({
      items: [
        {
          ...{ id: 'o-1', data, headers: { a: 'b' }, attempts: 2, failedAt: expect.any(Number) },
          error: { name: 'RangeError', message: 'no stock', stack: expect.stringContaining('at ') },
        },
      ],
      cursor: null,
    });
    expect(Date.now() - items[0]!.failedAt).toBeLessThan(60_000);
    expect(await admin.deadLetter({ ...QUEUE, id: 'o-1' })).toEqual(items[0]);
    expect(await admin.deadLetter({ ...QUEUE, id: 'o-2' })).toBeUndefined();
  });

  test('a replay wakes an idle consumer, and keeps the id but not the attempts', async () => {
    const ids = await abandon(world, ['a', 'b', 'c'], { mode });
    const seen = new Recorder();
    await world.serve(
      [onEvent('job', (data, context) => seen.push([data, context.getId(), context.getAttempt()]))],
      { mode },
    );
    expect(await world.admin().replay({ ...QUEUE, ids: [ids[1]!, ids[1]!, 'other'] })).toBe(1);
    expect(await seen.count(1)).toEqual([['b', ids[1], 1]]);
    expect(await pages()).toEqual([['a', 'c']]);
  });

  test('replaying all ends although they die again', async () => {
    await world.serve([onEvent('job', poison)], { mode });
    await world.emitJobs(range(700), world.client({ mode }));
    const admin = world.admin();
    await admin.drained(QUEUE);
    const progress: RedisMqProgress[] = [];
    expect(await admin.replay({ ...QUEUE, onProgress: (step) => progress.push(step) })).toBe(700);
    expect(progress.length).toBeGreaterThan(1);
    expect(progress.at(-1)).toEqual({ done: 700, seen: 700, total: 700 });
    await expectStats(world, { dead: 700, deadLettered: 1400, waiting: 0, running: 0 });
  });
});

test('pages hold each dead letter once, in either order', async () => {
  await abandon(world, range(6));
  expect(await pages({ limit: 3 })).toEqual([range(3), [3, 4, 5]]);
  expect(await pages({ limit: 4, order: 'newest' })).toEqual([
    [5, 4, 3, 2],
    [1, 0],
  ]);
});

test('a page ends early when it is large', async () => {
  await abandon(
    world,
    range(5).map((index) => ({ index, text: 'x'.repeat(1_500_000) })),
  );
  expect((await pages()).map((page) => page.length)).toEqual([2, 2, 1]);
});

test('a filter by error finds rare matches, and limits replay and discard', async () => {
  await abandon(
    world,
    range(900).map((index) => (index % 400 === 1 ? `Rare (${index}%` : 'usual')),
  );
  const admin = world.admin();
  expect(await pages({ error: 'rare (', limit: 2 })).toEqual([
    ['Rare (1%', 'Rare (401%'],
    ['Rare (801%'],
  ]);
  expect(await admin.replay({ ...QUEUE, error: '401%' })).toBe(1);
  expect(await admin.discard({ ...QUEUE, error: 'USUAL' })).toBe(897);
  await expectStats(world, { dead: 2, waiting: 1 });
});

test('nothing is replayed or discarded on an empty, missing or misspelt selection', async () => {
  const [id] = await abandon(world, [1, 2, 3]);
  const admin = world.admin();
  expect(await admin.replay({ ...QUEUE, ids: [] })).toBe(0);
  expect(await admin.discard({ ...QUEUE, ids: [] })).toBe(0);
  await expect(admin.discard(QUEUE)).rejects.toThrow(/"ids" is required/);
  await expect(admin.discard({ ...QUEUE, error: '' })).rejects.toThrow(/"error"/);
  await expect(admin.replay({ ...QUEUE, id } as never)).rejects.toThrow(/"id" is unknown/);
  await expect(admin.replay({ ...QUEUE, ids: id } as never)).rejects.toThrow(/an array/);
  await expect(admin.replay({ ...QUEUE, ids: null } as never)).rejects.toThrow(/an array/);
  expect(await admin.discard({ ...QUEUE, ids: [id!] })).toBe(1);
  expect(await admin.discard({ ...QUEUE, all: true })).toBe(2);
  expect(await world.redis.client.keys('*:dead*')).toEqual([]);
});

test('a replay touches only its own group', async () => {
  await abandon(world, [1]);
  await abandon(world, [], { group: 'other' });
  const admin = world.admin();
  await admin.replay(QUEUE);
  expect(await admin.stats()).toMatchObject([
    { group: 'other', waiting: 0, dead: 1 },
    { group: 'test', waiting: 1, dead: 0 },
  ]);
});

test('replayed messages of an ordered key run one at a time, in order', async () => {
  const ordered = { ordered: { by: 'key' } };
  const { app } = await world.serve([onEvent('job', poison, ordered)]);
  await world.emitJobs(
    range(20).map((index) => ({ key: 'k', index })),
    world.client(),
  );
  const admin = world.admin();
  await admin.drained(QUEUE);
  await app.close();
  await admin.replay(QUEUE);
  await expectStats(world, { waiting: 20 });
  const steps: number[] = [];
  const run = async ({ index }: { index: number }) => {
    steps.push(index);
    await new Promise(setImmediate);
    steps.push(index);
  };
  await world.serve([onEvent('job', run, ordered)]);
  await admin.drained(QUEUE);
  expect(steps).toEqual(range(20).flatMap((index) => [index, index]));
});

test('an entry that cannot be decoded keeps its bytes, and a foreign one its strings', async () => {
  const bytes = Buffer.from([0xff, 0x00, 0xfe]);
  await world.redis.client.xadd('job', '*', 'redis-mq:1', bytes);
  await world.redis.client.xadd('job', '*', 'id', '79297921056506055');
  await abandon(world, [bytes]);
  const { items } = await world.admin().deadLetters(QUEUE);
  expect(items.map(({ raw }) => raw)).toEqual([
    [Buffer.from('redis-mq:1'), bytes],
    undefined,
    undefined,
  ]);
  expect(items.slice(1).map(({ data }) => data)).toEqual([{ id: '79297921056506055' }, bytes]);
});

test("the payload goes through the admin's deserializer", async () => {
  const serializer = { serialize: ({ data }: { data: string }) => Buffer.from(data) };
  const deserializer = { deserialize: (bytes: Buffer) => ({ data: `<${bytes}>` }) };
  await world.serve([onEvent('job', poison)], { deserializer });
  await world.emitJobs(['x'], world.client({ serializer }));
  const admin = world.admin({ deserializer });
  await admin.drained(QUEUE);
  expect((await admin.deadLetters(QUEUE)).items).toMatchObject([{ data: '<x>' }]);
});

test('everything works while Redis is out of memory', async () => {
  const [first] = await abandon(world, [1, 2, 3]);
  const { client } = world.redis;
  await client.config('SET', 'maxmemory', '1');
  world.defer(() => client.config('SET', 'maxmemory', '0'));
  await expect(client.set('a', 'b')).rejects.toThrow(/OOM/);
  const admin = world.admin();
  await admin.pause(QUEUE);
  await admin.seek({ ...QUEUE, to: 'newest' });
  expect(await admin.discard({ ...QUEUE, ids: [first!] })).toBe(1);
  expect(await admin.replay(QUEUE)).toBe(2);
  expect(await admin.stats()).toMatchObject([{ waiting: 2, dead: 0, paused: true }]);
  await admin.removeGroup({ ...QUEUE, force: true });
  expect(await client.keys('*:g:*')).toEqual([]);
});

test('a replay that Redis refuses leaves the dead letter', async () => {
  const [id] = await abandon(world, [1]);
  await world.redis.client.set(`mq:{job}:g:test:line:m${id}`, 'in the way');
  await expect(world.admin().replay(QUEUE)).rejects.toMatchObject({ code: 'CONFLICT' });
  expect(await pages()).toEqual([[1]]);
});

test('what a replay moved before Redis refused it is still delivered', async () => {
  const [, id] = await abandon(world, [1, 2]);
  await world.redis.client.set(`mq:{job}:g:test:line:m${id}`, 'in the way');
  await expect(world.admin().replay(QUEUE)).rejects.toMatchObject({ code: 'CONFLICT' });
  const seen = new Recorder();
  await world.serve([onEvent('job', (n) => seen.push(n))]);
  expect(await seen.count(1)).toEqual([1]);
});

test('dead letters that are written together each keep their own error', async () => {
  const reasons = ['a', 'a', 'b', 'a', 'c', 'c'];
  await world.emitJobs(reasons, world.client());
  await abandon(world);
  const { items } = await world.admin().deadLetters(QUEUE);
  expect(items.map(({ data, error }) => [data, error.message])).toEqual(
    reasons.map((reason) => [reason, reason]),
  );
});
