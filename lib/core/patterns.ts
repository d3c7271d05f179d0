import { invalidMessage } from './errors.js';

const MAX_PATTERN_DEPTH = 8;
/** What Nest puts in the place of a pattern's part that is past its limits. */
const CUT_SHORT = /(?:^|":)\[(?:MAX_DEPTH_REACHED|TOO_MANY_KEYS|KEY_TOO_LONG|VALUE_TOO_LONG)\]/;

/** An object pattern never is one, whatever its text holds. */
export const isGlob = (pattern: unknown): boolean =>
  typeof pattern === 'string' && /[*?]|\[.+\]/.test(pattern);

/** Nest writes any other object as "{}", so that all of them would name one queue. */
function findUnnameable(part: unknown, depth = 0): string | undefined {
  if (typeof part !== 'object' || part === null || depth > MAX_PATTERN_DEPTH) return undefined;
  const type = Object.prototype.toString.call(part).slice(8, -1);
  if (type !== 'Object' && type !== 'Array') return type;
  return Object.values(part)
    .map((value) => findUnnameable(value, depth + 1))
    .find(Boolean);
}

/** `normalize` is Nest's, which gives an object pattern its text. */
export function toRoute(pattern: unknown, normalize: (pattern: never) => unknown): string {
  const route = typeof pattern === 'string' ? pattern : normalize(pattern as never);
  if (typeof route !== 'string' || route === '') {
    throw invalidMessage('A pattern must be a string that is not empty, a number or an object.');
  }
  if (route === pattern) return route;
  const type = route.includes('{}') ? findUnnameable(pattern) : undefined;
  if (type !== undefined) {
    const fix =
      type === 'RegExp'
        ? 'Name each pattern; mode "pubsub" also takes a glob such as "order.*"'
        : 'Use text, a number or a plain object';
    throw invalidMessage(`A ${type} cannot be a pattern, or a part of one. ${fix}.`);
  }
  if (CUT_SHORT.test(route)) {
    throw invalidMessage(
      'The pattern is too large or too deep for Nest to tell it from others. Shorten it.',
    );
  }
  return route;
}
