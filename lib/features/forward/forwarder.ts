import type { Outgoing } from '../../core/message.js';
import type { Need } from '../../core/needs.js';
import { ignore, retryWhileUnavailable } from '../../core/timing.js';
import type { Jobs } from '../../consumer/job.js';
import type { Producer } from '../../producer/producer.js';
import { shortenWindows, suppressRepeats } from '../dedupe/index.js';

/** A forward's id suppresses a repeat for as long as its source message may be redelivered... */
const UNTIL_ACK_MS = 7 * 24 * 3_600_000;
/** ...and after the ACK only long enough to cover a consumer that has yet to learn it lost its lease. */
const AFTER_ACK_MS = 60_000;

export interface Forward {
  pattern: string;
  message: Outgoing;
  needs: readonly Need[] | undefined;
  /** The same on every delivery of the source message, and different for each of its forwards. */
  origin: string;
  onResult: ((result: { id?: string; error?: unknown }) => void) | undefined;
}

/** Sends what one pattern's handlers forward, once however often their message is delivered. */
export class Forwarder {
  private readonly acknowledged = new Map<string, string[]>();
  private epoch: { askedAt: number; value: Promise<string> } | undefined;

  constructor(
    private readonly producer: Producer,
    private readonly readEpoch: () => Promise<string>,
  ) {}

  /** Resolves when Redis has them all, and the source messages may be acknowledged. */
  async send(forwards: readonly Forward[], sources: Jobs): Promise<void> {
    const epoch = await this.epochOf(sources).catch((error: unknown) => {
      for (const { onResult } of forwards) onResult?.({ error });
      throw error;
    });
    // An id of the user's own is deduplicated like any other.
    const unnamed = forwards.filter(({ message }) => message.id === undefined);
    for (const { message, origin } of unnamed) {
      message.id = epoch === '' ? origin : `${origin}@${epoch}`;
      suppressRepeats(message, UNTIL_ACK_MS);
    }
    await this.store(forwards);
    sources[0].afterSettling(() => this.forgetSoon(unnamed));
  }

  /** A message that runs again after a seek is no redelivery, and only a later look can tell that. */
  private epochOf(sources: Jobs): Promise<string> {
    const known = this.epoch;
    if (known && sources.every((job) => job.receivedAt < known.askedAt)) return known.value;
    const askedAt = performance.now();
    const isInTime = (): boolean => performance.now() - askedAt < this.producer.settings.timeoutMs;
    const value = retryWhileUnavailable(this.readEpoch, isInTime);
    this.epoch = { askedAt, value };
    value.catch(() => (this.epoch = undefined));
    return value;
  }

  private store(forwards: readonly Forward[]): Promise<void> {
    return new Promise((resolve, reject) => {
      let left = forwards.length;
      for (const { pattern, message, needs, onResult } of forwards) {
        const stored = (id: string): void => {
          onResult?.({ id });
          if (--left === 0) resolve();
        };
        const failed = (error: Error): void => {
          onResult?.({ error });
          reject(error);
        };
        try {
          this.producer.add(pattern, message, needs, { stored, failed });
        } catch (error) {
          failed(error as Error);
        }
      }
    });
  }

  private forgetSoon(forwards: readonly Forward[]): void {
    if (this.acknowledged.size === 0) process.nextTick(() => this.forget());
    for (const { pattern, message } of forwards) {
      const ids = this.acknowledged.get(pattern) ?? [];
      ids.push(message.id as string);
      this.acknowledged.set(pattern, ids);
    }
  }

  private forget(): void {
    for (const [pattern, ids] of this.acknowledged) {
      // If this fails, the ids merely stay for their full time.
      shortenWindows(this.producer, pattern, ids, AFTER_ACK_MS).catch(ignore);
    }
    this.acknowledged.clear();
  }
}
