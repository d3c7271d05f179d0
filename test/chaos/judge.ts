import type { RedisMqAdmin } from 'nestjs-redis-mq';
import { check, type Findings } from './checker.js';
import { readDeadLetters, readEmits, readRuns } from './evidence.js';
import type { Life } from './fleet.js';
import type { Losses } from './forgotten.js';
import type { Fault, History } from './history.js';
import { groupsOf, LANES } from './plan.mjs';

export interface Result {
  redisVersion: string;
  emits: Record<'confirmed' | 'refused' | 'unconfirmed', number>;
  /** How many messages Redis lost the writes of, whether or not they had run by then. */
  forgotten: number;
  faults: Fault[];
  /** What went wrong outside the ledgers: a crash, a queue that never drained, or leftover keys. */
  surprises: string[];
  queues: (Findings & { name: string; confirmed: number; runs: number; deadLetters: number })[];
}

export const total = (emits: ReturnType<typeof readEmits>, outcome: keyof Result['emits']) =>
  emits.reduce((sum, lane) => sum + lane[outcome].size, 0);

/** What a lane must have forwarded: all that succeeded, unless it never got as far as its ACK. */
function forwardedBy({ runs, deadLetters, forgotten }: History): Set<number> {
  const ids = runs.filter(({ outcome }) => outcome === 'success').map(({ id }) => id);
  return new Set(ids.filter((id) => !deadLetters.has(id) && !forgotten.has(id)));
}

/** Gathers the history of every queue, and checks it. */
export async function judge(
  admin: RedisMqAdmin,
  lives: Life[],
  { forgotten, torn, copied }: Losses,
  { rateLimit, ...shared }: Pick<History, 'seed' | 'faults' | 'rateLimit'>,
): Promise<Pick<Result, 'emits' | 'forgotten' | 'queues'>> {
  const emits = readEmits(lives);
  const queues: Result['queues'] = [];
  const sources = new Map<string | undefined, History>();
  for (const group of new Set<string>(LANES.flatMap(groupsOf))) {
    const runsByLane = readRuns(lives, group);
    const workingSeconds = [
      ...new Set(runsByLane.flat().map(({ start }) => Math.floor(start / 1000))),
    ];
    for (const lane of LANES.filter((each) => groupsOf(each).includes(group))) {
      const source = sources.get(lane.forwardedFrom);
      const history: History = {
        ...{
          lane,
          workingSeconds,
          ...shared,
          ...emits[lane.index]!,
          runs: runsByLane[lane.index]!,
        },
        ...(source && {
          confirmed: forwardedBy(source),
          sourceRuns: source.runs.toSorted((a, b) => a.start - b.start),
        }),
        forgotten: forgotten[lane.index]!,
        torn: torn[lane.index]!,
        copied: copied[lane.index]!,
        deadLetters: await readDeadLetters(admin, lane.pattern, group),
        rateLimit: lane.isLimited ? rateLimit : undefined,
      };
      if (lane.forwardsTo) sources.set(lane.pattern, history);
      const { confirmed, runs, deadLetters } = history;
      queues.push({
        name: `${lane.pattern}, group ${group}`,
        ...{ confirmed: confirmed.size, runs: runs.length, deadLetters: deadLetters.size },
        ...check(history),
      });
    }
  }
  return {
    queues,
    forgotten: forgotten.reduce((sum, ids) => sum + ids.size, 0),
    emits: {
      confirmed: total(emits, 'confirmed'),
      refused: total(emits, 'refused'),
      unconfirmed: total(emits, 'unconfirmed'),
    },
  };
}
