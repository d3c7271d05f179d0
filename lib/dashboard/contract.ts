// What the page and the server say to each other. It imports nothing, so that both can use it.

export interface QueueName {
  pattern: string;
  /** `null` for a pattern that no service has consumed yet. */
  group: string | null;
}

export interface Counts {
  waiting: number;
  running: number;
  retrying: number;
  delayed: number;
  dead: number;
}

export interface Queue extends QueueName, Counts {
  oldestAgeMs: number | null;
  consumers: number;
  paused: boolean;
  stalled: boolean;
  blocksRetention: boolean;
  /** Another program's consumer group. */
  foreign: boolean;
  /** Messages finished so far. Only its growth means anything. */
  completed: number;
}

export interface Snapshot {
  readOnly: boolean;
  /** The server's clock, in milliseconds. */
  at: number;
  queues: Queue[];
}

export interface Letter {
  id: string;
  /** Ready to show. */
  payload: string;
  /** How many characters were cut from the end of `payload`. */
  omitted: number;
  key?: string | undefined;
  headers: Record<string, string>;
  attempts: number;
  failedAt: number;
  error: { name: string; message: string; stack?: string | undefined };
  /** A line for the error with its code, then one for each cause. */
  errorLines: string[];
}

export interface LetterPage {
  items: Letter[];
  /** `null` on the last page. */
  cursor: string | null;
}

/** Which dead letters to act on. */
export type Choice = { ids: string[] } | { error: string } | { all: true };

export type Action = 'pause' | 'resume' | 'replay' | 'discard';
