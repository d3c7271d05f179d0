import { quote, RedisMqError } from './errors.js';

/** Returns the value in its clean form, or throws an error that names `path` and the fix. */
export type Check<T> = (value: unknown, path: string) => T;

type Checked<Shape> = { [Name in keyof Shape]?: Shape[Name] extends Check<infer T> ? T : never };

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

function mustBe(path: string, expected: string, value: unknown): RedisMqError {
  const shown =
    typeof value === 'string'
      ? quote(value)
      : typeof value === 'number' || typeof value === 'boolean'
        ? String(value)
        : `of type ${Array.isArray(value) ? 'array' : typeof value}`;
  return invalid(path, `must be ${expected}, but it is ${shown}`);
}

export function wholeNumber(min: number, max: number = Number.MAX_SAFE_INTEGER): Check<number> {
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  return (value, path) => {
    const number = typeof value === 'string' && value.trim() !== '' ? Number(value) : value;
    if (number === Infinity) return max;
    if (typeof number === 'number' && Number.isInteger(number) && number >= min && number <= max) {
      return number;
    }
    throw mustBe(path, `a whole number ${range}`, value);
  };
}

export const flag: Check<boolean> = (value, path) => {
  if (value === true || value === 'true') return true;
  if (value === false || value === 'false') return false;
  throw mustBe(path, 'true or false', value);
};

export const text: Check<string> = (value, path) => {
  if (typeof value === 'string') return value;
  throw mustBe(path, 'a string', value);
};

export const name: Check<string> = (value, path) => {
  if (typeof value === 'string' && value.trim() !== '') return value;
  throw mustBe(path, 'a string that is not empty', value);
};

export function oneOf<T extends string>(...choices: T[]): Check<T> {
  return (value, path) => {
    if (choices.includes(value as T)) return value as T;
    throw mustBe(path, `one of ${choices.map(quote).join(', ')}`, value);
  };
}

export function listOf<T>(item: Check<T>): Check<T[]> {
  return (value, path) => {
    if (!Array.isArray(value)) throw mustBe(path, 'an array', value);
    return value.map((element, index) => item(element, `${path}[${index}]`));
  };
}

export function withMethod(method: string): Check<object> {
  return (value, path) => {
    if (typeof (value as Record<string, unknown>)[method] === 'function') return value as object;
    throw mustBe(path, `an object with a ${method}() method`, value);
  };
}

/** `true` stands for the options' defaults and `false` for their absence. */
export function flagOr<T>(options: Check<T>): Check<Partial<T> | undefined> {
  return (value, path) => {
    if (typeof value === 'object') return options(value, path);
    if (typeof value !== 'boolean') throw mustBe(path, 'true, false or an object', value);
    return value ? {} : undefined;
  };
}

/** Checks each option that is set. `fixFor` gives advice on a name that belongs elsewhere. */
export function shape<Shape extends Record<string, Check<unknown>>>(
  checks: Shape,
  fixFor: (unknownName: string) => string | undefined = () => undefined,
): Check<Checked<Shape>> {
  return (value, path) => {
    if (!isRecord(value)) {
      // Not quoted: a URL given in place of the options may hold a password.
      throw invalid(path || 'options', `must be an object with ${Object.keys(checks).join(', ')}`);
    }
    const checked: Record<string, unknown> = {};
    for (const [key, option] of Object.entries(value)) {
      const optionPath = path === '' ? key : `${path}.${key}`;
      const check = Object.hasOwn(checks, key) ? checks[key] : undefined;
      if (check === undefined) {
        const fix = fixFor(key) ?? `use one of ${Object.keys(checks).join(', ')}`;
        throw invalid(optionPath, `is unknown: ${fix}`);
      }
      if (option !== undefined && option !== null) checked[key] = check(option, optionPath);
    }
    return checked as Checked<Shape>;
  };
}

/** Like {@link shape}, where every option is required. */
export function fullShape<Shape extends Record<string, Check<unknown>>>(
  checks: Shape,
): Check<Required<Checked<Shape>>> {
  const checkShape = shape(checks);
  return (value, path) => {
    const checked = checkShape(value, path);
    const missing = Object.keys(checks).find((key) => !(key in checked));
    if (missing !== undefined) throw invalid(`${path}.${missing}`, 'is required');
    return checked as Required<Checked<Shape>>;
  };
}
