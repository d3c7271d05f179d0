import Denque from 'denque';
import { hasCode } from '../core/errors.js';
import type { Mode, Publisher } from '../core/mode.js';
import { refuseUnmet } from '../core/needs.js';
import { Alarm, Backoff } from '../core/timing.js';
import { lateErrors, tell } from './buffered.js';
import type { BufferOwner, Buffered } from './buffered.js';
import type { Sender } from './packing.js';
import type { SendBuffer } from './send-buffer.js';

export interface Opened {
  mode: Mode;
  publisher: Publisher;
  buffer: SendBuffer;
}

/** One pattern's messages that have not been sent. They wait here while its mode is found out. */
export class Outbox implements Sender {
  opened: Opened | undefined;
  /** The latest deadline, up to which replies may still come through the publisher. */
  neededUntil = 0;
  isInLine = false;
  private readonly queued = new Denque<Buffered>();
  private opening: Promise<Opened> | undefined;
  private openingFailure: Error | undefined;
  private isConnecting = false;
  private readonly backoff = new Backoff();
  private readonly rest = new Alarm(() => void this.connect());
  private readonly expiry = new Alarm(() => this.expire(performance.now()));

  constructor(
    private readonly owner: BufferOwner,
    private readonly openPattern: () => Promise<Opened>,
  ) {}

  get isEmpty(): boolean {
    return this.queued.isEmpty();
  }

  get publisher(): Publisher {
    return (this.opened as Opened).publisher;
  }

  /** Why Redis cannot take messages just now. */
  get obstacle(): Error | undefined {
    return this.opened ? this.opened.buffer.obstacle : this.openingFailure;
  }

  /** Deadlines must not decrease from one entry to the next. */
  add(entry: Buffered): void {
    this.queued.push(entry);
    this.neededUntil = entry.deadline;
    if (!this.expiry.isSet) this.expiry.within(entry.deadline - performance.now());
    if (this.opened) this.opened.buffer.offer(this, entry.message);
    else if (!this.isConnecting && !this.rest.isSet) void this.connect();
  }

  peek(): Buffered | undefined {
    return this.queued.peekFront();
  }

  take(): Buffered | undefined {
    const { mode, publisher } = this.opened as Opened;
    const entry = this.queued.shift() as Buffered;
    try {
      if (entry.needs) refuseUnmet(mode, entry.pattern, entry.needs);
      publisher.check(entry.message);
    } catch (error) {
      tell(entry, error as Error);
    }
    if (entry.listener) return entry;
    this.owner.release(entry);
    return undefined;
  }

  /** Its messages that Redis has not confirmed, sent or not, oldest first. */
  unconfirmed(): Buffered[] {
    const sent = this.opened?.buffer.sentThrough(this.publisher) ?? [];
    return sent.concat(this.queued.toArray());
  }

  open(): Promise<Opened> {
    return (this.opening ??= this.openPattern().then(
      (opened) => {
        this.opened = opened;
        if (!this.isEmpty) opened.buffer.offer(this);
        return opened;
      },
      (error: unknown) => {
        this.opening = undefined;
        throw error;
      },
    ));
  }

  failAll(error: Error): void {
    this.drop(Infinity, () => error);
  }

  /** Fails whatever is left. */
  close(): void {
    this.expire(Infinity);
    this.rest.clear();
    this.expiry.clear();
    this.opened?.publisher.close();
  }

  private async connect(): Promise<void> {
    if (this.queued.isEmpty()) return;
    this.isConnecting = true;
    try {
      await this.open();
    } catch (error) {
      if (hasCode(error, 'UNAVAILABLE')) this.openingFailure = error;
      else this.failAll(error as Error);
      if (!this.isEmpty) this.rest.within(this.backoff.next());
    }
    this.isConnecting = false;
  }

  private drop(dueBy: number, errorOf: (entry: Buffered) => Error): void {
    // Counted first: a listener may add a new entry, which has to get its own chance.
    for (let left = this.queued.length; left > 0; left--) {
      const entry = this.queued.peekFront();
      if (entry === undefined || entry.deadline > dueBy) return;
      this.queued.shift();
      tell(entry, errorOf(entry));
      this.owner.release(entry);
    }
  }

  private expire(now: number): void {
    this.drop(now, lateErrors(this.owner.causeOfDelay(this.obstacle)));
    const next = this.peek();
    if (next) this.expiry.within(next.deadline - performance.now());
  }
}
