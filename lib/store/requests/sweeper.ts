import { setTimeout as pause } from 'node:timers/promises';
import { hasCode } from '../../core/errors.js';
import { MAX_ARGUMENTS } from '../../core/mode.js';
import { ignore } from '../../core/timing.js';
import type { Connections } from '../../redis/connections.js';
import type { Redis } from '../../redis/link.js';
import { Script } from '../script.js';

const SWEEP = Script.of('store/requests/sweep');

const GAP_MS = 5000;
/** From a request's deadline until a sweep has surely removed it. */
const REMOVED_WITHIN_MS = 20_000;

interface Watch {
  /** Whether requests have come since the last sweep began. */
  isFresh: boolean;
  /** For a caller: how long its requests live. */
  timeoutMs: number | undefined;
  /** For a process that only stands in: when the requests that it found will be gone. */
  endsAt: number;
}

/** Sweeps each pattern on which this process has met requests, for as long as any are stored. */
export class RequestSweeper {
  private readonly watches = new Map<string, Watch>();

  constructor(private readonly connections: Connections) {}

  /** A caller gives its `timeoutMs`, and lists the pattern for whoever comes after it. */
  watch(pattern: string, timeoutMs?: number): void {
    const watch = this.watches.get(pattern) ?? this.begin(pattern, timeoutMs ? GAP_MS : 0);
    watch.isFresh = true;
    watch.endsAt = Infinity;
    if (timeoutMs === undefined || watch.timeoutMs !== undefined) return;
    watch.timeoutMs = timeoutMs;
    this.list(pattern, timeoutMs).catch(ignore);
  }

  /** For requests that another program stored, and so did not list. */
  async adopt(
    pattern: string,
    requests: readonly { ref: string; expiresAt: number }[],
  ): Promise<void> {
    const key = this.connections.keys.requests(pattern);
    const members = requests.flatMap(({ ref, expiresAt }) => [
      0,
      `${Math.ceil(expiresAt)} ${ref} ${ref}`,
    ]);
    while (members.length > 0) {
      const some = members.splice(0, MAX_ARGUMENTS);
      await this.use(key, (redis) => redis.zadd(key, ...some));
    }
    this.watch(pattern);
  }

  /** Stands in for callers that may have ended before their requests did. */
  async takeOver(): Promise<void> {
    const key = this.connections.keys.requestedPatterns;
    const listed = await this.use(key, (redis) => redis.zrange(key, '0', '-1', 'WITHSCORES'));
    for (let index = 0; index < listed.length; index += 2) {
      const pattern = listed[index] as string;
      if (!this.watches.has(pattern)) this.begin(pattern, 0).endsAt = Number(listed[index + 1]);
    }
  }

  private begin(pattern: string, delayMs: number): Watch {
    const watch = { isFresh: false, timeoutMs: undefined, endsAt: Infinity };
    this.watches.set(pattern, watch);
    void this.follow(pattern, watch, delayMs);
    return watch;
  }

  private async follow(pattern: string, watch: Watch, delayMs: number): Promise<void> {
    let isOver = false;
    for (let waitMs = delayMs; !isOver; waitMs = GAP_MS) {
      await pause(waitMs, undefined, { ref: false });
      if (this.connections.isClosed) return;
      watch.isFresh = false;
      // A user who may not sweep leaves it to the consumers.
      const isDone = await this.sweep(pattern, watch).catch(
        (error: unknown) => !hasCode(error, 'UNAVAILABLE'),
      );
      isOver = isDone && !(watch.isFresh as boolean);
    }
    this.watches.delete(pattern);
  }

  /** Returns whether nothing is left for this process to remove. */
  private async sweep(pattern: string, watch: Watch): Promise<boolean> {
    const { keys } = this.connections;
    const [queue, base] = [keys.queue(pattern), keys.base(pattern)];
    let step: { more?: object; isEmpty?: boolean } = { more: {} };
    await this.connections.freshenClock(queue);
    while (step.more) {
      const now = this.connections.clockFor(queue).cautiousNow();
      const values = [queue, base, JSON.stringify(step.more), keys.closingTag(pattern), now];
      const reply = await this.use(queue, (redis) => SWEEP.run(redis, 2, values));
      step = JSON.parse(String(reply)) as typeof step;
    }
    if (step.isEmpty && !watch.isFresh) {
      await this.use(keys.requestedPatterns, (redis) =>
        redis.zrem(keys.requestedPatterns, pattern),
      );
    }
    const isEnded = step.isEmpty === true && !watch.isFresh;
    if (!isEnded && watch.timeoutMs !== undefined) await this.list(pattern, watch.timeoutMs);
    return isEnded || this.connections.now() > watch.endsAt;
  }

  private list(pattern: string, timeoutMs: number): Promise<unknown> {
    const key = this.connections.keys.requestedPatterns;
    const goneAt = Math.ceil(this.connections.now() + timeoutMs + REMOVED_WITHIN_MS);
    return this.use(key, (redis) => redis.zadd(key, 'GT', goneAt, pattern));
  }

  private async use<T>(key: string, commands: (redis: Redis) => Promise<T>): Promise<T> {
    return this.connections.linkFor(key).use(commands);
  }
}
