import type { Change } from '../core/queue.js';

export interface EncodedChanges {
  changes: (string | number | boolean)[];
  /** Each error's JSON, once however many messages it killed. */
  errors: string[];
  doneCount: number;
}

/** Changes in the form that redis/lua/settle.lua describes. */
export function encodeChanges(given: readonly Change[]): EncodedChanges {
  const changes: EncodedChanges['changes'] = [];
  const errorPlaces = new Map<string, number>();
  let doneCount = 0;
  for (const { verdict, ref, line, count, release } of given) {
    changes.push(ref, line ?? false, release, verdict.kind);
    if (verdict.kind === 'keep') {
      changes.push(verdict.failures, verdict.crashes, verdict.delayMs);
    } else if (verdict.kind === 'dead') {
      const error = JSON.stringify(verdict.error);
      const place = errorPlaces.get(error) ?? errorPlaces.size + 1;
      errorPlaces.set(error, place);
      changes.push(verdict.failures, verdict.id, place);
    } else {
      changes.push(count, 0, 0);
      if (verdict.kind === 'done') doneCount += count;
    }
  }
  return { changes, errors: [...errorPlaces.keys()], doneCount };
}
