import type { ErrorDetails } from './errors.js';
import type { Numeric, RedisMqCommonOptions } from './options.js';

/** The admin follows each pattern's own mode, whatever `mode` and `fallback` say. */
export interface RedisMqAdminOptions extends RedisMqCommonOptions {
  /**
   * The deadline of each step in Redis, outages included. A long replay is many steps.
   * @defaultValue 10 000
   */
  timeoutMs?: Numeric | undefined;
}

/** A pattern as a decorator or `emit` takes it, or as `stats()` gives it. */
export type RedisMqPattern = string | number | object;

/** One group's view of one pattern. */
export interface RedisMqQueueRef {
  pattern: RedisMqPattern;
  group: string;
}

/** Limits `stats()` to a pattern, a group or both. */
export interface RedisMqStatsQuery {
  pattern?: RedisMqPattern | undefined;
  group?: string | undefined;
}

/** One row of `stats()`. */
export interface RedisMqQueueStats {
  pattern: string;
  /** `null` for a pattern that no group consumes. */
  group: string | null;
  mode: 'streams' | 'list';
  /** Not yet taken by a consumer, including those behind a retry of their ordered key. */
  waiting: number;
  /** Held by a consumer: in a handler, or fetched and about to be. */
  running: number;
  /** Waiting for their next attempt. */
  retrying: number;
  /** Delayed and not yet released. The same for all groups of a pattern. */
  delayed: number;
  dead: number;
  /**
   * The age of the oldest waiting, running or retrying message, and 0 if there is none.
   * `null` where the next element of a list is another program's, which carries no time.
   */
  oldestAgeMs: number | null;
  /** Live consumer processes. */
  consumers: number;
  paused: boolean;
  /** In some consumer every slot is taken, and none has been freed for `stalledAfterMs`. */
  stalled: boolean;
  /** The group has no live consumer, and the stream cannot be trimmed past what it is owed. */
  blocksRetention: boolean;
  /** Another program's consumer group on the stream. */
  foreign: boolean;
  /** Messages finished since the group was created. Two samples give the throughput. */
  completed: number;
  /** Dead letters made since the group was created, including those replayed or discarded. */
  deadLettered: number;
  /** Messages skipped since the group was created, because their TTL or deadline had passed. */
  expired: number;
  /** Messages that were not stored, since their id was a repeat. The same for all groups of a pattern. */
  duplicates: number;
}

/** A stored message, decoded. */
export interface RedisMqStoredMessage {
  id: string;
  /** What a handler gets. If the message cannot be decoded, the same as `raw`. */
  data: unknown;
  headers: Record<string, string>;
  key?: string;
  /** Only if it cannot be decoded: a list's element, or a stream entry's names and values. */
  raw?: Buffer[];
}

/** A message that its group has given up on, and why. */
export interface RedisMqDeadLetter extends RedisMqStoredMessage {
  attempts: number;
  /** Milliseconds since the epoch, on Redis's clock. */
  failedAt: number;
  error: ErrorDetails;
}

/** The argument of `deadLetters()`. */
export interface RedisMqDeadLetterQuery extends RedisMqQueueRef {
  /** From the page before. */
  cursor?: string | null | undefined;
  /**
   * A page also ends once it holds 4 MiB.
   * @defaultValue 100
   */
  limit?: Numeric | undefined;
  /** Text that the "name: message" or the code of the error, or of a cause or member, must contain.
   * The case of A to Z is ignored. */
  error?: string | undefined;
  /** @defaultValue `'oldest'` */
  order?: 'oldest' | 'newest' | undefined;
}

/** The result of `deadLetters()`. */
export interface RedisMqDeadLetterPage {
  items: RedisMqDeadLetter[];
  /** `null` on the last page. */
  cursor: string | null;
}

/** How far a replay or discard has come. */
export interface RedisMqProgress {
  /** Dead letters replayed or discarded so far. */
  done: number;
  /** Dead letters looked at so far, out of `total`. */
  seen: number;
  total: number;
}

/** The argument of `replay()`. */
export interface RedisMqReplayRequest extends RedisMqQueueRef {
  /** Without it, all that are dead when the call starts. */
  ids?: readonly string[] | undefined;
  /** Only those whose error matches, as in `deadLetters`. */
  error?: string | undefined;
  onProgress?: ((progress: RedisMqProgress) => void) | undefined;
}

/** Needs `ids`, `error` or `all`, so that a missing value never deletes everything. */
export interface RedisMqDiscardRequest extends RedisMqReplayRequest {
  all?: boolean | undefined;
}

/** The argument of `seek()`. */
export interface RedisMqSeekRequest extends RedisMqQueueRef {
  /** A Date, epoch milliseconds, an ISO 8601 time, a stream id, `'oldest'` or `'newest'`. */
  to: Date | number | string;
}

/** The argument of `removeGroup()`. */
export interface RedisMqRemoveGroupRequest extends RedisMqQueueRef {
  /** Remove it although it has unfinished messages or dead letters. */
  force?: boolean | undefined;
}

/** The argument of `drained()`. */
export interface RedisMqDrainedRequest extends RedisMqQueueRef {
  /** @defaultValue 30 000 */
  timeoutMs?: Numeric | undefined;
  /**
   * Also wait for delayed messages that are not yet due.
   * @defaultValue `false`
   */
  includeDelayed?: boolean | undefined;
}

/** The argument of `tail()`. */
export interface RedisMqTailRequest {
  pattern: RedisMqPattern;
  /**
   * How many stored messages to begin with.
   * @defaultValue 0
   */
  last?: Numeric | undefined;
  /**
   * Go on with new messages. A list cannot be followed.
   * @defaultValue `true`
   */
  follow?: boolean | undefined;
  /** Ends the iteration. */
  signal?: AbortSignal | undefined;
}

/** One result of `doctor()`. */
export interface RedisMqFinding {
  check: 'version' | 'persistence' | 'eviction' | 'memory' | 'acl' | 'queues';
  level: 'ok' | 'warning' | 'problem';
  /** The Redis node, or the pattern and group. */
  subject: string;
  message: string;
  /** What to do, unless the level is `'ok'`. */
  fix?: string;
}
