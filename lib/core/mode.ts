import { quote, RedisMqError } from './errors.js';
import type { IncomingReply, Outgoing } from './message.js';
import type { Feature, ProducerSettings, QueueSettings, RedisMqMode } from './options.js';
import type { Notice, Queue } from './queue.js';

/** How many batches a producer may have unconfirmed on one pattern. */
export const BATCH_WINDOW = 8;

export interface Batch {
  readonly messages: readonly Outgoing[];
  readonly sequence: number;
  /** The unconfirmed batch before this one. An outlet must not store this one without it. */
  after: number | undefined;
}

/** One pattern, as one producer sees it. */
export interface Outlet {
  /** Whether `store` would put the batch on the wire at once. */
  readonly isReady: boolean;
  /** Waits for one attempt to connect. */
  connect(): Promise<void>;
  /** Throws if the mode cannot carry this message. */
  check(message: Outgoing): void;
  /**
   * Gives each message's id or its own error. After `UNAVAILABLE` the same batch is stored again,
   * which must not duplicate it.
   */
  store(batch: Batch): Promise<(string | RedisMqError)[]>;
  /** Takes back a stored request that nobody waits for any more, as far as that is possible. */
  withdraw(requestId: string, messageId: string): Promise<void>;
  /** Removes a delayed message. */
  cancel(id: string): Promise<boolean>;
  /** Shortens the time for which these ids suppress a repeat. */
  forget(ids: readonly string[], inMs: number): Promise<void>;
  close(): void;
}

/** A way to store messages. It decides nothing about them. */
export interface Mode {
  readonly name: RedisMqMode;
  readonly lacks: readonly Feature[];
  /** Whether a message that fails stays in Redis. */
  readonly isDurable: boolean;
  openQueue(settings: QueueSettings, onNotice: (notice: Notice) => void): Promise<Queue>;
  openOutlet(
    pattern: string,
    settings: ProducerSettings,
    onReply: (reply: IncomingReply) => void,
  ): Outlet;
}

/** One process's connection to Redis, as the engine sees it. */
export interface Broker {
  /** Rejects if Redis cannot be reached or must not be used. */
  connect(): Promise<void>;
  /** Where Redis is, with no secret in it. */
  readonly address: string;
  /** Logs a line if Redis would lose its messages at a restart. */
  reportPersistence(): Promise<void>;
  /** The mode that everyone who uses the pattern has agreed on. */
  modeOf(pattern: string, role: 'producer' | 'consumer'): Promise<Mode>;
  /** Whether `absent` can tell if this consumer lives. If not, only its lease applies. */
  canWatch(consumer: string): boolean;
  /** Which of these consumers have no connection. Rejects if that cannot be seen just now. */
  absent(consumers: readonly string[]): Promise<string[]>;
  /** Redis's clock, which all deadlines use. */
  now(): number;
  /** Whether a connection has failed and is not yet back. */
  readonly isDown: boolean;
  /** The ioredis client behind it. */
  unwrap(): unknown;
  close(): Promise<void>;
}

export function refuseMissing(mode: Mode, pattern: string, features: readonly Feature[]): void {
  const missing = features.find((feature) => mode.lacks.includes(feature));
  if (missing === undefined) return;
  const able = missing === 'a glob pattern' ? 'pubsub' : 'streams';
  throw new RedisMqError(
    'UNSUPPORTED',
    `Mode "${mode.name}" does not support ${missing} (pattern ${quote(pattern)}). ` +
      `Remove it, or use mode "${able}".`,
  );
}
