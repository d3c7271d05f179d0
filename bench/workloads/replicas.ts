import { setTimeout as sleep } from 'node:timers/promises';
import { sum } from 'simple-statistics';
import { CALLS_IN_FLIGHT, type Rig } from '../harness/rig.js';
import { nowMs } from '../message.js';
import { type Figures, perSecond } from '../metrics.js';
import { afterLeadIn } from './live.js';

const DURATION_MS = 3000;
const POLL_MS = 10;
const STALL_MS = 60_000;

/** A producer and two consumer processes, from the first call to the last acknowledgement. */
export async function twoReplicas(rig: Rig): Promise<Figures> {
  const count = rig.messagesFor(DURATION_MS);
  const second = (await rig.extraConsumer()).remote;
  const replicas = [rig.consumer, second];
  const handled = async (): Promise<number> =>
    sum(await Promise.all(replicas.map((replica) => replica.handled())));
  await second.open(rig.setup);
  await second.start();

  return afterLeadIn(rig, async () => {
    await Promise.all(replicas.map((replica) => replica.expect(count)));
    const { startedAtMs } = await rig.producer.single(count, CALLS_IN_FLIGHT);
    const deadlineMs = nowMs() + STALL_MS;
    while ((await handled()) < count && nowMs() < deadlineMs) await sleep(POLL_MS);
    const endedAtMs = await rig.consumer.settled();
    const [mine, theirs] = await Promise.all(replicas.map((replica) => replica.seen()));
    const wrong = mine!.findIndex((times, seq) => times + theirs![seq]! !== 1);
    if (wrong >= 0) throw new Error(`Message ${wrong} was lost, or handled by both replicas`);
    return { messages: count, handledRate: perSecond(count, startedAtMs, endedAtMs) };
  });
}
