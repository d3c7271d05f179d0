/** How much work to hold beyond what is running: enough to cover a round trip, too little to hoard. */
const HORIZON_MS = 50;

/** How long handlers may keep the event loop to themselves. */
const BURST_MS = 2;
const MAX_BURST_STARTS = 4096;

/** Measures handlers, so that fast ones get large batches and slow ones only their free slots. */
export class Pace {
  private averageMs = Infinity;

  /** How many messages one slot gets through within the horizon. */
  get perSlot(): number {
    return Math.floor(HORIZON_MS / Math.max(this.averageMs, 0.001));
  }

  record(durationMs: number): void {
    const { averageMs } = this;
    this.averageMs =
      averageMs === Infinity ? durationMs : averageMs + (durationMs - averageMs) / 16;
  }

  reset(): void {
    this.averageMs = Infinity;
  }
}

/**
 * Breaks starts into bursts. Handlers that only compute never leave the microtask queue, and without
 * a break would keep timers, lease renewals and other patterns waiting.
 */
export class Bursts {
  private allowance = 1;
  private starts = 0;
  private beganAt = 0;
  private isResting = false;

  constructor(private readonly resume: () => void) {}

  /** If not, `resume` is called when starts may go on. */
  mayStart(now: number): boolean {
    if (this.isResting) return false;
    if (this.starts === 0) {
      this.beganAt = now;
      // A tick that is queued from a microtask runs when all microtasks are done.
      void Promise.resolve().then(() => process.nextTick(() => this.measure()));
    } else if (this.starts >= this.allowance || now - this.beganAt > BURST_MS) {
      this.isResting = true;
      setImmediate(() => {
        this.isResting = false;
        this.resume();
      });
      return false;
    }
    this.starts++;
    return true;
  }

  // The clock alone is not enough: behind a pipe or guard, a handler's work begins after its start.
  private measure(): void {
    const fitting = (this.starts * BURST_MS) / (performance.now() - this.beganAt);
    const limit = Math.min(Math.max(this.allowance, this.starts * 8), MAX_BURST_STARTS);
    this.allowance = Math.max(1, Math.min(Math.floor(fitting), limit));
    this.starts = 0;
  }
}
