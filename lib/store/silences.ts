/** A contested queue has its upkeep at least this often. A longer gap was a stall of our own. */
const LONGEST_GAP_MS = 3500;

export interface Silence {
  leaseEnd: number;
  silentMs: number;
}

/**
 * For how long each peer that holds messages has not renewed its lease. It counts by this process's
 * timer, and only while Redis can be reached, so neither a step of a clock nor an outage adds to it.
 */
export class Silences {
  private known: Record<string, Silence> = {};
  private lookedAt: number | undefined;

  /** What to ask with, supposing that nobody has renewed since the last answer. */
  soFar(): Record<string, Silence> {
    const gapMs = Math.min(performance.now() - (this.lookedAt ?? Infinity), LONGEST_GAP_MS);
    const longer = ([name, { leaseEnd, silentMs }]: [string, Silence]): [string, Silence] => [
      name,
      { leaseEnd, silentMs: silentMs + Math.max(Math.floor(gapMs), 0) },
    ];
    return Object.fromEntries(Object.entries(this.known).map(longer));
  }

  /** `asked` is what `soFar` gave for the call that found `holders`. */
  note(asked: Record<string, Silence>, holders: Record<string, number>): void {
    const present = ([name, leaseEnd]: [string, number]): [string, Silence] => [
      name,
      asked[name]?.leaseEnd === leaseEnd ? asked[name] : { leaseEnd, silentMs: 0 },
    ];
    this.known = Object.fromEntries(Object.entries(holders).map(present));
    this.lookedAt = performance.now();
  }

  interrupt(): void {
    this.lookedAt = undefined;
  }
}
