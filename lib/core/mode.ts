import type { RedisMqError } from './errors.js';
import type { QueueExtension } from './extensions.js';
import type { IncomingReply, Outgoing } from './message.js';
import type { Capability } from './needs.js';
import type { RedisMqMode } from './options.js';
import type { Feed, FeedListener, Notice, Queue } from './queue.js';
import type { ProducerSettings, QueueSettings } from './settings.js';

/** How many batches a producer may have unconfirmed on one carrier. */
export const BATCH_WINDOW = 8;

/** How many values one command may carry. Hosts limit a command's arguments, some to 3,999. */
export const MAX_ARGUMENTS = 1000;

/** Messages of one pattern, in order. */
export interface Part {
  readonly publisher: Publisher;
  readonly messages: readonly Outgoing[];
}

export interface Batch {
  /** At most one for each pattern. */
  readonly parts: readonly Part[];
  readonly sequence: number;
  /** The unconfirmed batch before this one. A carrier must not store this one without it. */
  after: number | undefined;
}

/** Takes a producer's batches to Redis, for one pattern or for many. */
export interface Carrier {
  /** Whether `store` would put the batch on the wire at once. */
  readonly isReady: boolean;
  /** Waits for one attempt to connect. */
  connect(): Promise<void>;
  /**
   * Gives each message's id or its own error, part after part. After `UNAVAILABLE` the same batch is
   * stored again, which must not duplicate it.
   */
  store(batch: Batch): Promise<(string | RedisMqError)[]>;
}

/** One pattern, as one producer sees it. */
export interface Publisher {
  readonly carrier: Carrier;
  /** Throws if the mode cannot carry this message. */
  check(message: Outgoing): void;
  /** With storage: takes back a request that nobody waits for any more, as far as that is possible. */
  withdraw?(requestId: string, messageId: string): Promise<void>;
  /** With storage: runs a feature's script on the pattern. */
  runScript?(path: string, args: readonly string[]): Promise<unknown>;
  close(): void;
}

interface AnyMode {
  readonly name: RedisMqMode;
  readonly offers: readonly Capability[];
  openPublisher(
    pattern: string,
    settings: ProducerSettings,
    onReply: (reply: IncomingReply) => void,
  ): Publisher;
}

/** Consumers fetch its messages, and settle each. */
export interface QueueMode extends AnyMode {
  openQueue(
    settings: QueueSettings,
    extensions: readonly QueueExtension[],
    onNotice: (notice: Notice) => void,
  ): Promise<Queue>;
}

/** Redis pushes its messages, and forgets them. */
export interface FeedMode extends AnyMode {
  openFeed(settings: QueueSettings, listener: FeedListener): Promise<Feed>;
}

/** A way to carry messages. It decides nothing about them. */
export type Mode = QueueMode | FeedMode;

/** One process's connection to Redis, as consumers and producers see it. */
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
  /** Redis's clock, where a stored `pattern` is. Give a `deadline` to get the time to compare it with. */
  now(pattern: string | undefined, deadline?: number): number;
  /** Whether a connection has failed and is not yet back. */
  readonly isDown: boolean;
  /** Why one of its connections cannot be used just now, if that is known. */
  readonly obstacle: RedisMqError | undefined;
  /** The ioredis client behind it. */
  unwrap(): unknown;
  close(): Promise<void>;
}
