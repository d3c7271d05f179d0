// What the checker is given.
import type { LANES } from './plan.mjs';

export type Lane = (typeof LANES)[number];

/** One call of a handler. If its process died first, it has no outcome and ends with the process. */
export interface Run {
  id: number;
  process: number;
  attempt: number;
  start: number;
  /** For a later item of a batch, when the handler got that batch. */
  calledAt?: number | undefined;
  end: number;
  outcome?: 'success' | 'failure';
}

/** What a fault can explain. */
export interface Effects {
  /** A message that runs twice, or beside another of its key. */
  mayRepeat?: boolean | undefined;
  /** A write that Redis no longer has. */
  forgets?: boolean | undefined;
  /** A message that half a script has left in two places. */
  tears?: boolean | undefined;
  /** An ACK that is still unwritten when another fault comes. */
  delaysAcks?: boolean | undefined;
  /** A forward that fails. */
  refusesWrites?: boolean | undefined;
  /** A delay or a rate limit's window that ends early, since it is now on another clock. */
  movesTime?: boolean | undefined;
}

export interface Fault extends Effects {
  name: string;
  /** The process that it hit; unset for Redis. */
  process?: number | undefined;
  /** For Redis, the patterns whose shard or slot it hit. */
  lanes?: string[];
  start: number;
  end: number;
}

/** What one group did with one lane. */
export interface History {
  lane: Lane;
  seed: number;
  /** Ids whose emit was confirmed, or whose source has forwarded them and was acknowledged. */
  confirmed: Set<number>;
  /** Ids that, by their emit's error, were not stored. */
  refused: Set<number>;
  /** Ids that, by Redis's own logs, it wrote and then lost. */
  forgotten: Set<number>;
  /** See `Losses`. */
  torn: Set<number>;
  copied: Set<number>;
  emittedAt: Map<number, number>;
  /** The error message of each dead letter. */
  deadLetters: Map<number, string>;
  runs: Run[];
  faults: Fault[];
  /** The seconds in which the group started a handler, on any lane. */
  workingSeconds: number[];
  /** The runs that forwarded this lane's messages. */
  sourceRuns?: Run[] | undefined;
  rateLimit?: { max: number; perMs: number } | undefined;
}

export type Violate = (rule: string, id: number, ...evidence: Run[]) => void;

export function groupBy<Key>(runs: Run[], keyOfRun: (run: Run) => Key): Map<Key, Run[]> {
  const groups = new Map<Key, Run[]>();
  for (const run of runs) {
    const key = keyOfRun(run);
    if (!groups.get(key)?.push(run)) groups.set(key, [run]);
  }
  return groups;
}

export const pairsOf = (runs: Run[]) =>
  runs.slice(1).map((next, index) => [runs[index]!, next] as const);
