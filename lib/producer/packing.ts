import type Denque from 'denque';
import type { Outgoing } from '../core/message.js';
import { MAX_ARGUMENTS } from '../core/mode.js';
import type { Part, Publisher } from '../core/mode.js';
import type { Buffered } from './buffered.js';

/** What one script can store without holding Redis for more than a few milliseconds. */
const MAX_BATCH = 400;
/** Below the size from which V8 gives a string pages of its own. */
export const MAX_BATCH_BYTES = 100 * 1024;
/** Each pattern names its two keys. */
const VALUES_PER_PART = 2;

/** One pattern's messages that are ready to be sent. */
export interface Sender {
  readonly publisher: Publisher;
  /** Whether it waits for its turn. */
  isInLine: boolean;
  peek(): Buffered | undefined;
  /** Removes the first message, and gives it unless it is refused or no longer wanted. */
  take(): Buffered | undefined;
  failAll(error: Error): void;
}

export interface Packed {
  parts: Part[];
  /** Those of all parts, in order. */
  entries: Buffered[];
  /** The earliest of theirs. */
  deadline: number;
}

/** A flat entry's fields and their count, or a payload and its meta. */
const valuesOf = ({ body }: Outgoing): number => (Array.isArray(body) ? body.length + 1 : 2);

/** Fills one batch. Patterns take turns, so that a flood on one keeps no other waiting. */
export function pack(line: Denque<Sender>): Packed {
  const packed: Packed = { parts: [], entries: [], deadline: Infinity };
  const { parts, entries } = packed;
  let [bytes, values] = [0, 0];
  const fits = (entry: Buffered | undefined): boolean =>
    entry !== undefined &&
    entries.length < MAX_BATCH &&
    bytes < MAX_BATCH_BYTES &&
    (entries.length === 0 || values + valuesOf(entry.message) <= MAX_ARGUMENTS);

  for (let turns = line.length; turns > 0; turns--) {
    const sender = line.peekFront() as Sender;
    values += VALUES_PER_PART;
    if (sender.peek() && !fits(sender.peek())) break;
    line.shift();
    const messages: Outgoing[] = [];
    while (fits(sender.peek())) {
      const entry = sender.take();
      if (entry === undefined) continue;
      entry.isSent = true;
      entries.push(entry);
      messages.push(entry.message);
      bytes += entry.message.bytes;
      values += valuesOf(entry.message);
      packed.deadline = Math.min(packed.deadline, entry.deadline);
    }
    if (messages.length > 0) parts.push({ publisher: sender.publisher, messages });
    if (sender.peek()) line.push(sender);
    else sender.isInLine = false;
  }
  return packed;
}
