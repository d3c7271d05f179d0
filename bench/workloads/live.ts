import { setTimeout as sleep } from 'node:timers/promises';
import { min, quantile } from 'simple-statistics';
import { startMeter } from '../harness/meter.js';
import { CALLS_IN_FLIGHT, closeBoth, openBoth, type Rig, scaled } from '../harness/rig.js';
import { nowMs } from '../message.js';
import type { Figures } from '../metrics.js';
import { consumerFigures } from './backlog.js';

const DURATION_MS = 2000;
const LEAD_IN_MS = 3000;
const LAST_ACK_MS = 100;
const MAX_SEQUENTIAL_CALLS = 20_000;

function percentiles(samplesMs: number[]): Figures {
  return {
    messages: samplesMs.length,
    p50Ms: quantile(samplesMs, 0.5),
    p99Ms: quantile(samplesMs, 0.99),
  };
}

/**
 * Runs `pass` on one pair of connected apps: unmeasured until the JIT has settled, then once more.
 * A new app would make it compile much of the path again.
 */
export async function afterLeadIn(rig: Rig, pass: () => Promise<Figures>): Promise<Figures> {
  await openBoth(rig, 0);
  const untilMs = nowMs() + LEAD_IN_MS * Math.min(1, rig.scale);
  do await pass();
  while (nowMs() < untilMs);
  await rig.redis.resetSlowLog();
  const figures = await pass();
  await closeBoth(rig);
  return figures;
}

async function passTogether(rig: Rig): Promise<Figures> {
  const count = rig.messagesFor(DURATION_MS);
  await rig.consumer.expect(count);
  const [produced, consumed] = await Promise.all([
    rig.producer.single(count, CALLS_IN_FLIGHT),
    rig.consumer.finished(),
  ]);
  const endedAtMs = Math.max(produced.endedAtMs, consumed.endedAtMs);
  return { messages: count, ...consumerFigures({ ...consumed, endedAtMs }, produced.startedAtMs) };
}

/** Producer and consumer at once, from the first call to the last acknowledgement or reply. */
export function together(rig: Rig): Promise<Figures> {
  return afterLeadIn(rig, () => passTogether(rig));
}

/** The same, from the first call on a new pair of apps. */
export async function togetherWithNoLeadIn(rig: Rig): Promise<Figures> {
  await openBoth(rig, 0);
  const figures = await passTogether(rig);
  await closeBoth(rig);
  return figures;
}

/** One request after another. The producer checks each reply, which proves the arrival. */
export function roundTrip(rig: Rig): Promise<Figures> {
  const maxCount = scaled(MAX_SEQUENTIAL_CALLS, rig.scale);
  return afterLeadIn(rig, async () => {
    await rig.consumer.expect(maxCount);
    return percentiles(await rig.producer.oneAtATime(maxCount, DURATION_MS * rig.scale));
  });
}

/** At a steady rate: what each message costs, and how long after it is due it reaches its handler. */
export function steady(messagesPerSecond: number): (rig: Rig) => Promise<Figures> {
  return (rig) => {
    const count = scaled((messagesPerSecond * DURATION_MS) / 1000, rig.scale);
    let toHold = rig.setup.heldMessages ?? 0;
    return afterLeadIn(rig, async () => {
      if (toHold > 0) await rig.producer.single(toHold, CALLS_IN_FLIGHT);
      toHold = 0;
      await rig.consumer.expect(count);
      const costsOf = await startMeter(rig);
      await Promise.all([rig.producer.paced(count, messagesPerSecond), rig.consumer.arrived()]);
      // Asking Redis whether all is acknowledged would cost more than the messages did.
      await sleep(LAST_ACK_MS);
      const costs = await costsOf(count);
      const { latenciesMs } = await rig.consumer.finished();
      return {
        ...costs,
        ...percentiles(latenciesMs),
        ...(rig.setup.delayMs && { earliestMs: min(latenciesMs) }),
      };
    });
  };
}
