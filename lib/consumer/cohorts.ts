import { Alarm } from '../core/timing.js';

/** So many upkeeps together keep Redis for a few milliseconds. */
const COHORT_SIZE = 16;

/** Quiet queues whose upkeep falls due at one moment, so that one command can do it for all. */
export class Cohort {
  size = 0;
  private readonly waiting = new Set<() => void>();
  /** Chosen at random, so that many cohorts do not all come due together. */
  private readonly phaseMs: number;
  private readonly alarm = new Alarm(() => this.ring());

  constructor(private readonly periodMs: number) {
    this.phaseMs = performance.now() - 0.9 * periodMs * Math.random();
  }

  /** Calls back once, within the period. */
  join(onDue: () => void): void {
    const { periodMs } = this;
    this.waiting.add(onDue);
    // A timer may ring a little early, which must not make the same moment come twice.
    const sinceMs = (performance.now() - this.phaseMs + periodMs / 100) % periodMs;
    if (!this.alarm.isSet) this.alarm.within(periodMs * 1.01 - sinceMs);
  }

  leave(onDue: () => void): void {
    if (this.waiting.delete(onDue) && this.waiting.size === 0) this.alarm.clear();
  }

  private ring(): void {
    const due = [...this.waiting];
    this.waiting.clear();
    for (const onDue of due) onDue();
  }
}

/** One server's cohorts. */
export class Cohorts {
  private readonly newest = new Map<number, Cohort>();

  assign(periodMs: number): Cohort {
    const last = this.newest.get(periodMs);
    const cohort = last && last.size < COHORT_SIZE ? last : new Cohort(periodMs);
    this.newest.set(periodMs, cohort);
    cohort.size++;
    return cohort;
  }
}
