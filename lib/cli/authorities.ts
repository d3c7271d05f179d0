import { X509Certificate } from 'node:crypto';
import type { Readable } from 'node:stream';
import { quote } from '../core/errors.js';
import { Failure } from './failure.js';
import { readText } from './input.js';

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

/** The certificates in a PEM file. Node would pass over a bad one, and then blame the server's. */
export async function readAuthorities(path: string, host: { stdin: Readable }): Promise<string[]> {
  const blocks = (await readText(path, host)).match(CERTIFICATE) ?? [];
  const refusal = (problem: string): Failure =>
    new Failure(
      'usage',
      `File ${quote(path)} ${problem}. --ca takes a PEM file, as it was issued.`,
    );
  if (blocks.length === 0) throw refusal('holds no certificate');
  try {
    return blocks.map((block) => new X509Certificate(block).toString());
  } catch {
    throw refusal('holds a certificate that cannot be read');
  }
}
