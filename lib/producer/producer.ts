import { connectionClosed, RedisMqError } from '../core/errors.js';
import type { IncomingReply, Outgoing } from '../core/message.js';
import { NEEDS_CONFIRM, refuseUnmet } from '../core/needs.js';
import type { Broker, Publisher } from '../core/mode.js';
import type { Need } from '../core/needs.js';
import type { ProducerSettings } from '../core/settings.js';
import { Condition, waitAtMost } from '../core/timing.js';
import { SendBuffer } from './send-buffer.js';
import type { BufferOwner, Buffered, ResultListener } from './send-buffer.js';

/** Roughly what the objects around a small message take. */
const BYTES_PER_ENTRY = 200;
/** While Redis takes messages, a burst may be this many times `maxBufferBytes`. */
const BURST_FACTOR = 8;
const SWEEP_MS = 60_000;

/** Everything that one client or server sends. */
export class Producer {
  private readonly buffers = new Map<string, SendBuffer>();
  private readonly owner: BufferOwner;
  private bufferedBytes = 0;
  private isClosed = false;
  private sweeper: NodeJS.Timeout | undefined;
  private readonly flushed = new Condition(() => this.bufferedBytes === 0);

  constructor(
    private readonly broker: Broker,
    readonly settings: ProducerSettings,
    onReply: (reply: IncomingReply) => void,
  ) {
    this.owner = {
      open: async (pattern) => {
        const mode = await broker.modeOf(pattern, 'producer');
        refuseUnmet(mode, pattern, settings.confirm ? [NEEDS_CONFIRM] : []);
        return { mode, publisher: mode.openPublisher(pattern, settings, onReply) };
      },
      obstacle: () => broker.obstacle,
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
    const buffer = this.bufferOf(pattern);
    const bytes = message.bytes + BYTES_PER_ENTRY;
    if (this.bufferedBytes + bytes > this.settings.maxBufferBytes) this.refuseIfFull(buffer, bytes);
    this.bufferedBytes += bytes;
    const deadline = message.request?.deadline ?? performance.now() + this.settings.timeoutMs;
    const entry = { message, needs, deadline, listener, isSent: false };
    buffer.add(entry);
    return entry;
  }

  /** Calls the pattern's publisher directly, with one attempt. */
  async use<T>(
    pattern: string,
    call: (publisher: Publisher) => Promise<T> | undefined,
    need?: Need,
  ): Promise<T | undefined> {
    const { mode, publisher } = await this.bufferOf(pattern).open();
    refuseUnmet(mode, pattern, need ? [need] : []);
    return call(publisher);
  }

  /** Resolves once no message with this id is on its way. */
  async confirmed(pattern: string, id: string): Promise<void> {
    await this.buffers.get(pattern)?.settled(id);
  }

  /** Waits up to `flushMs` for what is unconfirmed, then fails it. */
  async close(flushMs: number): Promise<void> {
    await waitAtMost(flushMs, this.flushed.wait());
    this.isClosed = true;
    clearInterval(this.sweeper);
    for (const buffer of this.buffers.values()) buffer.close();
    this.buffers.clear();
  }

  private bufferOf(pattern: string): SendBuffer {
    let buffer = this.buffers.get(pattern);
    if (buffer === undefined) {
      if (this.isClosed) throw connectionClosed();
      this.buffers.set(pattern, (buffer = new SendBuffer(pattern, this.owner)));
      this.sweeper ??= setInterval(() => this.sweep(), SWEEP_MS).unref();
    }
    return buffer;
  }

  private refuseIfFull(buffer: SendBuffer, bytes: number): void {
    const isFlowing = buffer.obstacle === undefined && !this.broker.isDown;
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
    for (const [pattern, buffer] of this.buffers) {
      if (!buffer.isEmpty || buffer.neededUntil > performance.now()) continue;
      buffer.close();
      this.buffers.delete(pattern);
    }
  }
}
