import Denque from 'denque';
import { hasCode, isRefusal, quote, RedisMqError } from '../core/errors.js';
import type { Outgoing } from '../core/message.js';
import { BATCH_WINDOW, MAX_ARGUMENTS } from '../core/mode.js';
import { refuseUnmet } from '../core/needs.js';
import type { Batch, Mode, Publisher } from '../core/mode.js';
import type { Need } from '../core/needs.js';
import { Alarm, Backoff } from '../core/timing.js';

/** What one script can store without holding Redis for more than a few milliseconds. */
const MAX_BATCH = 400;
/** Below the size from which V8 gives a string pages of its own. */
const MAX_BATCH_BYTES = 100 * 1024;
/** This many leave before the end of the tick, so that Redis stores them while more are made. */
const EARLY_EVENTS = 128;
/** A request passes through more stages, and smaller batches keep all of them busy. */
const EARLY_REQUESTS = 64;

/** Learns, once, what became of a message. */
export interface ResultListener {
  stored(id: string): void;
  failed(error: Error): void;
}

export interface Buffered {
  readonly message: Outgoing;
  readonly needs: readonly Need[] | undefined;
  readonly deadline: number;
  /** Unset once it has been told. An entry that loses its listener before it is sent is never sent. */
  listener: ResultListener | undefined;
  isSent: boolean;
}

interface UnconfirmedBatch extends Batch {
  readonly entries: readonly Buffered[];
  isOnWire: boolean;
}

export interface Opened {
  mode: Mode;
  publisher: Publisher;
}

export interface BufferOwner {
  open(pattern: string): Promise<Opened>;
  /** Why a connection cannot be used just now. */
  obstacle(): RedisMqError | undefined;
  /** The entry no longer takes up memory. */
  release(entry: Buffered): void;
}

/** One pattern's unconfirmed messages: batched, kept in order, and resent until their deadline. */
export class SendBuffer {
  opened: Opened | undefined;
  /** Why Redis cannot take messages just now. */
  obstacle: Error | undefined;
  /** The latest deadline, up to which replies may still come through the publisher. */
  neededUntil = 0;
  private readonly queued = new Denque<Buffered>();
  private batches: UnconfirmedBatch[] = [];
  private sequence = 0;
  private opening: Promise<Opened> | undefined;
  private isBusy = false;
  private isFlushQueued = false;
  private readonly backoff = new Backoff();
  private readonly rest = new Alarm(() => this.flush());
  private readonly expiry = new Alarm(() => this.expire(performance.now()));

  constructor(
    private readonly pattern: string,
    private readonly owner: BufferOwner,
  ) {}

  get isEmpty(): boolean {
    return this.queued.isEmpty() && this.batches.length === 0;
  }

  /** Deadlines must not decrease from one entry to the next. */
  add(entry: Buffered): void {
    this.queued.push(entry);
    this.neededUntil = entry.deadline;
    if (!this.expiry.isSet) this.expiry.within(entry.deadline - performance.now());
    const { request, bytes } = entry.message;
    const early = Math.min(
      request ? EARLY_REQUESTS : EARLY_EVENTS,
      Math.ceil(MAX_BATCH_BYTES / bytes),
    );
    if (this.queued.length === early) this.flush();
    this.flushSoon();
  }

  /** Resolves when no message with this id is waiting to be confirmed. */
  async settled(id: string): Promise<void> {
    const entries = [...this.batches.flatMap((batch) => batch.entries), ...this.queued.toArray()];
    const entry = entries.findLast(({ message, listener }) => listener && message.id === id);
    const listener = entry?.listener;
    if (!entry || !listener) return;
    await new Promise<void>((resolve) => {
      entry.listener = {
        stored: (storedId) => {
          listener.stored(storedId);
          resolve();
        },
        failed: (error) => {
          listener.failed(error);
          resolve();
        },
      };
    });
  }

  open(): Promise<Opened> {
    return (this.opening ??= this.owner.open(this.pattern).then(
      (opened) => (this.opened = opened),
      (error: unknown) => {
        this.opening = undefined;
        throw error;
      },
    ));
  }

  /** Fails whatever is left. */
  close(): void {
    this.expire(Infinity);
    this.batches = [];
    this.rest.clear();
    this.expiry.clear();
    this.opened?.publisher.close();
  }

  private flushSoon(): void {
    if (this.isFlushQueued) return;
    this.isFlushQueued = true;
    process.nextTick(() => {
      this.isFlushQueued = false;
      this.flush();
    });
  }

  private flush(): void {
    if (this.rest.isSet || this.isBusy || this.isEmpty) return;
    const { opened } = this;
    if (!opened?.publisher.isReady) return void this.connect();
    for (const batch of this.batches) if (!batch.isOnWire) void this.send(opened, batch);
    // A listener that is told of a refusal may add a message, which must not overtake this batch.
    this.isBusy = true;
    while (!this.queued.isEmpty() && this.hasWindow()) {
      const batch = this.pack(opened);
      if (batch.entries.length === 0) continue;
      this.sequence++;
      this.batches.push(batch);
      void this.send(opened, batch);
    }
    this.isBusy = false;
  }

