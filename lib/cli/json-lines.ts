import { Failure } from './failure.js';
import { faultyLineIn, isJson, syntaxErrorIn } from './json-syntax.js';

/** A short line takes far more memory than its bytes, so the limit on those is not enough. */
const MAX_LINES = 2_000_000;
/** The default of `maxMessageBytes`. Parsing a much larger value could use up the heap. */
const MAX_VALUE_MIB = 16;

/** One message's JSON as it was written, and the line on which it starts. */
export interface Payload {
  text: string;
  line: number;
}

/** The values in `text`, which is either one JSON value or JSON Lines. */
export function splitValues(text: string): Payload[] {
  const lines = filledLines(text);
  const [first, second] = lines;
  if (first === undefined) return [];
  refuseTooLarge(first);
  // The first line of a value that has several is never a value itself.
  if (second !== undefined && !isJson(first.text)) return [wholeValue(text.trim(), first, lines)];
  for (const line of lines) {
    refuseTooLarge(line);
    if (!isJson(line.text)) throw notJson(line.line, line.text);
  }
  return lines;
}

/** Some Mac programs end lines with CR alone. Elsewhere a CR is only white space. */
const separatorIn = (text: string): string => (text.includes('\n') ? '\n' : '\r');

function filledLines(text: string): Payload[] {
  const lines: Payload[] = [];
  const separator = separatorIn(text);
  for (let start = 0, line = 1; start < text.length; line++) {
    const newline = text.indexOf(separator, start);
    const end = newline < 0 ? text.length : newline;
    const content = text.slice(start, end).trim();
    if (content !== '') lines.push({ text: content, line });
    if (lines.length > MAX_LINES) {
      const limit = MAX_LINES.toLocaleString('en');
      throw new Failure('usage', `The input has over ${limit} lines. Split it into smaller files.`);
    }
    start = end + 1;
  }
  return lines;
}

function wholeValue(text: string, first: Payload, lines: Payload[]): Payload {
  const whole = { text, line: first.line };
  if (!isTooLarge(text) && isJson(text)) return whole;
  // JSON Lines whose first line is cut short would otherwise be blamed on a later line.
  const opensBlock = /[[{]$/.test(first.text);
  const isLineByLine = [lines[1], lines.at(-1)].some((line) => line && isSmallJson(line.text));
  if (isLineByLine && !opensBlock) throw notJson(first.line, first.text);
  refuseTooLarge(whole);
  throw notJson(first.line + faultyLineIn(text.replaceAll(separatorIn(text), '\n')), text);
}

const isTooLarge = (text: string): boolean => Buffer.byteLength(text) > MAX_VALUE_MIB * 1024 * 1024;

const isSmallJson = (text: string): boolean => !isTooLarge(text) && isJson(text);

function refuseTooLarge({ text, line }: Payload): void {
  if (!isTooLarge(text)) return;
  throw new Failure(
    'usage',
    `Line ${line}: The value that starts here is over the ${MAX_VALUE_MIB} MiB of one message. ` +
      "To send an array's items, put each on a line: jq -c '.[]'.",
  );
}

function notJson(line: number, text: string): Failure {
  const advice = text.includes('\0')
    ? 'It has NUL characters, as UTF-16 does. Save it as UTF-8.'
    : 'Give one JSON value, or one on each line, as jq -c writes them.';
  return new Failure('usage', `Line ${line}: This is not JSON (${syntaxErrorIn(text)}). ${advice}`);
}
