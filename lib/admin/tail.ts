import { setTimeout as sleep } from 'node:timers/promises';
import { quote, RedisMqError } from '../core/errors.js';
import { toField } from '../wire/packed-reader.js';
import { Script } from '../store/script.js';
import type { Decode } from '../store/stored-message.js';
import type { AdminStore } from '../store/admin-store.js';
import { findPattern } from './survey.js';
import type { RedisMqStoredMessage } from '../core/admin-types.js';

const TAIL_STREAM = Script.of('admin/tail-stream');
const TAIL_LIST = Script.of('admin/tail-list');

const STEP = 500;
const POLL_MS = 100;

type Entry = [id: Buffer, fields: Buffer[]];

export interface TailRequest {
  pattern: string;
  last: number;
  follow: boolean;
  signal: AbortSignal | undefined;
}

/** Reads a pattern's messages, oldest first, and leaves them where they are. */
export async function* tail(
  store: AdminStore,
  decode: Decode,
  { pattern, last, follow, signal }: TailRequest,
): AsyncGenerator<RedisMqStoredMessage, void> {
  const read = (script: Script, request: object): Promise<Entry[]> =>
    store.run(script, { pattern, group: null }, request) as Promise<Entry[]>;
  const open = ([id, fields]: Entry): Promise<RedisMqStoredMessage> =>
    decode(
      pattern,
      id.toString(),
      fields.map((field) => toField(field)),
    );
  const isOver = (): boolean => signal?.aborted === true || store.connections.isClosed;

  if ((await findPattern(store, pattern)).mode === 'list') {
    if (follow) throw cannotFollow(pattern);
    const newest = await read(TAIL_LIST, { limit: Math.min(last, STEP) });
    for (const entry of newest.reverse()) yield open(entry);
    return;
  }

  let after = await idBeforeLast(last, (request) => read(TAIL_STREAM, request));
  let left = follow ? Infinity : last;
  while (left > 0 && !isOver()) {
    const entries = await read(TAIL_STREAM, { after, limit: Math.min(left, STEP) }).catch(
      (error: unknown) => {
        if (isOver()) return [];
        throw error;
      },
    );
    for (const entry of entries) {
      if (isOver()) return;
      after = entry[0].toString();
      yield open(entry);
    }
    left -= entries.length;
    if (entries.length > 0) continue;
    if (!follow) return;
    await sleep(POLL_MS);
  }
}

/** Walks back keeping only an id, so that memory does not grow with `count`. */
async function idBeforeLast(
  count: number,
  read: (request: object) => Promise<Entry[]>,
): Promise<string> {
  let before: string | undefined;
  for (let left = count + 1; left > 0;) {
    const entries = await read({ before, limit: Math.min(left, STEP) });
    before = entries.at(-1)?.[0].toString();
    if (before === undefined) break;
    left -= entries.length;
  }
  return before ?? '0-0';
}

const cannotFollow = (pattern: string): RedisMqError =>
  new RedisMqError(
    'UNSUPPORTED',
    `Pattern ${quote(pattern)} is in mode "list", where a message is gone once it is taken, so ` +
      'it cannot be followed. Turn "follow" off to see the messages that wait.',
  );
