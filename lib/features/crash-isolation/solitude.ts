import { setTimeout as pause } from 'node:timers/promises';
import type { ExecutorControls } from '../../consumer/hooks.js';

/** Suspects are rare, so looking now and then is cheaper than being told of every call. */
const POLL_MS = 5;
/** How long a suspect waits for the running handlers to end. */
const QUIET_WITHIN_MS = 500;
/** The others are not held back again for this many times as long as they have been. */
const REST_FACTOR = 4;

/** Keeps a server's other handlers from starting while one suspect runs, for as long as they can bear it. */
class Solitude {
  private isKept = false;
  private heldBackSince = Infinity;
  private endsAt = Infinity;
  private restsUntil = -Infinity;

  constructor(private readonly executors: readonly ExecutorControls[]) {}

  private get mustEnd(): boolean {
    return performance.now() >= this.endsAt;
  }

  /** Whether a handler may start. If not, it is let through within `patienceMs`. */
  admits(now: number, patienceMs: number): boolean {
    if (!this.isKept) return true;
    this.heldBackSince = Math.min(this.heldBackSince, now);
    this.endsAt = Math.min(this.endsAt, now + patienceMs);
    return false;
  }

  async admitted(patienceMs: number): Promise<void> {
    while (!this.admits(performance.now(), patienceMs))
      await pause(POLL_MS, undefined, { ref: false });
  }

  /** Resolves to whether nothing else runs. If so, `end` has to be called. */
  async begin(): Promise<boolean> {
    if (this.isKept || performance.now() < this.restsUntil) return false;
    const givesUpAt = performance.now() + QUIET_WITHIN_MS;
    const isQuiet = (): boolean => this.executors.every(({ activeCalls }) => activeCalls === 0);
    this.isKept = true;
    await this.until(() => isQuiet() || performance.now() >= givesUpAt);
    if (!isQuiet()) this.end();
    return this.isKept;
  }

  /** Resolves once `isOver` says so, or the others can wait no longer. */
  async until(isOver: () => boolean): Promise<void> {
    while (!isOver() && !this.mustEnd) await pause(POLL_MS, undefined, { ref: false });
  }

  end(): void {
    const now = performance.now();
    this.restsUntil = now + Math.max(now - this.heldBackSince, 0) * REST_FACTOR;
    [this.isKept, this.heldBackSince, this.endsAt] = [false, Infinity, Infinity];
    for (const executor of this.executors) executor.startMore();
  }
}

const ofServers = new WeakMap<object, Solitude>();

export function solitudeOf(executors: readonly ExecutorControls[]): Solitude {
  const solitude = ofServers.get(executors) ?? new Solitude(executors);
  ofServers.set(executors, solitude);
  return solitude;
}
