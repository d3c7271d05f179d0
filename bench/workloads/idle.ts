import { setTimeout as sleep } from 'node:timers/promises';
import type { Rig } from '../harness/rig.js';
import type { Figures } from '../metrics.js';

const START_UP_MS = 60_000;
/** A whole number of each of the transport's idle periods. */
const WINDOW_MS = 120_000;
const MONTH_MS = 30 * 24 * 3_600_000;

/** What a group's servers cost while nothing is sent to it. */
export async function idle({ producer, consumer, redis, setup, scale }: Rig): Promise<Figures> {
  const windowMs = WINDOW_MS * scale;
  await consumer.open(setup);
  await consumer.start();
  await sleep(START_UP_MS * scale);
  const cpuBeforeMs = await consumer.cpuMs();
  const commands = await redis.commandsDuring(() => sleep(windowMs));
  const cpuMs = (await consumer.cpuMs()) - cpuBeforeMs;

  // A server that had stopped listening would be cheap too, so every pattern must still work.
  const count = setup.patterns ?? 1;
  await consumer.expect(count);
  await producer.open(setup);
  await Promise.all([producer.single(count, count), consumer.finished()]);

  return {
    commandsPerMonth: (commands.filter((name) => name !== 'PING').length * MONTH_MS) / windowMs,
    cpuPercent: (100 * cpuMs) / windowMs,
  };
}
