import type { Outgoing } from '../core/message.js';
import type { Feature } from '../core/options.js';
import { ignore } from '../core/timing.js';
import type { Job } from './job.js';
import type { Producer } from './producer.js';

/** A forward's id suppresses a repeat for as long as its source message may be redelivered... */
const UNTIL_ACK_MS = 7 * 24 * 3_600_000;
/** ...and after the ACK only long enough to cover a consumer that has yet to learn it lost its lease. */
const AFTER_ACK_MS = 60_000;
const MAX_FORGOTTEN = 1000;

export interface Forward {
  pattern: string;
  message: Outgoing;
  features: readonly Feature[] | undefined;
  /** The same on every delivery of the source message, and different for each of its forwards. */
  origin: string;
  onResult: ((result: { id?: string; error?: unknown }) => void) | undefined;
}

/** Sends what handlers forward, once however often their message is delivered. */
export class Forwarder {
  private readonly acknowledged = new Map<string, string[]>();

  constructor(private readonly producer: Producer) {}

  /** Resolves when Redis has them all, and the source message may be acknowledged. */
  send(forwards: readonly Forward[], source: Job): Promise<void> {
    return new Promise((resolve, reject) => {
      let left = forwards.length;
      for (const { pattern, message, features, origin, onResult } of forwards) {
        // An id of the user's own is deduplicated like any other.
        if (message.id === undefined) {
          message.id = origin;
          message.dedupeMs = UNTIL_ACK_MS;
        }
        const stored = (id: string): void => {
          onResult?.({ id });
          if (--left > 0) return;
          source.onSettled = () => this.forgetSoon(forwards);
          resolve();
        };
        const failed = (error: Error): void => {
          onResult?.({ error });
          reject(error);
        };
        try {
          this.producer.add(pattern, message, features, { stored, failed });
        } catch (error) {
          failed(error as Error);
        }
      }
    });
  }

  private forgetSoon(forwards: readonly Forward[]): void {
    if (this.acknowledged.size === 0) process.nextTick(() => this.forget());
    for (const { pattern, message, origin } of forwards) {
      const ids = this.acknowledged.get(pattern) ?? [];
      if (message.id === origin) ids.push(origin);
      this.acknowledged.set(pattern, ids);
    }
  }

  private forget(): void {
    for (const [pattern, ids] of this.acknowledged) {
      while (ids.length > 0) {
        const some = ids.splice(0, MAX_FORGOTTEN);
        // If this fails, the ids merely stay for their full time.
        this.producer.use(pattern, (outlet) => outlet.forget(some, AFTER_ACK_MS)).catch(ignore);
      }
    }
    this.acknowledged.clear();
  }
}