  private hasWindow(): boolean {
    return this.sequence + 1 - (this.batches[0]?.sequence ?? Infinity) < BATCH_WINDOW;
  }

  private async connect(): Promise<void> {
    this.isBusy = true;
    try {
      await (await this.open()).publisher.connect();
    } catch (error) {
      if (hasCode(error, 'UNAVAILABLE')) this.pause(error);
      else this.failAll(error as Error);
    }
    this.isBusy = false;
    this.flushSoon();
  }

  private pack({ mode, publisher }: Opened): UnconfirmedBatch {
    const entries: Buffered[] = [];
    for (let bytes = 0, values = 0; entries.length < MAX_BATCH && bytes < MAX_BATCH_BYTES;) {
      const entry = this.queued.shift();
      if (entry === undefined) break;
      const { body } = entry.message;
      // A flat entry's fields and their count, or a payload and its meta.
      values += Array.isArray(body) ? body.length + 1 : 2;
      if (values > MAX_ARGUMENTS && entries.length > 0) {
        this.queued.unshift(entry);
        break;
      }
      try {
        if (entry.needs) refuseUnmet(mode, this.pattern, entry.needs);
        publisher.check(entry.message);
      } catch (error) {
        this.tell(entry, error as Error);
      }
      if (entry.listener === undefined) {
        this.owner.release(entry);
        continue;
      }
      entry.isSent = true;
      entries.push(entry);
      bytes += entry.message.bytes;
    }
    const messages = entries.map(({ message }) => message);
    return { entries, messages, sequence: this.sequence + 1, after: undefined, isOnWire: false };
  }

  private async send({ publisher }: Opened, batch: UnconfirmedBatch): Promise<void> {
    batch.after = this.batches[this.batches.indexOf(batch) - 1]?.sequence;
    batch.isOnWire = true;
    try {
      const results = await publisher.store(batch);
      this.obstacle = undefined;
      this.finish(batch, (index) => results[index] ?? '');
    } catch (error) {
      batch.isOnWire = false;
      if (!hasCode(error, 'UNAVAILABLE')) this.finish(batch, () => error as Error);
      else if (batch.entries.some(({ listener }) => listener)) this.pause(error);
      else this.finish(batch, () => error);
    }
    this.flushSoon();
  }

  private pause(obstacle: Error): void {
    this.obstacle = obstacle;
    if (!this.isEmpty && !this.rest.isSet) this.rest.within(this.backoff.next());
  }

  private finish(batch: UnconfirmedBatch, resultAt: (index: number) => string | Error): void {
    this.batches = this.batches.filter((other) => other !== batch);
    batch.entries.forEach((entry, index) => {
      this.tell(entry, resultAt(index));
      this.owner.release(entry);
    });
  }

  private tell(entry: Buffered, result: string | Error): void {
    const { listener } = entry;
    entry.listener = undefined;
    if (typeof result === 'string') listener?.stored(result);
    else listener?.failed(result);
  }

  private failAll(error: Error): void {
    for (const batch of this.batches) this.finish(batch, () => this.lateError(true, error));
    this.dropQueued(Infinity, error);
  }

  private dropQueued(dueBy: number, error: Error): void {
    // Counted first: a listener may add a new entry, which has to get its own chance.
    for (let left = this.queued.length; left > 0; left--) {
      const entry = this.queued.peekFront();
      if (entry === undefined || entry.deadline > dueBy) return;
      this.queued.shift();
      this.tell(entry, error);
      this.owner.release(entry);
    }
  }

  private expire(now: number): void {
    const cause = now === Infinity ? new Error('The client was closed.') : this.likeliestCause();
    const unconfirmed = this.lateError(true, cause);
    let next = Infinity;
    for (const batch of this.batches) {
      for (const entry of batch.entries) {
        if (entry.deadline <= now) this.tell(entry, unconfirmed);
        else next = Math.min(next, entry.deadline);
      }
      const isAbandoned = !batch.isOnWire && batch.entries.every(({ listener }) => !listener);
      if (isAbandoned) this.finish(batch, () => unconfirmed);
    }
    this.dropQueued(now, this.lateError(false, cause));
    next = Math.min(next, this.queued.peekFront()?.deadline ?? Infinity);
    if (next !== Infinity) this.expiry.within(next - performance.now());
  }

  private likeliestCause(): Error | undefined {
    const general = this.owner.obstacle();
    return general && isRefusal(general) ? general : (this.obstacle ?? general);
  }

  private lateError(wasSent: boolean, cause: Error | undefined): RedisMqError {
    const fate = wasSent
      ? 'was sent but not confirmed in time, so it may be stored; with setId() it is safe to send again'
      : 'could not be sent in time, and will not be sent later';
    return new RedisMqError(
      wasSent ? 'UNCONFIRMED' : 'TIMEOUT',
      `A message for ${quote(this.pattern)} ${fate}. ${cause?.message ?? 'Redis did not answer.'}`,
      cause,
    );
  }
}
