import { createHash, randomBytes } from 'node:crypto';

/** A name that no other process will pick. It needs no escaping in a key or in JSON. */
export const randomName = (): string => randomBytes(8).toString('hex');

export const shortHash = (...parts: (string | Buffer)[]): string =>
  parts
    .reduce((hash, part) => hash.update(part), createHash('sha256'))
    .digest('base64url')
    .slice(0, 8);
