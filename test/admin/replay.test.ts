import { describe, expect, test } from '@jest/globals';
import { RejectMessageException } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import {
  expectStats,
  onEvent,
  poison,
  QUEUE,
  range,
  record,
  Recorder,
  STORED_MODES,
  until,
  World,
} from '../support/index.js';

describe.each(STORED_MODES)('replay on %s', (mode) => {
  const world = new World({ mode });
  const redisNow = async () => Number((await world.redis.client.time())[0]) * 1000;

  async function buryInOrder(payloads: unknown[]) {
    const { app } = await world.serve([onEvent('job', poison, { ordered: true })]);
    const ids = await world.emitJobs(payloads, world.client());
    await world.admin().drained(QUEUE);
    return { app, ids };
  }

  async function orderOfRuns() {
    const seen: unknown[] = [];
    await world.serve([onEvent('job', (data) => seen.push(data), { ordered: true })]);
    await world.admin().drained(QUEUE);
    return seen;
  }

  test('ids run in publish order, in whatever order they are given', async () => {
    const { app, ids } = await buryInOrder(range(450));
    await app.close();
    expect(await world.admin().replay({ ...QUEUE, ids: ids.toReversed() })).toBe(450);
    expect(await orderOfRuns()).toEqual(range(450));
  });

  test('a message that died twice still runs before the later ones of its key', async () => {
    const { app, ids } = await buryInOrder(['created', 'paid', 'shipped']);
    await world.admin().replay({ ...QUEUE, ids: [ids[0]] });
    await expectStats(world, { deadLettered: 4 });
    await app.close();
    const progress: object[] = [];
    await world.admin().replay({ ...QUEUE, onProgress: (step) => progress.push(step) });
    expect(progress.at(-1)).toEqual({ done: 3, seen: 3, total: 3 });
    expect(await orderOfRuns()).toEqual(['created', 'paid', 'shipped']);
  });

  test('it runs although its TTL has passed, and keeps its retries', async () => {
    const attempts = new Recorder<number>();
    const errors = [new RejectMessageException(), new Error('passing')];
    const run = (_: unknown, context: RedisMqContext) => {
      attempts.push(context.getAttempt());
      if (errors.length > 0) throw errors.shift();
    };
    await world.serve([
      onEvent('job', run, { retry: { initialMs: 1 }, rateLimit: { max: 100, perMs: 10 } }),
    ]);
    await world.emitJobs([record(1).setTtl(2000).build()], world.client());
    const sentBy = (await redisNow()) + 1000;
    await until(async () => (await redisNow()) > sentBy + 2000);
    expect(await world.admin().replay(QUEUE)).toBe(1);
    expect(await attempts.count(3)).toEqual([1, 1, 2]);
    await expectStats(world, { completed: 1, expired: 0, dead: 0 });
  });

  test.each([{}, { ordered: true }])(
    'expired messages use up no rate limit, with %j',
    async (extras) => {
      await world.emitJobs(
        range(50).map((n) => record(n).setTtl(1).build()),
        world.client(),
      );
      const sentBy = (await redisNow()) + 1000;
      await until(async () => (await redisNow()) > sentBy);
      await world.emitJobs(['a', 'b', 'c'], world.client());
      const seen = new Recorder();
      await world.serve([
        onEvent('job', (data) => seen.push(data), {
          ...extras,
          rateLimit: { max: 2, perMs: 3_600_000 },
        }),
      ]);
      expect(await seen.count(2)).toEqual(['a', 'b']);
      await expectStats(world, { expired: 50, completed: 2, waiting: 1 });
    },
  );
});
