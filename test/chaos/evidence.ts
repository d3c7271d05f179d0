import type { RedisMqAdmin } from 'nestjs-redis-mq';
import type { Run } from './history.js';
import type { Life } from './fleet.js';
import { readLedger } from './ledger.mjs';
import { LANES } from './plan.mjs';

/** For each lane, how its emits ended, and when they were made. */
export function readEmits(lives: Life[]) {
  const ids = () => new Set<number>();
  const lanes = LANES.map(() => ({
    ...{ confirmed: ids(), refused: ids(), unconfirmed: ids() },
    emittedAt: new Map<number, number>(),
  }));
  const refusedOnce = LANES.map(ids);
  for (const { ledger } of lives.filter(({ group }) => !group)) {
    for (const { event, lane, id, detail } of readLedger(ledger)) {
      // Of a message that is emitted twice, either copy may have been stored.
      const isOneOfTwo = event === 'refused' && LANES[lane]!.copies && !refusedOnce[lane]!.has(id);
      (isOneOfTwo ? refusedOnce[lane]! : lanes[lane]![event as 'confirmed']).add(id);
      lanes[lane]!.emittedAt.set(id, detail);
    }
  }
  return lanes;
}

/** For each lane, the handler calls of one group. */
export function readRuns(lives: Life[], group: string): Run[][] {
  const lanes = LANES.map((): Run[] => []);
  for (const life of lives.filter((candidate) => candidate.group === group)) {
    // A process that lost a message can get it again while the first call is still running.
    const running = LANES.map(() => new Map<number, Run[]>());
    const joinedAt = LANES.map(() => new Map<number, number>());
    for (const { event, lane, id, detail: attempt, at } of readLedger(life.ledger)) {
      const open = running[lane]!.get(id) ?? [];
      if (event === 'joined') {
        joinedAt[lane]!.set(id, at);
      } else if (event === 'start') {
        const run = {
          id,
          process: life.number,
          attempt,
          start: at,
          calledAt: joinedAt[lane]!.get(id),
          end: life.endedAt,
          outcome: undefined,
        };
        joinedAt[lane]!.delete(id);
        lanes[lane]!.push(run);
        running[lane]!.set(id, [...open, run]);
      } else {
        const place = open.findIndex((run) => run.attempt === attempt);
        Object.assign(open.splice(place, 1)[0]!, { end: at, outcome: event });
        if (open.length === 0) running[lane]!.delete(id);
      }
    }
  }
  return lanes;
}

export async function readDeadLetters(admin: RedisMqAdmin, pattern: string, group: string) {
  const errors = new Map<number, string>();
  let cursor;
  do {
    const page = await admin.deadLetters({ pattern, group, cursor });
    for (const { data, error } of page.items)
      errors.set((data as { id: number }).id, error.message);
    cursor = page.cursor;
  } while (cursor);
  return errors;
}
