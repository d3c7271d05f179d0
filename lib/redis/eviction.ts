import { RedisMqError } from '../core/errors.js';
import type { Log } from '../core/log.js';
import type { Link } from './link.js';
import { readMemory } from './memory.js';
import type { MemoryInfo } from './memory.js';

/** Whole names: a host's own policy may sound like one of these and evict more. */
const KNOWN_POLICY =
  /^(?:noeviction|volatile-(?:lru|lfu|lrm|random|ttl)|allkeys-(?:lru|lfu|lrm|random))$/;

export const UNKNOWN_POLICY_FIX = "Make sure in the host's settings that it is noeviction.";

/** Which keys Redis may evict. */
export function evictable(memory: MemoryInfo | undefined): 'none' | 'expiring' | 'any' | 'unknown' {
  if (!memory?.policy) return 'unknown';
  const { policy, maxBytes, isLimitHidden } = memory;
  if (!KNOWN_POLICY.test(policy)) return 'any';
  if (policy === 'noeviction' || (maxBytes === 0 && !isLimitHidden)) return 'none';
  return policy.startsWith('volatile-') ? 'expiring' : 'any';
}

/** Throws for a Redis that may evict queues, and warns of one that does not tell. */
export async function refuseEviction(link: Link, log: Log): Promise<void> {
  const memory = await readMemory(link);
  const keys = evictable(memory);
  if (keys === 'unknown') {
    const line =
      `The eviction policy of Redis at ${link.address} is unknown, since INFO does not show it, ` +
      `and a policy that evicts loses messages. ${UNKNOWN_POLICY_FIX} "allowEviction" ends this warning.`;
    log.once('warn', line, 'unknown policy');
  }
  if (keys !== 'any') return;
  throw new RedisMqError(
    'EVICTION',
    `Redis at ${link.address} may evict whole queues (maxmemory-policy ${memory?.policy ?? ''}). ` +
      'Set the policy to noeviction, or accept the risk with "allowEviction".',
  );
}
