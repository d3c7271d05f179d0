import { hasCode } from '../core/errors.js';
import type { Keys } from '../wire/keys.js';
import { isCrossSlot } from './failures.js';
import type { Link, Redis } from './link.js';

/** How a Redis that is reached by one address places its keys. */
export interface Hashing {
  /** It is one process, so a script may use any keys together. */
  spansSlots: boolean;
  /** It takes a key's slot from its last hash tag, as Redis Enterprise's standard hashing does. */
  countsLastTag: boolean;
}

/** Gives the reply, or else Redis's refusal. */
function ask(link: Link, question: (redis: Redis) => Promise<unknown>): Promise<unknown> {
  return link.use(question).catch((error: unknown) => {
    // A guess could give this process other key names than its peers.
    if (hasCode(error, 'UNAVAILABLE') || hasCode(error, 'AUTHENTICATION')) throw error;
    return error;
  });
}

/** It asks with scripts, since some hosts let MGET and EXISTS cross slots. */
export async function findHashing(link: Link, keys: Keys): Promise<Hashing> {
  const useTogether = (names: string[]): Promise<unknown> =>
    ask(link, (redis) => redis.eval('return 1', names.length, ...names));
  const [withOneFirstTag, withManyTags, info] = await Promise.all([
    useTogether(keys.tagProbes),
    useTogether(keys.slotProbes),
    ask(link, (redis) => redis.info('server')),
  ]);
  return {
    // A proxy may pass a script to the shard of its first key without a word.
    spansSlots: withManyTags === 1 && /^(redis|server)_mode:standalone/m.test(String(info)),
    countsLastTag: isCrossSlot(withOneFirstTag),
  };
}
