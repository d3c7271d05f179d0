import { pushTuple } from '../core/extensions.js';
import type { Change } from '../core/queue.js';
import { CHANGE } from './protocol.js';

export interface EncodedChanges {
  changes: (string | number | boolean)[];
  /** As JSON. A run of changes with the same error shares one. */
  errors: string[];
  /** As JSON, by ref. */
  notes: Record<string, string> | undefined;
  doneCount: number;
}

/** Changes as settle.lua takes them. */
export function encodeChanges(given: readonly Change[]): EncodedChanges {
  const changes: EncodedChanges['changes'] = [];
  const errors: string[] = [];
  let notes: EncodedChanges['notes'];
  let doneCount = 0;
  for (const { verdict, ref, lane = false, count, release, laterNotes } of given) {
    const { kind } = verdict;
    const change = {
      ref,
      lane,
      release,
      kind,
      count,
      failures: 0,
      crashes: 0,
      delayMs: 0,
      id: 0 as string | 0,
      error: 0,
    };
    if (verdict.kind === 'keep') {
      change.failures = verdict.failures;
      change.crashes = verdict.crashes;
      change.delayMs = verdict.delayMs;
    } else if (verdict.kind === 'failed') {
      const error = JSON.stringify(verdict.error);
      if (error !== errors.at(-1)) errors.push(error);
      change.failures = verdict.failures;
      change.id = verdict.id;
      change.error = errors.length;
    } else if (kind === 'done') {
      doneCount += count;
    }
    pushTuple(changes, CHANGE, change);
    if ('note' in verdict && verdict.note) (notes ??= {})[ref] = JSON.stringify(verdict.note);
    for (const laterRef in laterNotes)
      (notes ??= {})[laterRef] = JSON.stringify(laterNotes[laterRef]);
  }
  return { changes, errors, notes, doneCount };
}
