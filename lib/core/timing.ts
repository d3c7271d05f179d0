import { setTimeout as pause } from 'node:timers/promises';
import { hasCode } from './errors.js';

/** The longest delay that `setTimeout` honours. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Times are added to the epoch inside Redis, where a number keeps only 14 digits. */
export const MAX_SPAN_MS = 100 * 365 * 24 * 3_600_000;

/** One timer that keeps the earliest of the times it is given. */
export class Alarm {
  private timer: NodeJS.Timeout | undefined;
  private ringsAt = Infinity;

  constructor(private readonly ring: () => void) {}

  get isSet(): boolean {
    return this.timer !== undefined;
  }

  within(delayMs: number): void {
    const at = performance.now() + delayMs;
    if (at >= this.ringsAt) return;
    this.clear();
    this.ringsAt = at;
    this.timer = setTimeout(
      () => {
        this.clear();
        this.ring();
      },
      Math.min(Math.max(Math.ceil(delayMs), 0), MAX_TIMER_MS),
    );
  }

  clear(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.ringsAt = Infinity;
  }
}

const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 500;
const FORGET_AFTER_MS = 3000;

/**
 * Pauses between tries that grow while failures keep coming. Time resets it rather than success,
 * since a loop in which only one step fails would otherwise spin.
 */
export class Backoff {
  private pauseMs = 0;
  private failedAt = -Infinity;

  next(): number {
    const now = performance.now();
    const isRepeat = now - this.failedAt < FORGET_AFTER_MS;
    this.failedAt = now;
    this.pauseMs = isRepeat ? Math.min(this.pauseMs * 2, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    return this.pauseMs;
  }
}

/** Tries `work` again after each `UNAVAILABLE`, for as long as `isWanted` says so. */
export async function retryWhileUnavailable<T>(
  work: () => Promise<T>,
  isWanted: () => boolean,
): Promise<T> {
  const backoff = new Backoff();
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, 'UNAVAILABLE') || !isWanted()) throw error;
    }
    await pause(backoff.next(), undefined, { ref: false });
  }
}

/** Settles as `work` does, or after `limitMs` as `onLate` does. The work itself goes on. */
export async function withTimeout<T>(
  limitMs: number,
  work: Promise<T>,
  onLate: () => Promise<T>,
  ref = true,
): Promise<T> {
  const timer = new AbortController();
  const late = pause(Math.max(Math.min(limitMs, MAX_TIMER_MS), 0), undefined, {
    ref,
    signal: timer.signal,
  });
  try {
    return await Promise.race([work, late.then(onLate)]);
  } finally {
    timer.abort();
  }
}

/** Waits for `work` to settle, however it does, but no longer than `limitMs`. */
export const waitAtMost = (
  limitMs: number,
  work: Promise<unknown>,
  mode?: 'unref',
): Promise<void> =>
  withTimeout(limitMs, work.then(ignore, ignore), () => Promise.resolve(), mode !== 'unref');

/** Lets callers wait for a condition that its owner re-checks whenever its state changes. */
export class Condition {
  private waiters: (() => void)[] = [];

  constructor(private readonly holds: () => boolean) {}

  wait(): Promise<void> {
    return this.holds() ? Promise.resolve() : new Promise((resolve) => this.waiters.push(resolve));
  }

  check(): void {
    if (this.waiters.length === 0 || !this.holds()) return;
    for (const resolve of this.waiters.splice(0)) resolve();
  }
}

export function ignore(): void {
  // For failures that another path reports or repairs.
}
