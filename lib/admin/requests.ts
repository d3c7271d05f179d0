import * as is from '../core/checks.js';
import type { RedisMqProgress } from '../core/admin-types.js';

const MAX_ID_PART = 2n ** 64n - 1n;
const ISO_TIME = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?$/;

const pattern = is.where('is required', () => true);
const ids = is.listOf(is.text);
const signal = is.withMethod<AbortSignal>('throwIfAborted');
const onProgress = is.func<(progress: RedisMqProgress) => void>('must be a function');

const cursor = is.where<string>('must be the cursor of an earlier page', (value) => {
  return typeof value === 'string' && /^\d{1,15}$/.test(value);
});

// Redis's JSON parser rejects a lone surrogate, and stored errors have had theirs replaced.
const errorText = is.readBy('', (value) => is.parse(is.name, value, 'error').toWellFormed());

function timeOf(value: unknown): number {
  if (typeof value === 'number') return value;
  if (typeof value !== 'string') return (value as Partial<Date>).getTime?.() ?? NaN;
  if (/^\d+$/.test(value)) return Number(value);
  if (!ISO_TIME.test(value)) return NaN;
  // Date.parse would turn 30 February into a day in March.
  const day = value.slice(0, 10);
  return (new Date(day).toJSON() as string | null)?.startsWith(day) ? Date.parse(value) : NaN;
}

const NOT_A_POSITION =
  'must be a Date, epoch milliseconds, an ISO 8601 time such as 2027-01-31T08:00:00Z, ' +
  'a stream id such as 1801382400000-0, "oldest" or "newest"';

/** Gives the first stream id to deliver, or "$" for whatever comes next. */
const position = is.readBy(NOT_A_POSITION, (value) => {
  if (value === 'oldest') return '0-0';
  if (value === 'newest') return '$';
  if (typeof value === 'string' && /^\d+-\d+$/.test(value)) {
    const parts = value.split('-').map(BigInt);
    if (parts.every((part) => part <= MAX_ID_PART)) return parts.join('-');
  }
  const time = timeOf(value);
  return Number.isSafeInteger(time) && time >= 0 ? `${time}-0` : null;
});

function request<Shape extends Record<string, is.Schema>, Name extends keyof Shape = never>(
  members: Shape,
  ...required: Name[]
): (value: unknown) => is.Infer<ReturnType<typeof is.shape<Shape, Name>>> {
  const schema = is.shape(members, required);
  return (value) => {
    // Elsewhere null means "not set", which here would select every dead letter.
    if ('ids' in members && (value as { ids?: unknown } | undefined)?.ids === null) {
      is.parse(is.shape(members), value);
      is.parse(ids, null, 'ids');
    }
    return is.parse(schema, value);
  };
}

const QUEUE = { pattern, group: is.name };
const SELECTION = { ...QUEUE, ids, error: errorText, onProgress };
const PAGE = {
  cursor,
  limit: is.wholeNumber(1),
  error: errorText,
  order: is.oneOf('oldest', 'newest'),
};

/** The checks of each method's argument. A misspelt `ids` must not come to mean "all". */
export const check = {
  stats: request(QUEUE),
  queue: request(QUEUE, 'pattern', 'group'),
  deadLetters: request({ ...QUEUE, ...PAGE }, 'pattern', 'group'),
  deadLetter: request({ ...QUEUE, id: is.text }, 'pattern', 'group', 'id'),
  replay: request(SELECTION, 'pattern', 'group'),
  discard: request({ ...SELECTION, all: is.flag }, 'pattern', 'group'),
  seek: request({ ...QUEUE, to: position }, 'pattern', 'group', 'to'),
  removeGroup: request({ ...QUEUE, force: is.flag }, 'pattern', 'group'),
  drained: request(
    { ...QUEUE, timeoutMs: is.timerMs(1), includeDelayed: is.flag },
    'pattern',
    'group',
  ),
  tail: request({ pattern, last: is.wholeNumber(0), follow: is.flag, signal }, 'pattern'),
};
