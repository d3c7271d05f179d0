import { connectionClosed, RedisMqError } from '../core/errors.js';
import type { IncomingReply, Outgoing } from '../core/message.js';
import { refuseMissing } from '../core/mode.js';
import type { Broker, Outlet } from '../core/mode.js';
import type { Feature, ProducerSettings } from '../core/options.js';
import { Condition, waitAtMost } from '../core/timing.js';
import { Outbox } from './outbox.js';
import type { OutboxOwner, Parcel, Sink } from './outbox.js';

/** Roughly what the objects around a small message take. */
const BYTES_PER_PARCEL = 200;
/** While Redis takes messages, a burst may be this many times `maxBufferBytes`. */
const BURST_FACTOR = 8;
const SWEEP_MS = 60_000;

/** Everything that one client or server sends. */
export class Producer {
  private readonly outboxes = new Map<string, Outbox>();
  private readonly owner: OutboxOwner;
  private bufferedBytes = 0;
  private isClosed = false;
  private sweeper: NodeJS.Timeout | undefined;
  private readonly flushed = new Condition(() => this.bufferedBytes === 0);

  constructor(
    private readonly broker: Broker,
    private readonly settings: ProducerSettings,
    onReply: (reply: IncomingReply) => void,
  ) {
    this.owner = {
      open: async (pattern) => {
        const mode = await broker.modeOf(pattern, 'producer');
        refuseMissing(mode, pattern, settings.confirm ? ['confirm'] : []);
        return { mode, outlet: mode.openOutlet(pattern, settings, onReply) };
      },
      release: ({ message }) => {
        this.bufferedBytes -= message.bytes + BYTES_PER_PARCEL;
        if (this.bufferedBytes === 0) this.flushed.check();
      },
    };
  }

  /** Throws if there is no room; all else goes to the sink. */
  add(
    pattern: string,
    message: Outgoing,
    features: readonly Feature[] | undefined,
    sink: Sink,
  ): Parcel {
    const outbox = this.outboxOf(pattern);
    const bytes = message.bytes + BYTES_PER_PARCEL;
    if (this.bufferedBytes + bytes > this.settings.maxBufferBytes) this.refuseIfFull(outbox, bytes);
    this.bufferedBytes += bytes;
    const deadline = message.request?.deadline ?? performance.now() + this.settings.timeoutMs;
    const parcel = { message, features, deadline, sink, isSent: false };
    outbox.add(parcel);
    return parcel;
  }

  /** Calls the pattern's outlet directly, with one attempt. */
  async use<T>(
    pattern: string,
    call: (outlet: Outlet) => Promise<T>,
    feature?: Feature,
  ): Promise<T> {
    const { mode, outlet } = await this.outboxOf(pattern).open();
    refuseMissing(mode, pattern, feature ? [feature] : []);
    return call(outlet);
  }

  async cancel(pattern: string, id: string): Promise<boolean> {
    // A message that is still on its way would arrive after its own cancellation.
    await this.outboxes.get(pattern)?.settled(id);
    return this.use(pattern, (outlet) => outlet.cancel(id), 'cancel');
  }

  /** Waits up to `flushMs` for what is unconfirmed, then fails it. */
  async close(flushMs: number): Promise<void> {
    await waitAtMost(flushMs, this.flushed.wait());
    this.isClosed = true;
    clearInterval(this.sweeper);
    for (const outbox of this.outboxes.values()) outbox.close();
    this.outboxes.clear();
  }

  private outboxOf(pattern: string): Outbox {
    let outbox = this.outboxes.get(pattern);
    if (outbox === undefined) {
      if (this.isClosed) throw connectionClosed();
      this.outboxes.set(pattern, (outbox = new Outbox(pattern, this.owner)));
      this.sweeper ??= setInterval(() => this.sweep(), SWEEP_MS).unref();
    }
    return outbox;
  }

  private refuseIfFull(outbox: Outbox, bytes: number): void {
    const isFlowing = outbox.obstacle === undefined && !this.broker.isDown;
    const limit = this.settings.maxBufferBytes * (isFlowing ? BURST_FACTOR : 1);
    if (this.bufferedBytes + bytes <= limit) return;
    throw new RedisMqError(
      'BUFFER_FULL',
      `The message was not sent: ${this.bufferedBytes} bytes already wait for Redis, which ` +
        `${isFlowing ? 'cannot keep up' : 'is unavailable'}. Wait for earlier messages to be ` +
        'confirmed, or raise "maxBufferBytes".',
    );
  }

  /** Patterns may be made from data, so those no longer in use must not pile up. */
  private sweep(): void {
    for (const [pattern, outbox] of this.outboxes) {
      if (!outbox.isEmpty || outbox.neededUntil > performance.now()) continue;
      outbox.close();
      this.outboxes.delete(pattern);
    }
  }
}
