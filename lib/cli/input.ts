import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { messageOf, quote } from '../core/errors.js';
import { Failure } from './failure.js';

/** All input is held, so that it can be checked first. V8's longest string is twice this. */
const MAX_INPUT_MIB = 256;

const PROBLEM_OF_CODE: Partial<Record<string, string>> = {
  ENOENT: 'does not exist',
  EISDIR: 'is a folder. Name a file in it',
  ERR_ENCODING_INVALID_ENCODED_DATA:
    'is not UTF-8. Save it as UTF-8; PowerShell writes UTF-16 unless given -Encoding utf8',
};

/** The text of a file, or of stdin for "-", without a byte order mark. */
export async function readText(path: string, { stdin }: { stdin: Readable }): Promise<string> {
  const name = path === '-' ? 'The input' : `File ${quote(path)}`;
  try {
    if (path !== '-') refuseTooLarge((await stat(path)).size, name);
    const bytes = await readAll(path === '-' ? stdin : createReadStream(path), name);
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (error) {
    if (error instanceof Failure) throw error;
    const { code = '' } = error as NodeJS.ErrnoException;
    const problem = PROBLEM_OF_CODE[code] ?? `cannot be read (${messageOf(error)})`;
    throw new Failure('usage', `${name} ${problem}.`);
  }
}

async function readAll(input: AsyncIterable<Buffer>, name: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of input) {
    chunks.push(chunk);
    length += chunk.length;
    refuseTooLarge(length, name);
  }
  return Buffer.concat(chunks);
}

function refuseTooLarge(bytes: number, name: string): void {
  if (bytes <= MAX_INPUT_MIB * 1024 * 1024) return;
  throw new Failure('usage', `${name} is over ${MAX_INPUT_MIB} MiB. Split it into smaller files.`);
}
