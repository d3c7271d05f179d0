import { Excuses } from './excuses.js';
import { groupBy, pairsOf, type Fault, type History, type Run, type Violate } from './history.js';
import { checkOrder } from './order.js';
import { checkDelay, checkRate } from './pace.js';
import { ATTEMPTS } from './plan.mjs';

export interface Findings {
  violations: { rule: string; id: number; emittedAt: number | undefined; runs: Run[] }[];
  /** How many duplicates each fault explains. */
  duplicates: Map<Fault, number>;
  /** Confirmed messages that were never finished, and whose writes Redis is shown to have lost. */
  lostByRedis: number;
}

/** Holds a history against the promises. */
export function check(unsorted: History): Findings {
  const history = { ...unsorted, runs: unsorted.runs.toSorted((a, b) => a.start - b.start) };
  const { lane, confirmed, refused, deadLetters, faults } = history;
  const runsOf = groupBy(history.runs, ({ id }) => id);
  const excuses = new Excuses(history);
  const findings: Findings = { violations: [], duplicates: new Map(), lostByRedis: 0 };
  const violate: Violate = (rule, id, ...runs) =>
    void findings.violations.push({ rule, id, emittedAt: history.emittedAt.get(id), runs });

  const wasClosing = ({ process, end }: Run) =>
    faults.some(
      (fault) => fault.name.endsWith('SIGTERM') && fault.process === process && fault.start <= end,
    );

  function isRetry(previous: Run, next: Run): boolean {
    if (previous.outcome !== 'failure' || previous.end > next.start) return false;
    // Each copy counts its own attempts, and a failure during shutdown counts for none.
    if (lane.copies === 'handler') return true;
    if (next.attempt === previous.attempt) return wasClosing(previous);
    return next.attempt === previous.attempt + 1 && !excuses.isLast(previous);
  }

  function checkDelivery(): void {
    for (const id of confirmed) {
      const own = runsOf.get(id) ?? [];
      if (own.some(({ outcome }) => outcome === 'success') || deadLetters.has(id)) continue;
      if (excuses.isLostByRedis(id)) findings.lostByRedis++;
      else violate('lost', id, ...own);
    }
    for (const id of refused) {
      if (runsOf.has(id)) violate('ran although its emit was refused', id, ...runsOf.get(id)!);
    }
    for (const [id, error] of deadLetters) {
      const own = runsOf.get(id) ?? [];
      const hasFailed = own.some((run) =>
        run.outcome === 'failure'
          ? excuses.isLast(run)
          : run.attempt === ATTEMPTS && excuses.forFailedForward(run),
      );
      const wasCutShort = error.includes('processes died') && own.some(({ outcome }) => !outcome);
      if (!hasFailed && !wasCutShort) violate('dead letter without cause', id, ...own);
    }
  }

  function checkDuplicates(): void {
    for (const [id, own] of runsOf) {
      for (const [previous, next] of pairsOf(own)) {
        if (isRetry(previous, next)) continue;
        const fault =
          excuses.forRepeat(previous, next) ??
          excuses.forFailedForward(previous) ??
          excuses.forSecondCopy(own, previous) ??
          excuses.forTornCopy(next) ??
          excuses.forSecondForward(id, previous);
        if (fault) findings.duplicates.set(fault, (findings.duplicates.get(fault) ?? 0) + 1);
        else violate('duplicate without a fault', id, previous, next);
      }
    }
  }

  checkDelivery();
  checkDuplicates();
  if (lane.keys) checkOrder(history, excuses, violate);
  if (lane.delayMs) checkDelay(history, excuses, violate);
  if (history.rateLimit) checkRate(history, excuses, violate);
  return findings;
}
