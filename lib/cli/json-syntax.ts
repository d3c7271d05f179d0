import { messageOf } from '../core/errors.js';

/** Why `text` is not one JSON value, or nothing if it is. */
export function syntaxErrorIn(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

export const isJson = (text: string): boolean => syntaxErrorIn(text) === undefined;

/**
 * The line on which `text` stops being JSON, from 0. V8 gives no position for an unexpected token,
 * so this searches for the first line after which no ending could make the text valid.
 */
export function faultyLineIn(text: string): number {
  let [low, high] = [0, text.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    const lineEnd = text.indexOf('\n', middle);
    if (lineEnd < 0) high = Math.max(low, text.lastIndexOf('\n', middle) + 1);
    else if (couldBeginJson(text.slice(0, lineEnd + 1))) low = lineEnd + 1;
    else high = text.lastIndexOf('\n', lineEnd - 1) + 1;
  }
  return text.slice(0, low).split('\n').length - 1;
}

function couldBeginJson(start: string): boolean {
  const error = syntaxErrorIn(start);
  if (error === undefined || error.startsWith('Unexpected end')) return true;
  return error.includes(`at position ${start.length}`);
}
