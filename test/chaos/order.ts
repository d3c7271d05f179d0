import type { Excuses } from './excuses.js';
import { groupBy, pairsOf, type History, type Run, type Violate } from './history.js';
import { keyOf } from './plan.mjs';

/** Longer than any fault and the recovery from it. A restart of its consumer may free a key later. */
const BLOCKED_SECONDS = 45;

/** Checks an ordered lane, whose `runs` are sorted by their start. */
export function checkOrder(history: History, excuses: Excuses, violate: Violate): void {
  const { lane, runs, deadLetters, emittedAt, workingSeconds } = history;
  const runsOf = groupBy(runs, ({ id }) => id);

  function checkSteps(ofKey: Run[], ids: number[]): void {
    const placeOf = new Map(ids.map((id, place) => [id, place]));
    for (const [previous, next] of pairsOf(ofKey)) {
      const [from, to] = [placeOf.get(previous.id)!, placeOf.get(next.id)!];
      const isInOrder =
        from <= to && ids.slice(from + 1, to).every((id) => excuses.isLostByRedis(id));
      if (!isInOrder && !excuses.forRepeat(previous, next)) {
        violate('out of order', next.id, previous, next);
      }
    }
  }

  /** No fault excuses a message that starts before those ahead of it have been finished once. */
  function checkFirstRuns(ids: number[]): void {
    let ahead: Run[] | undefined;
    for (const id of ids) {
      const own = runsOf.get(id)!;
      const first = own[0]!;
      const isFinished = (run: Run) =>
        run.end <= first.start &&
        (excuses.isLast(run) || (!run.outcome && deadLetters.has(run.id)));
      if (ahead && !ahead.some(isFinished)) {
        violate('overtook an unfinished message', id, ...ahead, first);
      }
      if (!excuses.isLostByRedis(id)) ahead = own;
    }
  }

  /** Faults may leave a group with no consumer at work, and that time does not count. */
  const isLong = (from: number, to: number) =>
    to - from > BLOCKED_SECONDS * 1000 &&
    workingSeconds.filter((at) => from <= at * 1000 && at * 1000 < to).length > BLOCKED_SECONDS;

  function checkProgress(exclusive: Run[]): void {
    for (const [previous, next] of pairsOf(exclusive)) {
      if (previous.end > next.start && !excuses.forRepeat(previous, next)) {
        violate('overlapped another of its key', next.id, previous, next);
      }
      const readyAt = Math.max(previous.end, emittedAt.get(next.id) ?? Infinity);
      if (isLong(readyAt, next.start)) violate('its key was blocked', next.id, previous, next);
    }
  }

  const keys = [...groupBy(runs, ({ id }) => keyOf(lane, id)).values()];
  for (const all of keys) {
    const ofKey = all.filter(({ id }) => !excuses.isRevived(id));
    const ids = [...new Set(ofKey.map(({ id }) => id))].sort((a, b) => a - b);
    checkSteps(ofKey, ids);
    checkFirstRuns(ids);
  }
  // On a list, order is for the whole list.
  (lane.mode === 'list' ? [runs] : keys).forEach(checkProgress);
}
