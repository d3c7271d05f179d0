import { setTimeout as pause } from 'node:timers/promises';
import { hasCode } from './errors.js';

/** The longest delay that `setTimeout` honours. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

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

/** Waits for `work` to settle, but no longer than `limitMs`. */
export async function waitAtMost(
  limitMs: number,
  work: Promise<unknown>,
  mode?: 'unref',
): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const limit = new Promise((resolve) => {
    timer = setTimeout(resolve, Math.min(limitMs, MAX_TIMER_MS));
    if (mode === 'unref') timer.unref();
  });
  await Promise.race([work.catch(ignore), limit]);
  clearTimeout(timer);
}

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
