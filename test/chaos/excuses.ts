import { groupBy, type Fault, type History, type Run } from './history.js';
import { ATTEMPTS, fateOf } from './plan.mjs';

/** How long after a handler's end its ACK may still be unwritten, on a busy machine. */
export const ACK_WINDOW_MS = 2000;

/** Says which fault, if any, explains what a lane's handlers did. */
export class Excuses {
  /** Those of processes, which are the likelier cause, and then those of the lane's part of Redis. */
  readonly faults: Fault[];
  private readonly sourceRunsOf: Map<number, Run[]>;

  constructor(private readonly history: History) {
    const { lane, faults, sourceRuns = [] } = history;
    const hit = (pattern: string) => pattern === lane.pattern || pattern === lane.forwardsTo;
    this.faults = [
      ...faults.filter(({ process }) => process !== undefined),
      ...faults.filter(({ lanes }) => lanes?.some(hit)),
    ];
    this.sourceRunsOf = groupBy(sourceRuns, ({ id }) => id);
  }

  /** A fault that began before `next`, and hit either run's process, or Redis, while it was held. */
  forRepeat(previous: Run, next: Run): Fault | undefined {
    return this.faults.find(
      (fault) =>
        fault.mayRepeat &&
        fault.start <= next.start &&
        (this.hits(fault, previous) || (fault.process !== undefined && this.hits(fault, next))),
    );
  }

  /** A handler that succeeded has failed after all if its forward could not be stored. */
  forFailedForward(run: Run): Fault | undefined {
    if (!this.history.lane.forwardsTo || run.outcome !== 'success') return undefined;
    return this.faults.find((fault) => fault.refusesWrites && this.hits(fault, run));
  }

  /** A message that ran or was emitted at a torn AOF may be stored twice since, and so run again, however late. */
  forSecondCopy(own: Run[], previous: Run): Fault | undefined {
    const before = own[own.indexOf(previous) - 1];
    const emittedAt = this.history.emittedAt.get(previous.id) ?? Infinity;
    // Its first run is then the one that counts: a further copy needs another fault.
    const wasWaiting = (fault: Fault) =>
      !before &&
      this.hits(fault, { ...previous, calledAt: undefined, start: emittedAt, end: emittedAt });
    return this.faults.find(
      (fault) => fault.tears && (before ? this.hits(fault, before) : wasWaiting(fault)),
    );
  }

  /** The AOF shows that a torn script was moving the message. Each copy then has attempts of its own. */
  forTornCopy({ id, start }: Run): Fault | undefined {
    const { copied, torn } = this.history;
    if (!copied.has(id) && !torn.has(id)) return undefined;
    return this.faults.findLast((fault) => fault.tears && fault.start <= start);
  }

  /** A source that Redis forgot and was sent again is another message, whose forward is new too. */
  forSecondForward(id: number, previous: Run): Fault | undefined {
    const { faults, lane } = this.history;
    const earlier = this.sourceRunsOf.get(id)?.slice(0, -1) ?? [];
    return faults.find(
      (fault) =>
        fault.forgets &&
        fault.lanes?.some((pattern) => [lane.pattern, lane.forwardedFrom].includes(pattern)) &&
        // The source's ACK follows the forward, which another fault may have held up.
        earlier.some((run) => this.hits(fault, run) || this.hits(fault, previous)),
    );
  }

  /** The logs must show the loss, and there must have been a fault that could cause it. */
  isLostByRedis(id: number): boolean {
    const { forgotten, emittedAt } = this.history;
    // A group whose cursor has passed a revived entry never reads it.
    if (!forgotten.has(id)) return this.isRevived(id);
    return this.faults.some(({ forgets, end }) => forgets && end >= (emittedAt.get(id) ?? 0));
  }

  /** Redis dropped its emit at one restart and brought it back at the next, when others had gone ahead. */
  isRevived(id: number): boolean {
    const { torn, emittedAt } = this.history;
    const at = emittedAt.get(id) ?? -Infinity;
    const wasUnderWay = ({ start, end }: Fault) => start - ACK_WINDOW_MS <= at && at <= end;
    return torn.has(id) && this.faults.some((fault) => fault.tears && wasUnderWay(fault));
  }

  /** Whether the message needs no further run after this one. */
  isLast({ id, outcome, attempt }: Run): boolean {
    const { lane, seed } = this.history;
    if (outcome !== 'failure') return outcome === 'success';
    return attempt === ATTEMPTS || fateOf(lane, id, seed) === 'is rejected';
  }

  private hits(fault: Fault, run: Run): boolean {
    return (
      (fault.process ?? run.process) === run.process &&
      (run.calledAt ?? run.start) <= fault.end + ACK_WINDOW_MS &&
      fault.start <= this.acknowledgedBy(run)
    );
  }

  private acknowledgedBy(run: Run): number {
    let time = run.end + ACK_WINDOW_MS;
    for (const { delaysAcks, start, end, process = run.process } of this.faults) {
      if (delaysAcks && process === run.process && start <= time)
        time = Math.max(time, end + ACK_WINDOW_MS);
    }
    return time;
  }
}
