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

/** Together shorter than any clock step, so that a queue which waits one out is found. */
const [DRAIN_MS, STANDSTILL_MS] = [25_000, 15_000];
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

/** A backlog may take longer than `DRAIN_MS`, as long as it never stands still. */
async function drain(admin: RedisMqAdmin, queue: { pattern: string; group: string }) {
  const completed = async () => (await admin.stats(queue))[0]?.completed;
  for (let timeoutMs = DRAIN_MS, before; ; timeoutMs = STANDSTILL_MS) {
    try {
      return await admin.drained({ ...queue, timeoutMs, includeDelayed: true });
    } catch (error) {
      const now = await completed();
      if (now === before) throw error;
      before = now;
    }
  }
}

export async function drainAll(redis: Deployment, admin: RedisMqAdmin, fleet: Fleet) {
  const queues = LANES.flatMap((lane) =>
    groupsOf(lane).map((group: string) => ({ pattern: lane.pattern, group })),
  );
  await Promise.all(
    queues.map((queue) =>
      drain(admin, queue).catch(({ message }) => fleet.surprises.push(message)),
    ),
  );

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
