// After the last fault: every key must run again, and Redis must end with nothing unfinished.
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisMqAdmin, RedisMqClient } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import type { Deployment } from './deployment.js';
import type { Fleet } from './fleet.js';
import type { Lane } from './history.js';
import { clock, openLedger } from './ledger.mjs';
import { leftoversIn } from './leftovers.js';
import { groupsOf, idOf, LANES, payloadOf } from './plan.mjs';

/** Shorter than any clock step, so that a queue which waits one out is found. */
const DRAIN_MS = 40_000;
const CLEAN_MS = 20_000;
/** Behind all of a producer's own messages, and a multiple of every lane's `keys`. */
const FRESH_PLACE = 900_000_000;
const MAX_LISTED = 30;

/** Emits a last message on every key of every lane. The checker then misses any that is not run. */
export async function emitOnEveryKey(fleet: Fleet, clientFor: (lane: Lane) => RedisMqClient) {
  const producers = fleet.lives.filter(({ group }) => !group);
  const ledger = path.join(fleet.folder, 'fresh.ledger');
  const record = openLedger(ledger);
  fleet.lives.push({ number: fleet.lives.length, group: undefined, ledger, endedAt: Infinity });
  async function emit(lane: Lane, id: number) {
    const emittedAt = clock();
    await lastValueFrom(clientFor(lane).emit(lane.pattern, payloadOf(lane, id)));
    // These are not delayed, so they count as made that much earlier.
    await record('confirmed', lane.index, id, emittedAt - (lane.delayMs ?? 0));
  }
  const emits = LANES.filter(({ share }) => share > 0).flatMap((lane) =>
    producers.flatMap(({ number }) =>
      Array.from({ length: lane.keys ?? 1 }, (_, key) =>
        emit(lane, idOf(number, FRESH_PLACE + key)),
      ),
    ),
  );
  await Promise.all(emits).catch((error) => fleet.surprises.push(`A last emit failed: ${error}`));
}

async function drain(admin: RedisMqAdmin, lanes: Lane[], { surprises }: Fleet): Promise<void> {
  const queues = lanes.flatMap((lane) =>
    groupsOf(lane).map((group: string) => ({ pattern: lane.pattern, group, timeoutMs: DRAIN_MS })),
  );
  await Promise.all(
    queues.map((queue) => admin.drained(queue).catch((error) => surprises.push(error.message))),
  );
}

/** `catchUp` sets the clocks to a time that none has shown yet. */
export async function drainAll(
  redis: Deployment,
  admin: RedisMqAdmin,
  fleet: Fleet,
  catchUp: () => void,
) {
  const [delayed, others] = [true, false].map((is) => LANES.filter((it) => !!it.delayMs === is));
  await drain(admin, others!, fleet);
  // A delayed message is due at a time on Redis's clock, so it alone may wait out a step back.
  catchUp();
  await drain(admin, delayed!, fleet);

  // Consumers may still have chores to do.
  const deadline = clock() + (fleet.surprises.length > 0 ? 0 : CLEAN_MS);
  for (;;) {
    const left = (
      await Promise.all(redis.shards.map(({ primary }) => leftoversIn(primary.client)))
    ).flat();
    if (left.length === 0) return;
    if (clock() > deadline) {
      const list = left.slice(0, MAX_LISTED).join('\n  ');
      fleet.surprises.push(`${left.length} leftovers in Redis:\n  ${list}`);
      return;
    }
    await sleep(500);
  }
}
