import type { Job, Jobs, Outcome } from './job.js';

/**
 * This many failures with no success between them mean an outage rather than bad items. It is enough
 * to reach a single item of the largest batch, and with one call for each part that then remains
 * stays below forty calls.
 */
const OUTAGE_FAILURES = 24;

/** Narrows a failed batch down to its bad items, in order. */
export class Bisection {
  /** Shared by the items' retry delays, so that they come back as a batch. */
  readonly jitter = Math.random();
  /** The parts that have yet to run, the next one last. */
  private readonly parts: (readonly Job[])[] = [];
  private failuresInARow = 0;

  /** Takes a part's outcome. Returns whether its halves are to run in its place. */
  splits(jobs: Jobs, outcome: Outcome): boolean {
    const { kind } = outcome;
    if ('isOfAll' in outcome) return false;
    if (kind === 'success') this.failuresInARow = 0;
    if (kind === 'failure') this.failuresInARow++;
    const isWorthIt =
      kind === 'reject' || (kind === 'failure' && this.failuresInARow < OUTAGE_FAILURES);
    if (jobs.length === 1 || !isWorthIt) return false;
    const middle = Math.ceil(jobs.length / 2);
    this.parts.push(jobs.slice(middle), jobs.slice(0, middle));
    return true;
  }

  /** Leaves out jobs that are gone, such as those behind a retry of their ordered key. */
  next(): Jobs | undefined {
    for (let part = this.parts.pop(); part; part = this.parts.pop()) {
      const [first, ...rest] = part.filter((job) => !job.isGone);
      if (first) return [first, ...rest];
    }
    return undefined;
  }
}
