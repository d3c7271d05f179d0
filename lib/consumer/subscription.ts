import type { Reporting } from '../core/events.js';
import type { Broker } from '../core/mode.js';
import type { Origin } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import type { AckPulse } from './ack-pulse.js';
import type { Cohorts } from './cohorts.js';
import type { Executor } from './executor.js';
import type { PeerWatch } from './peer-watch.js';

/** One pattern in one server: where its messages come from, and the executor that runs them. */
export interface Subscription {
  readonly settings: QueueSettings;
  readonly executor: Executor;
  /** Why the last call failed, until one succeeds. */
  readonly failure: Error | undefined;
  readonly hasUnwrittenVerdicts: boolean;
  /** Starts no handler yet. Rejects if the pattern cannot be consumed. */
  open(): Promise<Origin>;
  start(): void;
  /** `absent` are peers whose subscription has been gone for a while. */
  upkeepSoon?(absent?: readonly string[]): void;
  /** Takes no more messages, and resolves when those that it keeps have finished. */
  drain(): Promise<void>;
  /** Gives up on what has not finished, and tells Redis. It lasts as long as Redis stays away. */
  leave(): Promise<void>;
  close(): void;
}

/** What the subscriptions of one server share. */
export interface Surroundings {
  broker: Broker;
  reporting: Reporting;
  executors: Executor[];
  /** Those that hold messages or have a backlog. */
  busy: Set<Subscription>;
  peers: PeerWatch;
  acks: AckPulse;
  cohorts: Cohorts;
  onShortOfMemory(): void;
}
