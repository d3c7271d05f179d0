import { setTimeout as sleep } from 'node:timers/promises';
import { startMeter } from '../harness/meter.js';
import { CALLS_IN_FLIGHT, type Rig } from '../harness/rig.js';
import { type Figures, perSecond } from '../metrics.js';
import type { Consumed } from '../roles/consumer.js';

type Drained = Consumed & { startedAtMs: number; costs: Figures };

const FILL_AND_DRAIN_MS = 3000;

export function consumerFigures(consumed: Consumed, startedAtMs: number): Figures {
  return {
    handledRate: perSecond(consumed.handled, startedAtMs, consumed.endedAtMs),
    peakRssMb: consumed.peakRssBytes / 1e6,
  };
}

/** Emits `count` messages while no consumer runs. */
export async function fill(rig: Rig, count: number, inBulk = false): Promise<Figures> {
  const { producer, consumer, setup, redis } = rig;
  // Some subjects never see what was written before their group was made.
  await consumer.open(setup);
  await consumer.start();
  await consumer.close();

  const bytesBefore = await redis.dataBytes();
  await producer.open(setup);
  const { callsInFlight = CALLS_IN_FLIGHT } = setup;
  const emitCostsOf = await startMeter(rig);
  const produced = await (inBulk ? producer.bulk(count) : producer.single(count, callsInFlight));
  const { producerMicros, redisMicros: redisEmitMicros } = await emitCostsOf(count);
  await producer.close();
  return {
    messages: count,
    producerMicros,
    redisEmitMicros,
    emitRate: perSecond(produced.calls, produced.startedAtMs, produced.endedAtMs),
    bytesPerMessage: ((await redis.dataBytes()) - bytesBefore) / count,
  };
}

async function drain(rig: Rig, count: number): Promise<Drained> {
  const { consumer, setup } = rig;
  await consumer.open(setup);
  await consumer.expect(count);
  if (setup.delayMs) await sleep(setup.delayMs);
  const costsOf = await startMeter(rig);
  const startedAtMs = await consumer.start();
  const consumed = await consumer.finished();
  const { consumerMicros, redisMicros } = await costsOf(count);
  await consumer.close();
  return { ...consumed, startedAtMs, costs: { consumerMicros, redisMicros } };
}

async function fillAndDrain(rig: Rig, inBulk: boolean): Promise<[Figures, Drained]> {
  const count = rig.messagesFor(FILL_AND_DRAIN_MS);
  const filled = await fill(rig, count, inBulk);
  const drained = await drain(rig, count);
  return [
    { ...filled, ...drained.costs, ...consumerFigures(drained, drained.startedAtMs) },
    drained,
  ];
}

/** Times the emits that build a backlog, weighs it, and times its drain. */
export async function backlog(rig: Rig): Promise<Figures> {
  return (await fillAndDrain(rig, false))[0];
}

export async function bulkBacklog(rig: Rig): Promise<Figures> {
  return (await fillAndDrain(rig, true))[0];
}

/** A backlog, with the start of its drain set against the end. */
export async function deepBacklog(rig: Rig): Promise<Figures> {
  const [figures, { handled, tenths, startedAtMs }] = await fillAndDrain(rig, false);
  const [first, ninth, last] = [tenths[0]!, tenths[8]!, tenths[9]!];
  return {
    ...figures,
    firstTenthRate: perSecond(handled / 10, startedAtMs, first.atMs),
    lastTenthRate: perSecond(handled / 10, ninth.atMs, last.atMs),
    firstTenthRssMb: first.rssBytes / 1e6,
    lastTenthRssMb: last.rssBytes / 1e6,
  };
}
