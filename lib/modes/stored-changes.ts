import type { Change } from '../core/queue.js';

export interface EncodedChanges {
  changes: (string | number | boolean)[];
  /** As JSON. A run of dead letters with the same error shares one. */
  errors: string[];
  /** As JSON, by ref. */
  notes: Record<string, string> | undefined;
  /** How many messages behind a kept one have a note, by its ref. */
  annotated: Record<string, number> | undefined;
  doneCount: number;
}

/** Changes in the form that redis/lua/settle.lua describes. */
export function encodeChanges(given: readonly Change[]): EncodedChanges {
  const changes: EncodedChanges['changes'] = [];
  const errors: string[] = [];
  let notes: EncodedChanges['notes'];
  let annotated: EncodedChanges['annotated'];
  let doneCount = 0;
  for (const { verdict, ref, line, count, release, laterNotes } of given) {
    changes.push(ref, line ?? false, release, verdict.kind);
    if ('note' in verdict && verdict.note) (notes ??= {})[ref] = JSON.stringify(verdict.note);
    for (const [laterRef, note] of laterNotes ? Object.entries(laterNotes) : []) {
      (notes ??= {})[laterRef] = JSON.stringify(note);
      (annotated ??= {})[ref] = (annotated[ref] ?? 0) + 1;
    }
    if (verdict.kind === 'keep') {
      changes.push(verdict.failures, verdict.crashes, verdict.delayMs);
    } else if (verdict.kind === 'dead') {
      const error = JSON.stringify(verdict.error);
      if (error !== errors.at(-1)) errors.push(error);
      changes.push(verdict.failures, verdict.id, errors.length);
    } else {
      changes.push(count, 0, 0);
      if (verdict.kind === 'done') doneCount += count;
    }
  }
  return { changes, errors, notes, annotated, doneCount };
}
