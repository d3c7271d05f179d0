import { hasCode } from '../core/errors.js';
import type { Link, Redis } from './link.js';

/** A slower answer says little about when Redis read its clock. */
const SAMPLE_MS = 100;
/** A smaller difference may be a slow answer. */
const STEP_MS = 5000;
/** For this long after a step forward, scripts that remove what is overdue go by the time before it. */
const CAUTION_MS = 600_000;
/** Every process has seen a step by then. */
const NOTICED_WITHIN_MS = 5000;

/** A clock that nobody has read for this long is no longer kept up, since some hosts bill each command. */
const DISUSE_MS = 30_000;

async function askTime(redis: Redis): Promise<number> {
  const [seconds, microseconds] = await redis.time();
  return Number(seconds) * 1000 + Number(microseconds) / 1000;
}

async function askInfo(redis: Redis): Promise<number> {
  return Number(/^server_time_usec:(\d+)/m.exec(await redis.info('server'))?.[1]) / 1000;
}

/** A node's time, carried forward by the monotonic clock, which nobody can set. */
export class Clock {
  /** It has not been kept up, and may have missed a step. */
  isStale = false;
  private readAt = performance.now();
  private freshening: Promise<void> | undefined;
  private offsetMs: number | undefined;
  private dateOffsetMs = 0;
  /** The last step of the node's clock, and what that read just after it. */
  private step = { byMs: 0, to: -Infinity };

  /** Until its first sample, a node is taken to agree with `other`. */
  constructor(other?: Clock) {
    this.offsetMs = other?.offsetMs;
    this.dateOffsetMs = other?.dateOffsetMs ?? 0;
  }

  get isSet(): boolean {
    return this.offsetMs !== undefined;
  }

  /**
   * Without a `deadline`, the time to count one from; with it, the time to compare it with. Around a
   * step, both err towards a deadline that has not passed.
   */
  now(deadline?: number): number {
    this.readAt = performance.now();
    const now = Math.round(this.readAt + (this.offsetMs ?? performance.timeOrigin));
    const { byMs, to } = this.step;
    const goesByOldTime =
      deadline === undefined
        ? byMs < 0 && now < to + NOTICED_WITHIN_MS
        : byMs > 0 && deadline <= to;
    return goesByOldTime ? now - byMs : now;
  }

  /** For `commands.deadlineTime`, which has one time for all deadlines. */
  cautiousNow(): number {
    return this.now(this.now() - CAUTION_MS);
  }

  /** If not, it goes stale. */
  isInUse(): boolean {
    const isInUse = performance.now() - this.readAt < DISUSE_MS;
    this.isStale ||= !isInUse;
    return isInUse;
  }

  /** Counts as a use, and takes a sample if it is stale. */
  async freshen(link: Link): Promise<void> {
    this.readAt = performance.now();
    if (!this.isStale) return;
    await (this.freshening ??= this.sample(link).finally(() => (this.freshening = undefined)));
  }

  /** Pub/Sub works for a user who may not ask the time, so a refusal is no failure. */
  async sample(link: Link): Promise<void> {
    for (const ask of [askTime, askInfo]) {
      const askedAt = performance.now();
      try {
        this.adjust(await link.use(ask), askedAt);
        break;
      } catch (error) {
        if (!hasCode(error, 'FORBIDDEN')) throw error;
      }
    }
    this.isStale = false;
  }

  private adjust(time: number, askedAt: number): void {
    if (Number.isNaN(time)) return;
    const tookMs = performance.now() - askedAt;
    // Even a slow answer can prove the offset wrong, as after the machine has slept.
    const readAfterMs = time - (this.offsetMs ?? Infinity) - askedAt;
    const agrees = readAfterMs >= 0 && readAfterMs <= tookMs;
    if (tookMs > SAMPLE_MS && agrees) return;
    // Counted from the question: the answer may have waited for a busy event loop.
    const offsetMs = time - askedAt - Math.min(tookMs, SAMPLE_MS) / 2;
    const dateOffsetMs = Date.now() - performance.now();
    const byMs = Math.round(offsetMs - (this.offsetMs ?? offsetMs));
    // If this machine's date has jumped as far, then it has slept, and the time has really passed.
    const hasSlept = byMs > 0 && Math.abs(dateOffsetMs - this.dateOffsetMs - byMs) < STEP_MS;
    if (Math.abs(byMs) > STEP_MS + tookMs && !hasSlept) this.step = { byMs, to: time };
    [this.offsetMs, this.dateOffsetMs] = [offsetMs, dateOffsetMs];
  }
}
