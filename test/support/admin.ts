import { expect } from '@jest/globals';
import type { RedisMqQueueStats, RedisMqServerOptions } from 'nestjs-redis-mq';
import { onEvent } from './app.js';
import { ORDERS, QUEUE } from './constants.js';
import { poison } from './handlers.js';
import type { Harness } from './harness.js';
import { until } from './wait.js';

/** Leaves `QUEUE` with no consumer, with a dead letter for each of `payloads`. */
export async function abandon(
  world: Harness,
  payloads: unknown[] = [],
  options: RedisMqServerOptions = {},
) {
  const { mode, connection = world.redis.url, group = 'test' } = options;
  const { app } = await world.serve([onEvent('job', poison)], options);
  const ids = await world.emitJobs(payloads, world.client({ mode, connection }));
  await world.admin({ connection }).drained({ ...QUEUE, group });
  await app.close();
  return ids;
}

/** Waits for these figures of `QUEUE`, and shows the last ones if they do not come. */
export async function expectStats(world: Harness, expected: Partial<RedisMqQueueStats>) {
  const admin = world.admin();
  const read = async () => (await admin.stats(QUEUE))[0]!;
  const matches = (row: object) =>
    Object.entries(expected).every(([name, value]) => Reflect.get(row, name) === value);
  await until(async () => matches(await read()), { timeoutMs: 25_000 }).catch(async (error) => {
    expect(await read()).toMatchObject(expected);
    throw error;
  });
}

/** The dead letters of `ORDERS`, once the group has finished every message. */
export async function deadOrders(world: Harness, group = ORDERS.group) {
  await world.owes(ORDERS.pattern, 0, group);
  return world.deadLetters({ ...ORDERS, group });
}
