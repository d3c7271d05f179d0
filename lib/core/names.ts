import { createHash, randomBytes } from 'node:crypto';

/** A name that no other process will pick. It needs no escaping in a key or in JSON. */
export const randomName = (): string => randomBytes(8).toString('hex');

export const shortHash = (text: string): string =>
  createHash('sha256').update(text).digest('base64url').slice(0, 8);
