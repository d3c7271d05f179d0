import { quote, RedisMqError } from './errors.js';

/** What some modes can do and others cannot. */
export type Capability =
  /** A message stays in Redis until it is finished. */
  | 'storage'
  /** It may stay after that. */
  | 'history'
  /** Messages can be sorted by key. */
  | 'keys'
  /** A new consumer can pass over what was published before it came. */
  | 'skipping'
  | 'globs';

/** Something that the user asked for, named as they wrote it. */
export interface Need {
  what: string;
  capability: Capability;
}

export const NEEDS_GLOBS: Need = { what: 'a glob pattern', capability: 'globs' };
export const NEEDS_CONFIRM: Need = { what: 'confirm', capability: 'storage' };

export function refuseUnmet(
  mode: { name: string; offers: readonly Capability[] },
  pattern: string,
  needs: readonly Need[],
): void {
  const unmet = needs.find(({ capability }) => !mode.offers.includes(capability));
  if (unmet === undefined) return;
  const able = unmet.capability === 'globs' ? 'pubsub' : 'streams';
  throw new RedisMqError(
    'UNSUPPORTED',
    `Mode "${mode.name}" does not support ${unmet.what} (pattern ${quote(pattern)}). ` +
      `Remove it, or use mode "${able}".`,
  );
}
