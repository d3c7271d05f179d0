import * as s from 'superstruct';
import { quote, RedisMqError } from './errors.js';
import { MAX_SPAN_MS, MAX_TIMER_MS } from './timing.js';

/** Returns the value in its clean form, or throws an error that names `path` and the fix. */
export type Check<T> = (value: unknown, path: string) => T;

/** A struct that gives a `T`. Unlike `Struct<T>`, it can stand in for that of a wider type. */
export type Schema<T = unknown> = s.Struct & { readonly TYPE: T };
export type Infer<S extends Schema> = s.Infer<S>;

type Problem = string | ((given: unknown) => string);
type Shaped<Shape extends Record<string, Schema>, Needed extends keyof Shape> = {
  [Name in keyof Shape]?: Infer<Shape[Name]>;
} & { [Name in Needed]: Infer<Shape[Name]> };

export function invalid(path: string, problem: string): RedisMqError {
  return new RedisMqError('INVALID_OPTION', `Option ${quote(path)} ${problem}.`);
}

export const isPromise = (value: unknown): boolean =>
  typeof (Object(value) as { then?: unknown }).then === 'function';

/** A promise, a Map or a URL has no members to read, and would pass for "all defaults". */
export function isRecord(value: unknown): value is Record<string, unknown> {
  const kind = Object.prototype.toString.call(value);
  return (kind === '[object Object]' || kind === '[object Module]') && !isPromise(value);
}

/** Returns the value in its clean form, or throws for the first thing that is wrong with it. */
export function parse<T>(schema: Schema<T>, value: unknown, root = 'options'): T {
  const [error, clean] = schema.validate(value, { coerce: true });
  if (!error) return clean as T;
  const steps = error.path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`));
  const path = error.path.length === 0 ? root : steps.join('').slice(1);
  const isMissing = error.type === 'value' && typeof error.key === 'string' && !isSet(given(error));
  throw invalid(path, isMissing ? 'is required' : String(error.problem));
}

const isSet = (value: unknown): boolean => value !== undefined && value !== null;
const isFilled = (value: unknown): boolean => typeof value === 'string' && value.trim() !== '';
/** The value as it was before any cleaning. */
const given = ({ branch }: { branch: unknown[] }): unknown => branch.at(-1);
// With no message of ours, superstruct would print the value, which may hold a password.
const failure = (problem: string): object => ({ message: problem, problem });
const refused = (problem: string): s.Struct => s.define('refused', () => failure(problem));

const mustBe = (expected: string) => (value: unknown) => {
  const start = `must be ${expected}, but it is`;
  if (typeof value === 'string') return `${start} ${quote(value)}`;
  if (typeof value === 'number' || typeof value === 'boolean') return `${start} ${value}`;
  return `${start} of type ${Array.isArray(value) ? 'array' : typeof value}`;
};

/** A single value. `read` gives its clean form, or null to refuse it. */
export function readBy<T>(problem: Problem, read: (value: unknown) => T | null): Schema<T> {
  const explain = typeof problem === 'string' ? () => problem : problem;
  const wasRead = s.define('value', (clean, at) => isSet(clean) || failure(explain(given(at))));
  return s.coerce(wasRead, s.any(), (value) => (isSet(value) ? read(value) : value)) as Schema<T>;
}

export const where = <T>(problem: Problem, holds: (value: unknown) => boolean): Schema<T> =>
  readBy(problem, (value) => (holds(value) ? (value as T) : null));

export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER): Schema<number> {
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  return readBy(mustBe(`a whole number ${range}`), (value) => {
    const number = isFilled(value) ? Number(value) : value;
    if (number === Infinity) return max;
    if (typeof number !== 'number') return null;
    return s.is(number, s.size(s.integer(), min, max)) ? number : null;
  });
}

export const spanMs = (min: number): Schema<number> => wholeNumber(min, MAX_SPAN_MS);
export const timerMs = (min: number): Schema<number> => wholeNumber(min, MAX_TIMER_MS);
export const text = where<string>(mustBe('a string'), (value) => typeof value === 'string');
export const name = where<string>(mustBe('a string that is not empty'), isFilled);
export const func = <T>(problem: string): Schema<T> =>
  where(problem, (value) => typeof value === 'function');

export const flag = readBy(mustBe('true or false'), (value) => {
  return [true, false].find((choice) => value === choice || value === String(choice)) ?? null;
});

export const oneOf = <T extends string>(...all: T[]): Schema<T> =>
  where<T>(mustBe(`one of ${all.map(quote).join(', ')}`), (value) => all.includes(value as T));

export function withMethod<T = object>(method: string): Schema<T> {
  const problem = mustBe(`an object with a ${method}() method`);
  return where(problem, (value) => typeof Reflect.get(Object(value), method) === 'function');
}

export function listOf<T>(item: Schema<T>): Schema<T[]> {
  const unlessHole = s.dynamic((_, at) =>
    Object.hasOwn(at.branch.at(-2) as unknown[], at.path.at(-1) as number) ? item : s.any(),
  );
  const list = s.array(unlessHole) as s.Struct;
  const notAList = mustBe('an array');
  return s.dynamic((it) => (Array.isArray(it) ? list : refused(notAList(it)))) as Schema<T[]>;
}

/** `true` stands for the options' defaults and `false` for their absence. */
export const flagOr = <T>(options: Schema<T>): Schema<Partial<T> | undefined> =>
  s.dynamic((_, at) => {
    const value = given(at);
    const defaults = s.coerce(s.any(), s.any(), () => (value ? {} : undefined));
    if (typeof value === 'boolean') return defaults;
    return typeof value === 'object' ? options : refused(mustBe('true, false or an object')(value));
  }) as Schema<Partial<T> | undefined>;

/** Null means "not set". `fixFor` gives advice on a name that belongs elsewhere. */
export function shape<Shape extends Record<string, Schema>, Needed extends keyof Shape = never>(
  members: Shape,
  required: Needed[] = [],
  fixFor?: (unknownName: string) => string | undefined,
): Schema<Shaped<Shape, Needed>> {
  const all = s.object<Record<string, s.Struct>>(members);
  const struct = s.assign(s.partial(all), s.pick(all, required as string[])) as s.Struct;
  const names = Object.keys(members).join(', ');
  const isKept = ([k, it]: [string, unknown]): boolean => isSet(it) || !Object.hasOwn(members, k);
  return new s.Struct({
    type: 'shape',
    schema: null,
    coercer: (it) => (isRecord(it) ? Object.fromEntries(Object.entries(it).filter(isKept)) : it),
    validator: (value) => isRecord(value) || failure(`must be an object with ${names}`),
    *entries(value, at) {
      // Mistakes are reported in the order in which they were written, and omissions last.
      const order: unknown[] = [...Object.keys(value ?? {}), ...Object.keys(members)];
      const entries = [...struct.entries(value, at)];
      entries.sort(([a], [b]) => order.indexOf(a) - order.indexOf(b));
      for (const [key, it, member] of entries) {
        if (member.type !== 'never') yield [key, it, member];
        else yield [key, it, refused(`is unknown: ${fixFor?.(`${key}`) ?? `use one of ${names}`}`)];
      }
    },
  }) as Schema<Shaped<Shape, Needed>>;
}
