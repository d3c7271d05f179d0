import { describe, expect, test } from '@jest/globals';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { emitAll, onEvent, range, Recorder, STORED_MODES, World } from '../support/index.js';

describe.each(STORED_MODES)('a rate limit on %s', (mode) => {
  const world = new World({ mode });

  test('a rate limit holds for the whole group, and waiting uses no attempt', async () => {
    const starts = new Recorder<{ at: number; attempt: number }>();
    const handle = (_: number, context: RedisMqContext) =>
      starts.push({ at: Date.now(), attempt: context.getAttempt() });
    const rateLimit = { max: 10, perMs: 200 };
    await Promise.all(range(3).map(() => world.serve([onEvent('job', handle, { rateLimit })])));
    const began = Date.now();
    await emitAll(world.client(), 'job', range(50));
    // A start may be seen late but never early, so each is checked against the earliest it could be.
    const early = (await starts.count(50)).filter(
      ({ at }, index) => at < began + Math.floor(index / rateLimit.max) * rateLimit.perMs,
    );
    expect(early).toEqual([]);
    expect(new Set(starts.items.map(({ attempt }) => attempt))).toEqual(new Set([1]));
  });

  test('the excess over a rate limit waits in Redis', async () => {
    const seen = new Recorder();
    await emitAll(world.client(), 'job', range(100));
    const rateLimit = { max: 3, perMs: 3_600_000 };
    const { server } = await world.serve([onEvent('job', (n) => seen.push(n), { rateLimit })]);
    await seen.count(3);
    await server.close();
    expect(seen.items).toEqual([0, 1, 2]);
    expect(await world.redis.client.keys('*:line:*')).toEqual([]);
  });

  test('handlers that compute get the whole of a rate limit', async () => {
    const seen = new Recorder();
    const compute = (n: number) => {
      for (const endsAt = performance.now() + 6; performance.now() < endsAt;);
      seen.push(n);
    };
    await emitAll(world.client(), 'job', range(50));
    await world.serve([onEvent('job', compute, { rateLimit: { max: 20, perMs: 3_600_000 } })]);
    expect(await seen.count(20)).toEqual(range(20));
  });
});
