import Denque from 'denque';
import { hasCode } from '../core/errors.js';
import type { Outgoing } from '../core/message.js';
import { BATCH_WINDOW } from '../core/mode.js';
import type { Batch, Carrier, Publisher } from '../core/mode.js';
import { Alarm, Backoff } from '../core/timing.js';
import { lateErrors, tell } from './buffered.js';
import type { BufferOwner, Buffered } from './buffered.js';
import { MAX_BATCH_BYTES, pack } from './packing.js';
import type { Sender } from './packing.js';

/** This many leave before the end of the tick, so that Redis stores them while more are made. */
const EARLY_EVENTS = 128;
/** A request passes through more stages, and smaller batches keep all of them busy. */
const EARLY_REQUESTS = 64;

interface UnconfirmedBatch extends Batch {
  readonly entries: readonly Buffered[];
  isOnWire: boolean;
  /** An earlier attempt got no answer, so a refusal does not mean that it was never stored. */
  mayBeStored: boolean;
}

const isAnswer = ({ cause }: Error): boolean => (cause as Error | undefined)?.name === 'ReplyError';

const isUnwanted = ({ entries }: UnconfirmedBatch): boolean =>
  entries.every(({ listener }) => !listener);

/** One carrier's batches: made from its patterns' messages, kept in order, and resent until their deadline. */
export class SendBuffer {
  /** Why Redis cannot take messages just now. */
  obstacle: Error | undefined;
  private readonly line = new Denque<Sender>();
  private batches: UnconfirmedBatch[] = [];
  private sequence = 0;
  /** What has been offered since the last flush. */
  private offered = 0;
  private offeredBytes = 0;
  private isBusy = false;
  private isFlushQueued = false;
  private readonly backoff = new Backoff();
  private readonly rest = new Alarm(() => this.flush());
  private readonly expiry = new Alarm(() => this.expire(performance.now()));

  constructor(
    private readonly carrier: Carrier,
    private readonly owner: BufferOwner,
  ) {}

  get isEmpty(): boolean {
    return this.line.isEmpty() && this.batches.length === 0;
  }

  /** The sender has something to send, of which `newest` has just been added. */
  offer(sender: Sender, newest?: Outgoing): void {
    if (!sender.isInLine) this.line.push(sender);
    sender.isInLine = true;
    this.offeredBytes += newest?.bytes ?? 0;
    const early = newest?.request ? EARLY_REQUESTS : EARLY_EVENTS;
    if (++this.offered >= early || this.offeredBytes >= MAX_BATCH_BYTES) this.flush();
    this.flushSoon();
  }

  /** The unconfirmed messages of one pattern. */
  sentThrough(publisher: Publisher): Buffered[] {
    return this.batches.flatMap(({ parts, entries }) => {
      const own = new Set(parts.find((part) => part.publisher === publisher)?.messages);
      return entries.filter(({ message }) => own.has(message));
    });
  }

  /** Fails whatever has been sent. */
  close(): void {
    this.expire(Infinity);
    this.batches = [];
    this.line.clear();
    this.rest.clear();
    this.expiry.clear();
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
    this.offered = this.offeredBytes = 0;
    if (this.rest.isSet || this.isBusy) return;
    // Their messages may have expired while they waited.
    while (this.line.length > 0 && !this.line.peekFront()?.peek()) {
      (this.line.shift() as Sender).isInLine = false;
    }
    if (this.isEmpty) return;
    if (!this.carrier.isReady) return void this.connect();
    for (const batch of this.batches) if (!batch.isOnWire) void this.send(batch);
    // A listener that is told of a refusal may add a message, which must not overtake this batch.
    this.isBusy = true;
    while (!this.line.isEmpty() && this.hasWindow()) {
      const { parts, entries, deadline } = pack(this.line);
      if (entries.length === 0) continue;
      const sequence = ++this.sequence;
      const batch = {
        parts,
        entries,
        sequence,
        after: undefined,
        isOnWire: false,
        mayBeStored: false,
      };
      this.batches.push(batch);
      void this.send(batch);
      this.expiry.within(deadline - performance.now());
    }
    this.isBusy = false;
  }

  private hasWindow(): boolean {
    return this.sequence + 1 - (this.batches[0]?.sequence ?? Infinity) < BATCH_WINDOW;
  }

  private async connect(): Promise<void> {
    this.isBusy = true;
    try {
      await this.carrier.connect();
    } catch (error) {
      if (hasCode(error, 'UNAVAILABLE')) this.pause(error);
      else this.failAll(error as Error);
    }
    this.isBusy = false;
    this.flushSoon();
  }

  private async send(batch: UnconfirmedBatch): Promise<void> {
    batch.after = this.batches[this.batches.indexOf(batch) - 1]?.sequence;
    batch.isOnWire = true;
    try {
      const results = await this.carrier.store(batch);
      this.obstacle = undefined;
      this.finish(batch, (_, index) => results[index] ?? '');
    } catch (error) {
      batch.isOnWire = false;
      const mayPass = hasCode(error, 'UNAVAILABLE');
      batch.mayBeStored ||= mayPass && !isAnswer(error);
      if (mayPass && !isUnwanted(batch)) this.pause(error);
      else
        this.finish(batch, batch.mayBeStored ? lateErrors(error as Error) : () => error as Error);
    }
    if (!this.isEmpty) this.flushSoon();
  }

  private pause(obstacle: Error): void {
    this.obstacle = obstacle;
    if (!this.isEmpty && !this.rest.isSet) this.rest.within(this.backoff.next());
  }

  private finish(
    batch: UnconfirmedBatch,
    resultOf: (entry: Buffered, index: number) => string | Error,
  ): void {
    this.batches = this.batches.filter((other) => other !== batch);
    batch.entries.forEach((entry, index) => {
      tell(entry, resultOf(entry, index));
      this.owner.release(entry);
    });
  }

  private failAll(error: Error): void {
    for (const batch of this.batches) this.finish(batch, lateErrors(error));
    for (const sender of this.line.toArray()) sender.failAll(error);
  }

  private expire(now: number): void {
    const errorOf = lateErrors(this.owner.causeOfDelay(this.obstacle));
    let next = Infinity;
    for (const batch of this.batches) {
      for (const entry of batch.entries) {
        if (entry.deadline <= now) tell(entry, errorOf(entry));
        else next = Math.min(next, entry.deadline);
      }
      if (!batch.isOnWire && isUnwanted(batch)) this.finish(batch, errorOf);
    }
    if (next !== Infinity) this.expiry.within(next - performance.now());
  }
}
