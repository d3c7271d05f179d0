import type { ErrorDetails } from '../core/errors.js';
import type { Change } from '../core/queue.js';

export interface EncodedChanges {
  changes: (string | number | boolean)[];
  /** As JSON. A run of dead letters with the same error shares one. */
  errors: string[];
  doneCount: number;
}

const isSame = (left: ErrorDetails, right: ErrorDetails | undefined): boolean =>
  left.name === right?.name && left.message === right.message && left.stack === right.stack;

/** Changes in the form that redis/lua/settle.lua describes. */
export function encodeChanges(given: readonly Change[]): EncodedChanges {
  const changes: EncodedChanges['changes'] = [];
  const errors: string[] = [];
  let lastError: ErrorDetails | undefined;
  let doneCount = 0;
  for (const { verdict, ref, line, count, release } of given) {
    changes.push(ref, line ?? false, release, verdict.kind);
    if (verdict.kind === 'keep') {
      changes.push(verdict.failures, verdict.crashes, verdict.delayMs);
    } else if (verdict.kind === 'dead') {
      if (!isSame(verdict.error, lastError)) errors.push(JSON.stringify(verdict.error));
      lastError = verdict.error;
      changes.push(verdict.failures, verdict.id, errors.length);
    } else {
      changes.push(count, 0, 0);
      if (verdict.kind === 'done') doneCount += count;
    }
  }
  return { changes, errors, doneCount };
}
