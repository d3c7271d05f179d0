import { RedisMqError } from './errors.js';

/** Every shorter integer is exact as a number. Spelt out, since V8 then skips ahead as it searches. */
const LONG_DIGITS = new RegExp('\\d'.repeat(16));
const UNQUOTED_LONG_DIGITS = /(?<!["\d])\d{16}/;

const mayHoldLongInteger = (json: string): boolean =>
  LONG_DIGITS.test(json) && UNQUOTED_LONG_DIGITS.test(json);

/** Puts quotes around those number literals of valid JSON that `shouldQuote` picks. */
export function quoteNumbers(json: string, shouldQuote: (literal: string) => boolean): string {
  let isInString = false;
  return json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString;
    return isInString || token === '"' || !shouldQuote(token) ? token : `"${token}"`;
  });
}

const wouldChange = (literal: string): boolean =>
  /^-?\d{16,}$/.test(literal) && String(Number(literal)) !== literal;

/** Like JSON.parse, but an integer whose digits a number would change becomes its exact string. */
export function parseExactly(json: string): unknown {
  const value: unknown = JSON.parse(json);
  if (!mayHoldLongInteger(json)) return value;
  const exact = quoteNumbers(json, wouldChange);
  return exact.length === json.length ? value : JSON.parse(exact);
}

/** What a value is, if JSON would write it as "{}" although it may have content. */
function opaqueTypeOf(value: object): string | undefined {
  const type = Object.prototype.toString.call(value).slice(8, -1);
  if (type === 'Array') return undefined;
  const { then, subscribe } = value as Record<string, unknown>;
  const name =
    typeof subscribe === 'function' ? 'Observable' : typeof then === 'function' ? 'Promise' : type;
  return name !== 'Object' && JSON.stringify(value) === '{}' ? name : undefined;
}

/** The keys that lead to the first opaque value, and its type. */
function findOpaque(given: unknown, key: string): { path: string[]; type: string } | undefined {
  if (typeof given !== 'object' || given === null) return undefined;
  const { toJSON } = given as { toJSON?: unknown };
  const value: unknown = typeof toJSON === 'function' ? toJSON.call(given, key) : given;
  if (typeof value !== 'object' || value === null) return undefined;
  const type = opaqueTypeOf(value);
  if (type !== undefined) return { path: [], type };
  for (const name of Object.keys(value)) {
    const found = findOpaque((value as Record<string, unknown>)[name], name);
    if (found) return { path: [name, ...found.path], type: found.type };
  }
  return undefined;
}

const stepTo = (key: string): string =>
  /^\d+$/.test(key) ? `[${key}]` : /^[\w$]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;

export function noJsonForm(type: string, path: readonly string[] = []): RedisMqError {
  const what =
    path.length === 0
      ? `A payload of type ${type}`
      : `The ${type} at ${path.map(stepTo).join('').replace(/^\./, '')} in the payload`;
  return new RedisMqError(
    'INVALID_MESSAGE',
    `${what} has no JSON form. Send plain data; await a promise first.`,
  );
}

/** Throws if `json`, which was made from `value`, has lost a Map's content or the like without a word. */
export function refuseOpaque(value: unknown, json: string): void {
  const found = json.includes('{}') ? findOpaque(value, '') : undefined;
  if (found) throw noJsonForm(found.type, found.path);
}
