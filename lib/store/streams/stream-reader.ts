import { hasCode, RedisMqError } from '../../core/errors.js';
import { randomName } from '../../core/names.js';
import { fetchedOf } from '../../core/queue.js';
import type { Fetched } from '../../core/queue.js';
import { ignore } from '../../core/timing.js';
import { BlockingLink } from '../../redis/blocking-link.js';
import type { Connections } from '../../redis/connections.js';
import { isCrossSlot } from '../../redis/failures.js';
import { BLOCK_MS } from '../../redis/link.js';
import type { Redis } from '../../redis/link.js';
import { Script } from '../script.js';
import { toDelivery } from '../delivery.js';
import type { Entry } from '../delivery.js';

const WAKE = Script.of('store/streams/wake');
const WAKE_KEY_LIFE_MS = 120_000;
/** After this many, the next read leaves before they are handled. It would only delay fewer. */
const BUSY_ENTRIES = 8;

type ReadReply = [key: Buffer, entries: Entry[]][] | null;

interface Wait {
  messages: number;
  cursor: string;
  since: number;
  /** Its stream is to be read no more. */
  isLeaving?: true;
  resolve(fetched: Fetched): void;
  reject(error: unknown): void;
}

export interface ReaderSpec {
  /** A pattern in the slot that the reader serves. */
  pattern: string;
  group: string;
  consumer: string;
  /** Whether a read takes the entries for the group, or only tells that there are some. */
  takes: boolean;
  /** Whether several streams use it, so that one may have to join a read that is under way. */
  isShared: boolean;
}

/** Blocks on any number of idle streams with one connection. */
export class StreamReader {
  /** Redis has refused to read its streams together, so each needs a reader of its own. */
  hasCrossedSlots = false;
  private readonly link: BlockingLink;
  private readonly wakeKey: string | undefined;
  private readonly waits = new Map<string, Wait>();
  private readonly streams = new Set<string>();
  private wakeCursor = '0-0';
  private wakeRenewedAt = -Infinity;
  private state: 'idle' | 'starting' | 'blocked' | 'woken' = 'idle';
  private gathering: { streams: number; end: NodeJS.Immediate } | undefined;
  private failuresInARow = 0;

  constructor(
    private readonly connections: Connections,
    private readonly spec: ReaderSpec,
  ) {
    this.link = new BlockingLink(connections, connections.keys.queue(spec.pattern));
    const name = randomName();
    this.wakeKey = spec.isShared ? connections.keys.wakeKey(spec.pattern, name) : undefined;
  }

  get isStopped(): boolean {
    return this.link.isClosed;
  }

  get size(): number {
    return this.streams.size;
  }

  add(key: string): void {
    this.streams.add(key);
  }

  wait(key: string, messages: number, cursor: string): Promise<Fetched> {
    return new Promise((resolve, reject) => {
      this.waits.set(key, { messages, cursor, since: performance.now(), resolve, reject });
      if (this.state === 'idle') {
        this.readSoon(Infinity);
      } else if (this.state === 'blocked') {
        this.wake();
      } else if (this.gathering && this.waits.size >= this.gathering.streams) {
        void this.read();
      }
    });
  }

  /** For a stream that has no wait. The connection stays for the next to come. */
  giveUp(key: string): void {
    this.streams.delete(key);
  }

  /** Ends this stream's wait. With the last stream, the connection goes too. */
  async remove(key: string): Promise<void> {
    this.streams.delete(key);
    if (this.streams.size === 0) return this.stop();
    const wait = this.waits.get(key);
    if (wait) wait.isLeaving = true;
    if (wait && this.state === 'blocked') this.wake();
  }

  private wake(): void {
    this.state = 'woken';
    this.touchWakeKey('wake').catch(ignore);
  }

  /** Answers the waits that are leaving, and gives the others. */
  private staying(): [string, Wait][] {
    for (const [key, wait] of this.waits) {
      if (wait.isLeaving && this.waits.delete(key)) wait.resolve(fetchedOf([], 'empty'));
    }
    return [...this.waits];
  }

  async stop(): Promise<void> {
    await this.link.close();
    const { wakeKey } = this;
    if (wakeKey === undefined || this.wakeRenewedAt === -Infinity) return;
    this.wakeRenewedAt = -Infinity;
    const link = this.connections.linkFor(wakeKey);
    if (link.isReady) link.use((redis) => redis.del(wakeKey)).catch(ignore);
  }

