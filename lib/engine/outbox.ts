import Denque from 'denque';
import { hasCode, quote, RedisMqError } from '../core/errors.js';
import type { Outgoing } from '../core/message.js';
import { BATCH_WINDOW, refuseMissing } from '../core/mode.js';
import type { Batch, Mode, Outlet } from '../core/mode.js';
import type { Feature } from '../core/options.js';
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
export interface Sink {
  stored(id: string): void;
  failed(error: Error): void;
}

export interface Parcel {
  readonly message: Outgoing;
  readonly features: readonly Feature[] | undefined;
  readonly deadline: number;
  /** Unset once it has been told. A parcel that loses its sink before it is sent is never sent. */
  sink: Sink | undefined;
  isSent: boolean;
}

interface Shipment extends Batch {
  readonly parcels: readonly Parcel[];
  isOnWire: boolean;
}

export interface Opened {
  mode: Mode;
  outlet: Outlet;
}

export interface OutboxOwner {
  open(pattern: string): Promise<Opened>;
  /** The parcel no longer takes up memory. */
  release(parcel: Parcel): void;
}

/** One pattern's unconfirmed messages: batched, kept in order, and resent until their deadline. */
export class Outbox {
  opened: Opened | undefined;
  /** Why Redis cannot take messages just now. */
  obstacle: Error | undefined;
  /** The latest deadline, up to which replies may still come through the outlet. */
  neededUntil = 0;
  private readonly queued = new Denque<Parcel>();
  private shipments: Shipment[] = [];
  private sequence = 0;
  private opening: Promise<Opened> | undefined;
  private isBusy = false;
  private isFlushQueued = false;
  private readonly backoff = new Backoff();
  private readonly rest = new Alarm(() => this.flush());
  private readonly expiry = new Alarm(() => this.expire(performance.now()));

  constructor(
    private readonly pattern: string,
    private readonly owner: OutboxOwner,
  ) {}

  get isEmpty(): boolean {
    return this.queued.isEmpty() && this.shipments.length === 0;
  }

  /** Deadlines must not decrease from one parcel to the next. */
  add(parcel: Parcel): void {
    this.queued.push(parcel);
    this.neededUntil = parcel.deadline;
    if (!this.expiry.isSet) this.expiry.within(parcel.deadline - performance.now());
    const { request, bytes } = parcel.message;
    const early = Math.min(
      request ? EARLY_REQUESTS : EARLY_EVENTS,
      Math.ceil(MAX_BATCH_BYTES / bytes),
    );
    if (this.queued.length === early) this.flush();
    this.flushSoon();
  }

