import { hasCode } from '../core/errors.js';
import type { Link, Redis } from './link.js';

/** A slower answer says little about when Redis read its clock. */
const SAMPLE_MS = 100;

async function askTime(redis: Redis): Promise<number> {
  const [seconds, microseconds] = await redis.time();
  return Number(seconds) * 1000 + Number(microseconds) / 1000;
}

async function askInfo(redis: Redis): Promise<number> {
  return Number(/^server_time_usec:(\d+)/m.exec(await redis.info('server'))?.[1]) / 1000;
}

/** Redis's time, carried forward by the monotonic clock, which nobody can set. */
export class Clock {
  private offsetMs: number | undefined;

  now(): number {
    return Math.round(performance.now() + (this.offsetMs ?? performance.timeOrigin));
  }

  /** Pub/Sub works for a user who may not ask the time, so a refusal is no failure. */
  async sample(link: Link): Promise<void> {
    for (const ask of [askTime, askInfo]) {
      const askedAt = performance.now();
      try {
        this.adjust(await link.use(ask), askedAt);
        return;
      } catch (error) {
        if (!hasCode(error, 'FORBIDDEN')) throw error;
      }
    }
  }

  private adjust(time: number, askedAt: number): void {
    if (Number.isNaN(time)) return;
    const tookMs = performance.now() - askedAt;
    // Even a slow answer can prove the offset wrong, as after the machine has slept.
    const readAfterMs = time - (this.offsetMs ?? Infinity) - askedAt;
    const agrees = readAfterMs >= 0 && readAfterMs <= tookMs;
    if (tookMs > SAMPLE_MS && agrees) return;
    // Counted from the question: the answer may have waited for a busy event loop.
    this.offsetMs = time - askedAt - Math.min(tookMs, SAMPLE_MS) / 2;
  }
}
