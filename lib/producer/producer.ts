import { connectionClosed, isRefusal, RedisMqError } from '../core/errors.js';
import type { IncomingReply, Outgoing } from '../core/message.js';
import { NEEDS_CONFIRM, refuseUnmet } from '../core/needs.js';
import type { Broker, Carrier, Publisher } from '../core/mode.js';
import type { Need } from '../core/needs.js';
import type { ProducerSettings } from '../core/settings.js';
import { Condition, waitAtMost } from '../core/timing.js';
import { whenTold } from './buffered.js';
import type { BufferOwner, Buffered, ResultListener } from './buffered.js';
import { Outbox } from './outbox.js';
import type { Opened } from './outbox.js';
import { SendBuffer } from './send-buffer.js';

/** Roughly what the objects around a small message take. */
const BYTES_PER_ENTRY = 200;
/** While Redis takes messages, a burst may be this many times `maxBufferBytes`. */
const BURST_FACTOR = 8;
const SWEEP_MS = 60_000;
/** Lets the alarms of a pattern's last deadline ring first. */
const SWEEP_SLACK_MS = 1000;

/** Everything that one client or server sends. */
export class Producer {
  private readonly outboxes = new Map<string, Outbox>();
  /** Each lasts as long as its carrier, which knows its batches by their numbers. */
  private readonly buffers = new WeakMap<Carrier, SendBuffer>();
  private readonly owner: BufferOwner;
  private bufferedBytes = 0;
  private isClosed = false;
  private sweeper: NodeJS.Timeout | undefined;
  private readonly flushed = new Condition(() => this.bufferedBytes === 0);

  constructor(
    private readonly broker: Broker,
    readonly settings: ProducerSettings,
    private readonly onReply: (reply: IncomingReply) => void,
  ) {
    this.owner = {
      causeOfDelay: (own) => this.causeOfDelay(own),
      release: ({ message }) => {
        this.bufferedBytes -= message.bytes + BYTES_PER_ENTRY;
        if (this.bufferedBytes === 0) this.flushed.check();
      },
    };
  }

  /** Why one of its connections cannot be used just now. */
  get obstacle(): RedisMqError | undefined {
    return this.broker.obstacle;
  }

  /** Throws if there is no room; all else goes to the listener. */
  add(
    pattern: string,
    message: Outgoing,
    needs: readonly Need[] | undefined,
    listener: ResultListener,
  ): Buffered {
    const outbox = this.outboxOf(pattern);
    const bytes = message.bytes + BYTES_PER_ENTRY;
    if (this.bufferedBytes + bytes > this.settings.maxBufferBytes) this.refuseIfFull(outbox, bytes);
    this.bufferedBytes += bytes;
    const deadline = message.request?.deadline ?? performance.now() + this.settings.timeoutMs;
    const entry = { pattern, message, needs, deadline, listener, isSent: false };
    outbox.add(entry);
    return entry;
  }

  /** Calls the pattern's publisher directly, with one attempt. */
  async use<T>(
    pattern: string,
    call: (publisher: Publisher) => Promise<T> | undefined,
    need?: Need,
  ): Promise<T | undefined> {
    const { mode, publisher } = await this.outboxOf(pattern).open();
    refuseUnmet(mode, pattern, need ? [need] : []);
    return call(publisher);
  }

  /** Resolves once no message with this id is on its way. */
  async confirmed(pattern: string, id: string): Promise<void> {
    const entries = this.outboxes.get(pattern)?.unconfirmed();
    const entry = entries?.findLast(({ message, listener }) => listener && message.id === id);
    if (entry) await whenTold(entry);
  }

  /** Waits up to `flushMs` for what is unconfirmed, then fails it. */
  async close(flushMs: number): Promise<void> {
    await waitAtMost(flushMs, this.flushed.wait());
    this.isClosed = true;
    clearInterval(this.sweeper);
    for (const outbox of this.outboxes.values()) {
      outbox.opened?.buffer.close();
      outbox.close();
    }
    this.outboxes.clear();
  }

  private outboxOf(pattern: string): Outbox {
    let outbox = this.outboxes.get(pattern);
    if (outbox === undefined) {
      if (this.isClosed) throw connectionClosed();
      this.outboxes.set(pattern, (outbox = new Outbox(this.owner, () => this.open(pattern))));
      this.sweeper ??= setInterval(() => this.sweep(), SWEEP_MS).unref();
    }
    return outbox;
  }

  private async open(pattern: string): Promise<Opened> {
    const { settings, buffers } = this;
    const mode = await this.broker.modeOf(pattern, 'producer');
    refuseUnmet(mode, pattern, settings.confirm ? [NEEDS_CONFIRM] : []);
    const publisher = mode.openPublisher(pattern, settings, this.onReply);
    const buffer = buffers.get(publisher.carrier) ?? new SendBuffer(publisher.carrier, this.owner);
    buffers.set(publisher.carrier, buffer);
    return { mode, publisher, buffer };
  }

  private causeOfDelay(own: Error | undefined): Error | undefined {
    if (this.isClosed) return new Error('The client was closed.');
    const general = this.broker.obstacle;
    return general && isRefusal(general) ? general : (own ?? general);
  }

  private refuseIfFull(outbox: Outbox, bytes: number): void {
    const isFlowing = outbox.obstacle === undefined && !this.broker.isDown;
    const limit = this.settings.maxBufferBytes * (isFlowing ? BURST_FACTOR : 1);
    if (this.bufferedBytes + bytes <= limit) return;
    throw new RedisMqError(
      'BUFFER_FULL',
      `The message was not sent: ${this.bufferedBytes} bytes already wait for Redis, which ` +
        `${isFlowing ? 'cannot keep up' : 'is unavailable'}. Wait for earlier messages to be ` +
        `confirmed, or raise "maxBufferBytes".${this.obstacle ? ` ${this.obstacle.message}` : ''}`,
    );
  }

  /** Patterns may be made from data, so those no longer in use must not pile up. */
  private sweep(): void {
    for (const [pattern, outbox] of this.outboxes) {
      if (!outbox.isEmpty || outbox.neededUntil + SWEEP_SLACK_MS > performance.now()) continue;
      outbox.close();
      this.outboxes.delete(pattern);
    }
  }
}