  /** Resolves when no message with this id is waiting to be confirmed. */
  async settled(id: string): Promise<void> {
    const parcels = [
      ...this.shipments.flatMap((shipment) => shipment.parcels),
      ...this.queued.toArray(),
    ];
    const parcel = parcels.findLast(({ message, sink }) => sink && message.id === id);
    const sink = parcel?.sink;
    if (!parcel || !sink) return;
    await new Promise<void>((resolve) => {
      parcel.sink = {
        stored: (storedId) => {
          sink.stored(storedId);
          resolve();
        },
        failed: (error) => {
          sink.failed(error);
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
    this.shipments = [];
    this.rest.clear();
    this.expiry.clear();
    this.opened?.outlet.close();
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
    if (!opened?.outlet.isReady) return void this.connect();
    for (const shipment of this.shipments) if (!shipment.isOnWire) void this.ship(opened, shipment);
    // A sink that is told of a refusal may add a message, which must not overtake this batch.
    this.isBusy = true;
    while (!this.queued.isEmpty() && this.hasWindow()) {
      const shipment = this.pack(opened);
      if (shipment.parcels.length === 0) continue;
      this.sequence++;
      this.shipments.push(shipment);
      void this.ship(opened, shipment);
    }
    this.isBusy = false;
  }

  private hasWindow(): boolean {
    return this.sequence + 1 - (this.shipments[0]?.sequence ?? Infinity) < BATCH_WINDOW;
  }

  private async connect(): Promise<void> {
    this.isBusy = true;
    try {
      await (await this.open()).outlet.connect();
    } catch (error) {
      if (hasCode(error, 'UNAVAILABLE')) this.pause(error);
      else this.failAll(error as Error);
    }
    this.isBusy = false;
    this.flushSoon();
  }

  private pack({ mode, outlet }: Opened): Shipment {
    const parcels: Parcel[] = [];
    for (let bytes = 0; parcels.length < MAX_BATCH && bytes < MAX_BATCH_BYTES;) {
      const parcel = this.queued.shift();
      if (parcel === undefined) break;
      try {
        if (parcel.features) refuseMissing(mode, this.pattern, parcel.features);
        outlet.check(parcel.message);
      } catch (error) {
        this.tell(parcel, error as Error);
      }
      if (parcel.sink === undefined) {
        this.owner.release(parcel);
        continue;
      }
      parcel.isSent = true;
      parcels.push(parcel);
      bytes += parcel.message.bytes;
    }
    const messages = parcels.map(({ message }) => message);
    return { parcels, messages, sequence: this.sequence + 1, after: undefined, isOnWire: false };
  }

  private async ship({ outlet }: Opened, shipment: Shipment): Promise<void> {
    shipment.after = this.shipments[this.shipments.indexOf(shipment) - 1]?.sequence;
    shipment.isOnWire = true;
    try {
      const results = await outlet.store(shipment);
      this.obstacle = undefined;
      this.finish(shipment, (index) => results[index] ?? '');
    } catch (error) {
      shipment.isOnWire = false;
      if (!hasCode(error, 'UNAVAILABLE')) this.finish(shipment, () => error as Error);
      else if (shipment.parcels.some(({ sink }) => sink)) this.pause(error);
      else this.finish(shipment, () => error);
    }
    this.flushSoon();
  }

  private pause(obstacle: Error): void {
    this.obstacle = obstacle;
    if (!this.isEmpty && !this.rest.isSet) this.rest.within(this.backoff.next());
  }

  private finish(shipment: Shipment, resultAt: (index: number) => string | Error): void {
    this.shipments = this.shipments.filter((other) => other !== shipment);
    shipment.parcels.forEach((parcel, index) => {
      this.tell(parcel, resultAt(index));
      this.owner.release(parcel);
    });
  }

  private tell(parcel: Parcel, result: string | Error): void {
    const { sink } = parcel;
    parcel.sink = undefined;
    if (typeof result === 'string') sink?.stored(result);
    else sink?.failed(result);
  }

  private failAll(error: Error): void {
    for (const shipment of this.shipments) this.finish(shipment, () => this.lateError(true, error));
    this.dropQueued(Infinity, error);
  }

  private dropQueued(dueBy: number, error: Error): void {
    // Counted first: a sink may add a new parcel, which has to get its own chance.
    for (let left = this.queued.length; left > 0; left--) {
      const parcel = this.queued.peekFront();
      if (parcel === undefined || parcel.deadline > dueBy) return;
      this.queued.shift();
      this.tell(parcel, error);
      this.owner.release(parcel);
    }
  }

  private expire(now: number): void {
    const cause = now === Infinity ? new Error('The client was closed.') : this.obstacle;
    const unconfirmed = this.lateError(true, cause);
    let next = Infinity;
    for (const shipment of this.shipments) {
      for (const parcel of shipment.parcels) {
        if (parcel.deadline <= now) this.tell(parcel, unconfirmed);
        else next = Math.min(next, parcel.deadline);
      }
      const isAbandoned = !shipment.isOnWire && shipment.parcels.every(({ sink }) => !sink);
      if (isAbandoned) this.finish(shipment, () => unconfirmed);
    }
    this.dropQueued(now, this.lateError(false, cause));
    next = Math.min(next, this.queued.peekFront()?.deadline ?? Infinity);
    if (next !== Infinity) this.expiry.within(next - performance.now());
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
