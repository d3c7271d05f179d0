import { messageOf } from './errors.js';
import type { ErrorDetails } from './errors.js';
import type { Log } from './log.js';

/** The values of `status`. */
export type RedisMqStatus = 'connected' | 'reconnecting' | 'disconnected';

/** The pattern and group that an event concerns. */
export interface RedisMqQueueEvent {
  pattern: string;
  group: string;
}

/** A message whose handler failed. */
export interface RedisMqFailureEvent extends RedisMqQueueEvent {
  id: string;
  /** The attempt that failed, from 1. */
  attempt: number;
  error: ErrorDetails;
}

/** The events of `RedisMqClient.on`. */
export type RedisMqClientEvents = {
  /** The first connection is ready. */
  connect: () => void;
  /** The connection was lost. It is restored without help. */
  disconnect: (error: Error) => void;
  /** The connection is back. */
  reconnect: () => void;
  /** A connection or command failed. It is logged too, so no listener is required. */
  error: (error: Error) => void;
  /** A message was confirmed but not stored, since its id is a repeat. */
  duplicate: (event: { pattern: string; id: string }) => void;
};

/** The events of `RedisMqServer.on`. */
export type RedisMqServerEvents = RedisMqClientEvents & {
  /** A message failed and is scheduled to run again. */
  retry: (event: RedisMqFailureEvent & { delayMs: number }) => void;
  /** A message was moved to the dead letters. */
  deadLetter: (event: RedisMqFailureEvent) => void;
  /** Messages of a dead or silent consumer were recovered. */
  reclaim: (event: RedisMqQueueEvent & { count: number }) => void;
  /** Messages that this process held were taken from it. */
  leaseLost: (event: RedisMqQueueEvent & { count: number }) => void;
  /** A message was skipped because its TTL or its caller's deadline had passed. */
  expired: (event: RedisMqQueueEvent & { id: string }) => void;
  /** Pub/Sub messages were dropped because the handlers could not keep up. */
  dropped: (event: RedisMqQueueEvent & { count: number }) => void;
};

type EventName = keyof RedisMqServerEvents;
type Listener = (...args: never[]) => unknown;

/** Unlike Node's emitter, a listener that throws, or the lack of one, never reaches the caller. */
export class Events {
  private readonly listeners = new Map<EventName, Listener[]>();

  constructor(private readonly log: Log) {}

  on(name: EventName, listener: Listener): void {
    this.listeners.set(name, [...(this.listeners.get(name) ?? []), listener]);
  }

  isHeard(name: EventName): boolean {
    return this.listeners.has(name);
  }

  emit<Name extends EventName>(name: Name, ...args: Parameters<RedisMqServerEvents[Name]>): void {
    for (const listener of this.listeners.get(name) ?? []) {
      new Promise((resolve) => {
        resolve(listener(...(args as unknown as never[])));
      }).catch((error: unknown) => {
        this.log.once('error', `A listener of the "${name}" event failed: ${messageOf(error)}`);
      });
    }
  }
}

/** The two ways in which the transport tells its user what happens. */
export interface Reporting {
  readonly log: Log;
  readonly events: Events;
}
