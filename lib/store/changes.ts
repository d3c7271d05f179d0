import type { ErrorDetails } from '../core/errors.js';
import { pushTuple } from '../core/extensions.js';
import type { Change } from '../core/queue.js';
import { CHANGE } from './protocol.js';

export interface EncodedChanges {
  changes: (string | number | boolean)[];
  /** Each with its stack's frames apart, both as JSON. A run of changes with the same error shares one. */
  errors: { json: string; frames: string }[];
  /** As JSON, by ref. */
  notes: Record<string, string> | undefined;
  doneCount: number;
}

function encodeError(error: ErrorDetails): EncodedChanges['errors'][number] {
  const [head, frames = ''] = error.stack?.split(/(\n\s+at .*)/s) ?? [];
  return { json: JSON.stringify({ ...error, stack: head }), frames: JSON.stringify(frames) };
}

/** Changes as settle.lua takes them. */
export function encodeChanges(given: readonly Change[]): EncodedChanges {
  const changes: EncodedChanges['changes'] = [];
  const errors: EncodedChanges['errors'] = [];
  let notes: EncodedChanges['notes'];
  let doneCount = 0;
  for (const { verdict, ref, lane = false, count, lastRef = false, release, laterNotes } of given) {
    const { kind } = verdict;
    const change = {
      ref,
      lane,
      release,
      kind,
      count,
      lastRef,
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
      const [error, last] = [encodeError(verdict.error), errors.at(-1)];
      if (error.json !== last?.json || error.frames !== last.frames) errors.push(error);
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
