import type { Redis } from 'ioredis';
import { RedisMqError } from '../core/errors.js';
import { ignore, waitAtMost } from '../core/timing.js';
import { failedCommandOf, isReplyError, translate, translateSelect } from './failures.js';
import { watchGreeting } from './greeting.js';
import { dropWhenSilent } from './silence.js';
import { TokenClient } from './token-client.js';

export type { Redis };

/** How long one command usually blocks. A read that has an end lets a silent network drop be noticed. */
export const BLOCK_MS = 4000;
/** Longer than any attempt to connect, but Redis may take minutes to load its data. */
const READY_WAIT_MS = 10_000;
/** A handshake that takes longer is worth asking about. */
const HANDSHAKE_MS = 500;

/** Sends commands in one write. It costs much less than an ioredis pipeline. */
export function together<const Replies extends readonly unknown[]>(
  redis: Redis,
  send: () => Replies,
): Promise<{ -readonly [Index in keyof Replies]: Awaited<Replies[Index]> }> {
  redis.stream.cork();
  try {
    return Promise.all(send());
  } finally {
    redis.stream.uncork();
  }
}

export interface LinkListener {
  onReady?(link: Link): void;
  /** The connection was lost or refused, or the node sent a command elsewhere. */
  onTrouble?(error: RedisMqError, isDown: boolean): void;
  /** An attempt to connect has failed, which a connection that merely drops is not. */
  onUnreachable?(error: RedisMqError): void;
}

/**
 * One connection that reconnects by itself, but never queues or resends a command: its callers know
 * which commands are safe to repeat and which have passed their deadline.
 */
export class Link {
  /** Counts successful connections, so that a caller can tell whether two commands shared one. */
  generation = 0;
  readySince = Infinity;
  /** For how long its present command may block. */
  blocksMs = 0;
  private lastError: unknown;
  /** What Redis last said on hanging up. It outlasts the attempt, since a reset may swallow it. */
  private refusal: Error | undefined;
  /** The current attempt was given up for one that is expected to succeed. */
  private isRedialling = false;
  private isAttempting = true;
  private isSocketOpen = false;
  private attempt: Promise<void> | undefined;
  private endAttempt: ((error?: RedisMqError) => void) | undefined;
  private isClosed = false;
  private isMisdirected = false;
  private readonly endWatch: () => void;

  constructor(
    readonly redis: Redis,
    readonly address: string,
    silenceMs: number,
    private readonly listener: LinkListener,
    private readonly interpret: (failure: RedisMqError) => RedisMqError,
  ) {
    this.endWatch = dropWhenSilent(redis, silenceMs, () => (this.isReady ? this.blocksMs : 0));
    watchGreeting(redis, (refusal) => (this.refusal = refusal));
    redis.on('reconnecting', () => (this.isAttempting = true));
    redis.on('connecting', () => (this.isRedialling = this.isSocketOpen = false));
    redis.on('error', (error: unknown) => this.onError(error));
    redis.on('connect', () => this.onConnect());
    redis.on('ready', () => this.onReady());
    redis.on('close', () => this.onDown());
    redis.connect().catch(ignore);
  }

  get isReady(): boolean {
    return this.readySince !== Infinity && this.redis.status === 'ready';
  }

  /** Infinity unless its login expires. */
  get msUntilRenewal(): number {
    return this.redis instanceof TokenClient ? this.redis.renewAt - performance.now() : Infinity;
  }

  /** Waits for the outcome of the current or next attempt to connect. */
  ready(): Promise<void> {
    if (this.isReady) return Promise.resolve();
    if (this.isClosed) return Promise.reject(this.failure());
    return (this.attempt ??= new Promise<void>((resolve, reject) => {
      const timer = setTimeout(() => this.endAttempt?.(this.failure()), READY_WAIT_MS);
      this.endAttempt = (error) => {
        clearTimeout(timer);
        this.attempt = this.endAttempt = undefined;
        if (error) reject(error);
        else resolve();
      };
    }));
  }

  /** Runs commands, synchronously if connected. `pattern` is named in any error. */
  use<T>(commands: (redis: Redis) => Promise<T>, pattern?: string): Promise<T> {
    const reply = this.isReady
      ? commands(this.redis)
      : this.ready().then(() => commands(this.redis));
    return reply.catch((error: unknown) => {
      const isAnswer = error instanceof RedisMqError || isReplyError(error);
      const failure = isAnswer
        ? this.interpret(translate(error, this.address, pattern))
        : this.failure();
      if (failure.code === 'UNAVAILABLE') this.listener.onTrouble?.(failure, false);
      throw failure;
    });
  }

  /** Starts over, for a reason that this connection could take long to notice. */
  drop(reason: Error): void {
    if (this.isReady) this.redis.stream.destroy(reason);
  }

  /** Holds back what is sent until the callbacks that are already queued for this tick have run. */
  gatherWrites(): void {
    const { stream } = this.redis;
    if (!this.isReady || stream.writableCorked > 0) return;
    stream.cork();
    process.nextTick(() => stream.uncork());
  }

  /** Resolves once Redis has seen the connection end, or cannot be expected to. */
  async close(): Promise<void> {
    if (this.isClosed) return;
    const wasReady = this.isReady;
    this.isClosed = true;
    this.endWatch();
    this.readySince = Infinity;
    const ended = new Promise((resolve) => this.redis.once('end', resolve));
    this.redis.disconnect();
    this.endAttempt?.(this.failure());
    if (wasReady) await waitAtMost(500, ended);
  }

  private failure(): RedisMqError {
    const error = this.refusal ?? this.lastError ?? 'the connection is closed or not yet ready';
    return this.interpret(translate(error, this.address));
  }

  private onError(error: unknown): void {
    const command = failedCommandOf(error);
    if (command === 'info' && translate(error, this.address).code === 'FORBIDDEN') {
      // ioredis's ready check would fail for ever on a Redis that has no INFO.
      this.redis.options.enableReadyCheck = false;
      this.isRedialling = true;
    }
    // After a failed SELECT, ioredis would carry on in database 0.
    const isSelect = command === 'select';
    this.isMisdirected ||= isSelect;
    this.lastError = isSelect ? translateSelect(error, this.address) : error;
    if (!this.isSocketOpen || error instanceof RedisMqError) this.refusal = undefined;
    // Sentinel reports that it found no primary with an error alone.
    this.onDown();
  }

  private onConnect(): void {
    this.isMisdirected = false;
    this.isSocketOpen = true;
    setTimeout(() => void this.reportLoading(), HANDSHAKE_MS).unref();
  }

  /** ioredis waits without a word for a Redis that is loading. */
  private async reportLoading(): Promise<void> {
    if (this.redis.status !== 'connect') return;
    const info = await this.redis.info('persistence').catch(() => '');
    if (/^loading:1/m.test(info)) this.onError(new Error('it is still loading its data'));
  }

  private onReady(): void {
    if (this.isClosed || this.isMisdirected) {
      this.redis.disconnect(!this.isClosed);
      return;
    }
    this.lastError = this.refusal = undefined;
    this.isAttempting = false;
    this.generation++;
    this.readySince = performance.now();
    this.listener.onReady?.(this);
    this.endAttempt?.();
  }

  private onDown(): void {
    if (this.isClosed || this.isReady || this.isRedialling) return;
    this.readySince = Infinity;
    const failure = this.failure();
    this.endAttempt?.(failure);
    this.listener.onTrouble?.(failure, true);
    if (this.isAttempting) this.listener.onUnreachable?.(failure);
  }
}
