// Options as the code uses them: checked, and with their defaults. setup/ makes them.
import type { PublishExtension } from './extensions.js';
import type { RedisMqCommonOptions, RedisMqConnection, RedisMqMode } from './options.js';

export interface CommonSettings {
  connection: RedisMqConnection;
  credentials: RedisMqCommonOptions['credentials'];
  /** `mode`, then its fallbacks. */
  modes: readonly [RedisMqMode, ...RedisMqMode[]];
  prefix: string;
  maxMessageBytes: number;
  allowEviction: boolean;
  startTimeoutMs: number;
}

export interface ProducerSettings {
  timeoutMs: number;
  maxBufferBytes: number;
  confirm: { replicas: number; fsync: boolean } | undefined;
  extensions: readonly PublishExtension[];
}

/** What follows from a pattern's decorators. */
export interface QueueFacts {
  pattern: string;
  isGlob: boolean;
  /** Without a request handler, a request is an event like any other. */
  answersRequests: boolean;
  /** Whether several handlers get each event. */
  hasSiblings: boolean;
}

/** How one pattern is consumed. */
export interface QueueSettings extends QueueFacts {
  group: string;
  leaseMs: number;
  maxMessageBytes: number;
  concurrency: number;
  timeoutMs: number | undefined;
  stalledAfterMs: number;
  startFrom: 'oldest' | 'newest';
  retention: { maxAgeMs: number; maxLength: number; isRequested: boolean };
  /** If set, a handler gets an array of up to this many payloads. */
  itemsPerCall: number | undefined;
  /** How long a message may be held on purpose before it starts. */
  gatherMs: number;
  /** Whether to fetch more than can start at once. */
  prefetches: boolean;
  /** How many messages to hold at most, unless more than that may run at once. */
  maxPending: number;
  /** Whether a message may keep another from starting, so that its handler must be seen to end. */
  isExclusive: boolean;
  /** A message in a lane is blamed for the deaths of its holders until it has this many. */
  maxCountedCrashes: number;
}
