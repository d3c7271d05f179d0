import { existsSync } from 'node:fs';
import { quote } from '../core/errors.js';
import { Failure } from './failure.js';
import { readText } from './input.js';
import { splitValues } from './json-lines.js';
import type { Payload } from './json-lines.js';
import { syntaxErrorIn } from './json-syntax.js';
import type { Host } from './session.js';

/** A path, curl's "@name", or a name with an extension. */
const FILE_NAME = /^(@|[.~]*[/\\]|[a-z]:[/\\])|^\S+[/\\]\S+$|\.[a-z][a-z\d]{1,5}$/i;

/** The JSON in `argument` or `file`, or on stdin if there is neither or one is "-". */
export async function readPayloads(
  argument: string | undefined,
  file: string | undefined,
  host: Host,
): Promise<Payload[]> {
  if (argument !== undefined && file !== undefined) {
    throw new Failure('usage', 'Give a payload or --file, not both. --file takes one file.');
  }
  if ((argument ?? file) === undefined && host.stdin.isTTY) {
    throw new Failure(
      'usage',
      'Give the payload as JSON: as an argument, with --file or on stdin.',
    );
  }
  const payloads =
    argument === undefined || argument === '-'
      ? splitValues(await readText(file ?? '-', host))
      : valuesInArgument(argument.trim());
  if (payloads.length === 0) throw new Failure('usage', 'The payload is empty. Send {} for none.');
  return payloads;
}

function valuesInArgument(text: string): Payload[] {
  if (text === '') return [];
  const error = syntaxErrorIn(text);
  if (error === undefined) return [{ text, line: 1 }];
  const beginsAsJson = /^[[{"]/.test(text);
  if (existsSync(text) || (!beginsAsJson && FILE_NAME.test(text))) {
    const path = quote(text.replace(/^@/, ''));
    throw new Failure(
      'usage',
      `The payload is not JSON, and looks like a file. To read it, use --file ${path}.`,
    );
  }
  const advice = beginsAsJson
    ? 'If the shell changes its quotes, put it in a file and use --file.'
    : `Text needs quotes: '"text"'.`;
  throw new Failure('usage', `The payload is not one JSON value (${error}). ${advice}`);
}
