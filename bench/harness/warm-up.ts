import { nowMs } from '../message.js';
import { perSecond } from '../metrics.js';
import { CALLS_IN_FLIGHT, closeBoth, openBoth, type Rig, scaled } from './rig.js';

const MIN_ROUNDS = 3;
const MIN_DURATION_MS = 500;

/**
 * Passes rounds of messages through a queue of their own, each twice the size of the last.
 * Returns the last round's rate, which sizes the run.
 */
export async function warmUp(
  { producer, consumer, setup, scale }: Pick<Rig, 'producer' | 'consumer' | 'setup' | 'scale'>,
  firstRound = 1000,
): Promise<number> {
  const shortening = Math.min(1, scale);
  const delayMs = setup.delayMs && 1;
  const plain = { ...setup, queue: 'warm-up', delayMs, heldMessages: 0, idlePatterns: 0 };
  await openBoth({ producer, consumer, setup: plain }, 0);
  const untilMs = nowMs() + MIN_DURATION_MS * shortening;
  let rate = 0;
  for (let round = 0; round < MIN_ROUNDS || nowMs() < untilMs; round++) {
    const count = scaled(firstRound, shortening) * 2 ** round;
    await consumer.expect(count);
    const [{ startedAtMs }, { endedAtMs }] = await Promise.all([
      producer.single(count, CALLS_IN_FLIGHT),
      consumer.finished(),
    ]);
    rate = perSecond(count, startedAtMs, endedAtMs);
  }
  await closeBoth({ producer, consumer });
  return rate;
}