  /** Gives that many streams until the end of this turn to join, which spares them a wake-up. */
  private readSoon(streams: number): void {
    this.state = 'starting';
    this.gathering = { streams, end: setImmediate(() => void this.read()) };
  }

  private async read(): Promise<void> {
    clearImmediate(this.gathering?.end);
    this.gathering = undefined;
    let asked = this.staying();
    let isBusy = false;
    try {
      if (asked.length === 0) return;
      if (this.wakeKey && performance.now() - this.wakeRenewedAt > WAKE_KEY_LIFE_MS / 2) {
        await this.touchWakeKey('renew');
        asked = this.staying();
        if (asked.length === 0) return;
      }
      this.state = 'blocked';
      const count = asked.reduce((least, [, wait]) => Math.min(least, wait.messages), Infinity);
      const reply = await this.link.read((redis, blockMs) =>
        this.block(redis, asked, count, blockMs),
      );
      this.failuresInARow = 0;
      this.deliver(asked, reply, count);
      isBusy = (reply?.[0]?.[1].length ?? 0) >= BUSY_ENTRIES;
    } catch (error) {
      this.fail(asked, error);
    } finally {
      if (asked.length > 0) this.readSoon(isBusy ? asked.length : Infinity);
      else this.state = 'idle';
    }
  }

  private block(
    redis: Redis,
    asked: [string, Wait][],
    count: number,
    blockMs: number,
  ): Promise<ReadReply> {
    const { group, consumer, takes } = this.spec;
    const keys = asked.map(([key]) => key);
    const ids = asked.map(([, wait]) => (takes ? '>' : wait.cursor));
    if (this.wakeKey) {
      keys.push(this.wakeKey);
      ids.push(takes ? '>' : this.wakeCursor);
    }
    const rest = ['COUNT', takes ? count : 1, 'BLOCK', blockMs, 'STREAMS', ...keys, ...ids];
    const reply = takes
      ? redis.callBuffer('xreadgroup', ['GROUP', group, consumer, ...rest])
      : redis.callBuffer('xread', rest);
    return reply as Promise<ReadReply>;
  }

  private deliver(asked: [string, Wait][], reply: ReadReply, count: number): void {
    const found = new Map(reply?.map(([key, entries]) => [key.toString(), entries]));
    this.wakeCursor = found.get(this.wakeKey ?? '')?.[0]?.[0].toString() ?? this.wakeCursor;
    const now = performance.now();
    for (const [key, wait] of asked) {
      const entries = found.get(key);
      if (entries === undefined && reply !== null && now - wait.since < BLOCK_MS) continue;
      this.waits.delete(key);
      const taken = this.spec.takes ? (entries ?? []).map(toDelivery) : [];
      const hasMore = this.spec.takes ? taken.length === count : entries !== undefined;
      wait.resolve(fetchedOf(taken, hasMore ? 'more' : 'empty'));
    }
  }

  /**
   * One missing stream or group fails the read of all. Each then fetches by itself, which repairs
   * what is missing or finds the error that is its own.
   */
  private fail(asked: [string, Wait][], error: unknown): void {
    this.wakeRenewedAt = -Infinity;
    const isAnswer = hasCode(error, 'REDIS') || hasCode(error, 'CONFLICT');
    this.hasCrossedSlots ||= this.spec.isShared && isCrossSlot(error);
    const mayRepair = isAnswer && (this.hasCrossedSlots || ++this.failuresInARow <= 2);
    for (const [key, wait] of asked) {
      this.waits.delete(key);
      if (mayRepair) wait.resolve(fetchedOf([], 'more'));
      else wait.reject(error);
    }
  }

  private async touchWakeKey(action: 'wake' | 'renew'): Promise<void> {
    const { wakeKey = '', spec } = this;
    if (this.link.isClosed) throw new RedisMqError('CLOSED', 'Reading has stopped.');
    const values = [wakeKey, spec.group, spec.consumer, WAKE_KEY_LIFE_MS, action];
    await this.connections.linkFor(wakeKey).use((redis) => WAKE.run(redis, 1, values));
    this.wakeRenewedAt = performance.now();
  }
}
