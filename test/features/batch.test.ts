import { describe, expect, test } from '@jest/globals';
import { RetryLaterException } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import {
  emit,
  emitAll,
  eventsOf,
  onEvent,
  range,
  Recorder,
  STORED_MODES,
  World,
} from '../support/index.js';

describe.each(STORED_MODES)('batches on %s', (mode) => {
  const world = new World({ mode });

  test('an ordered batch keeps gathering for a long waitMs', async () => {
    const batches = new Recorder();
    await emitAll(world.client(), 'job', range(20));
    const extras = { ordered: true, batch: { size: 100, waitMs: 2500 } };
    await world.serve([onEvent('job', (items) => batches.push(items), extras)]);
    expect(await batches.count(1)).toEqual([range(20)]);
  });

  test('a large batch of undecodable entries becomes dead letters', async () => {
    const bytes = Buffer.from([0xff]);
    const { client } = world.redis;
    await Promise.all(
      range(1000).map(() =>
        mode === 'list' ? client.lpush('job', bytes) : client.xadd('job', '*', 'f', bytes),
      ),
    );
    const { app, server } = await world.create([
      onEvent('job', () => {}, { batch: { size: 1000, waitMs: 1000 } }),
    ]);
    const dead = eventsOf(server, 'deadLetter');
    await app.listen();
    expect(await dead.count(1000)).toHaveLength(1000);
  });

  test('a batch is full when it can be, and has an id for each item', async () => {
    const batches = new Recorder<{ items: number[]; ids: string[] }>();
    const handle = (items: number[], context: RedisMqContext) =>
      batches.push({ items, ids: context.getBatch().map((item) => item.getId()) });
    const ids = await emitAll(world.client(), 'job', range(30));
    await world.serve([onEvent('job', handle, { batch: { size: 10, waitMs: 3_600_000 } })]);
    const all = await batches.count(3);
    expect(all.map(({ items }) => items.length)).toEqual([10, 10, 10]);
    expect(all.flatMap(({ items }) => items)).toEqual(range(30));
    expect(all.flatMap((batch) => batch.ids)).toEqual(ids);
  });

  test('a batch that is not full runs after waitMs', async () => {
    const batches = new Recorder<{ items: number[]; at: number }>();
    const handle = (items: number[]) => batches.push({ items, at: Date.now() });
    await world.serve([onEvent('job', handle, { batch: { size: 10, waitMs: 200 } })]);
    const began = Date.now();
    await emit(world.client(), 'job', 1);
    const [batch] = await batches.count(1);
    expect(batch?.items).toEqual([1]);
    expect((batch?.at ?? 0) - began).toBeGreaterThanOrEqual(199);
  });

  test('only the bad items of a batch use attempts and become dead letters', async () => {
    const done = new Recorder<[number, number]>();
    const handle = (items: number[], context: RedisMqContext) => {
      if (items.includes(13) || items.includes(40)) throw new Error('bad item');
      done.push(
        ...context
          .getBatch()
          .map((item, index): [number, number] => [items[index]!, item.getAttempt()]),
      );
    };
    const ids = await emitAll(world.client(), 'job', range(50));
    const extras = { batch: { size: 25, waitMs: 5 }, retry: { attempts: 2, initialMs: 5 } };
    const { app, server } = await world.create([onEvent('job', handle, extras)]);
    const dead = eventsOf(server, 'deadLetter');
    await app.listen();
    expect((await dead.count(2)).map(({ id }) => id).sort()).toEqual([ids[13], ids[40]].sort());
    const good = range(50).filter((n) => n !== 13 && n !== 40);
    expect((await done.count(48)).sort(([a], [b]) => a - b)).toEqual(good.map((n) => [n, 1]));
  });

  test('RetryLaterException puts off the whole batch without splitting it', async () => {
    const calls = new Recorder<number>();
    const handle = (items: number[]) => {
      calls.push(items.length);
      if (calls.items.length === 1) throw new RetryLaterException(10);
    };
    await emitAll(world.client(), 'job', range(8));
    await world.serve([onEvent('job', handle, { batch: { size: 8, waitMs: 3_600_000 } })]);
    expect(await calls.count(2)).toEqual([8, 8]);
  });

  test('a batch that is still gathering is handed back on close', async () => {
    const batch = { size: 10, waitMs: 3_600_000 };
    const seen = new Recorder<number>();
    const client = world.client();
    await emitAll(client, 'job', range(14));
    const first = await world.serve([onEvent('job', (items) => seen.push(...items), { batch })]);
    await seen.count(10);
    await first.server.close();
    await world.serve([onEvent('job', (n) => seen.push(n))]);
    expect(await seen.count(14)).toEqual(range(14));
  });
});
