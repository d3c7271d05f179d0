import type { Fetched, FetchLimits, Queue } from '../core/queue.js';
import { Alarm } from '../core/timing.js';
import { WaitLimit } from './wait-limit.js';

/** Knows whether a queue may have messages for this consumer, and waits for them when it has none. */
export class Fetcher {
  hasMore = true;
  isWaiting = false;
  /** Why there is no point in waiting for new messages. */
  private block: 'paused' | 'limited' | undefined;
  private readonly waitLimit: WaitLimit;
  private readonly alarm = new Alarm(() => this.lookAgain(0));
  private isClosed = false;

  constructor(
    concurrency: number,
    private readonly onChange: () => void,
  ) {
    this.waitLimit = new WaitLimit(concurrency);
  }

  get isBlocked(): boolean {
    return this.block !== undefined;
  }

  get isPaused(): boolean {
    return this.block === 'paused';
  }

  /** Something is due now, or after a time. */
  lookAgain(inMs: number | undefined): void {
    if (inMs === undefined || this.isClosed) return;
    if (inMs > 0) {
      this.alarm.within(inMs);
      return;
    }
    this.hasMore = true;
    this.onChange();
  }

  pause(): void {
    this.block = 'paused';
    this.lookAgain(0);
  }

  /** Whatever makes it look again from here on may have been missed by this fetch. */
  beginFetch(): void {
    this.hasMore = false;
  }

  endFetch(fetched: Fetched, askedAt: number): void {
    const { state } = fetched;
    this.block = state === 'paused' || state === 'limited' ? state : undefined;
    this.note(fetched, askedAt);
  }

  /** Calls back with the state already up to date, so that the next call can leave at once. */
  async wait(
    queue: Queue,
    limits: FetchLimits,
    onFetched: (fetched: Fetched) => void,
  ): Promise<void> {
    const askedAt = performance.now();
    let fetched;
    this.isWaiting = true;
    try {
      fetched = await queue.wait(this.waitLimit.messagesFor(limits));
    } finally {
      this.isWaiting = false;
    }
    this.note(fetched, askedAt);
    onFetched(fetched);
  }

  close(): void {
    this.isClosed = true;
    this.alarm.clear();
  }

  private note(fetched: Fetched, askedAt: number): void {
    this.waitLimit.note(fetched, askedAt);
    if (fetched.state === 'more') this.hasMore = true;
  }
}
