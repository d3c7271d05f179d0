import { hasCode } from '../core/errors.js';
import type { Keys } from '../wire/keys.js';
import { isCrossSlot } from './failures.js';
import type { Link } from './link.js';

/**
 * Whether Redis takes a key's slot from its last hash tag, as Redis Enterprise's standard hashing
 * does. It asks with a script, since such a host lets MGET and EXISTS cross slots.
 */
export async function countsLastTag(link: Link, keys: Keys): Promise<boolean> {
  const { tagProbes } = keys;
  try {
    await link.use((redis) => redis.eval('return 1', tagProbes.length, ...tagProbes));
    return false;
  } catch (error) {
    // A guess could give this process other key names than its peers.
    if (hasCode(error, 'UNAVAILABLE') || hasCode(error, 'AUTHENTICATION')) throw error;
    return isCrossSlot(error);
  }
}
