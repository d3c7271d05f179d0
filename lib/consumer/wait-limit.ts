import type { FetchLimits, Fetched } from '../core/queue.js';

const FEW = 32;
const MANY = 256;
const CAUGHT_UP_MS = 20;

/**
 * A blocking read cannot be limited in bytes, so it takes few messages and leaves the rest to a fetch.
 * It takes more from a queue that was empty a moment ago, where only so many bytes can have arrived.
 */
export class WaitLimit {
  private recentBytesEach = 1;
  private emptyAt = -Infinity;

  constructor(private readonly concurrency: number) {}

  /** The time of asking counts, since the answer may have waited for a busy event loop. */
  note(fetched: Fetched, askedAt: number): void {
    if (fetched.state === 'empty') this.emptyAt = askedAt;
    if (fetched.count > 0) this.recentBytesEach = fetched.bytes / fetched.count + 1;
  }

  messagesFor(limits: FetchLimits): number {
    const isCaughtUp = performance.now() - this.emptyAt < CAUGHT_UP_MS;
    const limit = isCaughtUp ? MANY : Math.min(this.concurrency, FEW);
    return Math.min(limits.messages, limit, Math.ceil(limits.bytes / this.recentBytesEach));
  }
}
