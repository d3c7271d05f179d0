import { isUtf8 } from 'node:buffer';
import { inspect } from 'node:util';
import type { RedisMqDeadLetter, RedisMqQueueRef } from '../core/admin-types.js';
import * as is from '../core/checks.js';
import { errorLines } from '../core/errors.js';
import type { RedisMqAdmin } from '../nest/admin.js';
import type { Action, Letter, LetterPage, Snapshot } from './contract.js';

const LETTERS_PER_PAGE = 50;
/** A payload may be 16 MiB, which would freeze the page. */
const MAX_PAYLOAD_LENGTH = 64 * 1024;

type Read = (
  dashboard: { admin: RedisMqAdmin; readOnly: boolean },
  query: URLSearchParams,
) => Promise<Snapshot | LetterPage>;
type Write = (admin: RedisMqAdmin, body: unknown) => Promise<{ count?: number }>;

const stats: Read = async ({ admin, readOnly }) => ({
  queues: await admin.stats(),
  // Rates come from the gaps between samples, which a step of the wall clock must not change.
  at: Math.round(performance.timeOrigin + performance.now()),
  readOnly,
});

const dead: Read = async ({ admin }, query) => {
  const { items, cursor } = await admin.deadLetters({
    pattern: query.get('pattern') ?? '',
    group: query.get('group') ?? '',
    error: query.get('error') || undefined,
    cursor: query.get('cursor') || undefined,
    limit: LETTERS_PER_PAGE,
    order: 'newest',
  });
  return { items: items.map(toLetter), cursor };
};

export const READS = new Map(Object.entries({ stats, dead }));

// The admin checks the rest, and that nothing required is missing.
const CHOICE = is.shape({
  pattern: is.text,
  group: is.text,
  ids: is.listOf(is.text),
  error: is.name,
  all: is.flag,
});
const choiceIn = (body: unknown): RedisMqQueueRef & { all?: boolean } =>
  is.parse(CHOICE, body) as RedisMqQueueRef;

const writes: Record<Action, Write> = {
  pause: (admin, body) => admin.pause(choiceIn(body)).then(() => ({})),
  resume: (admin, body) => admin.resume(choiceIn(body)).then(() => ({})),
  async replay(admin, body) {
    const { all, ...request } = choiceIn(body);
    // To the admin no choice means all; from a page it is more likely a mistake.
    if (!all && !('ids' in request || 'error' in request)) {
      throw is.invalid('ids', 'is required, unless "error" or "all" says what to replay');
    }
    return { count: await admin.replay(request) };
  },
  discard: async (admin, body) => ({ count: await admin.discard(choiceIn(body)) }),
};

export const WRITES = new Map<string, Write>(Object.entries(writes));

function toLetter({ data, raw, ...letter }: RedisMqDeadLetter): Letter {
  const text = raw ? raw.map(showBytes).join('\n') : show(data);
  const omitted = Math.max(text.length - MAX_PAYLOAD_LENGTH, 0);
  return {
    ...letter,
    errorLines: errorLines(letter.error),
    payload: text.slice(0, MAX_PAYLOAD_LENGTH),
    omitted,
  };
}

const showBytes = (bytes: Buffer): string =>
  isUtf8(bytes) ? bytes.toString() : `${bytes.length} bytes, in hex: ${bytes.toString('hex')}`;

function show(data: unknown): string {
  if (data === undefined) return 'undefined';
  if (Buffer.isBuffer(data)) return showBytes(data);
  try {
    return JSON.stringify(data, null, 2);
  } catch {
    // A custom deserializer may give a BigInt or a cycle.
    return inspect(data, { depth: 8 });
  }
}
