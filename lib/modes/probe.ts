import { hasCode } from '../core/errors.js';
import type { RedisMqMode } from '../core/options.js';
import type { Connections } from '../redis/connections.js';

// Redis checks a command's arity before its ACL, so each probe is well formed. None has an effect:
// "#" stands for a key that never exists, and the writes have arguments that Redis rejects.
const SCRIPTS = ['EVAL return(1) 0'];
const PROBES: Record<RedisMqMode, { everyone: string[]; consumers: string[] }> = {
  streams: {
    everyone: ['XADD # 0-0 f v', ...SCRIPTS],
    consumers: [
      ...['XREADGROUP GROUP g c STREAMS # >', 'XAUTOCLAIM # g c 0 0', 'XGROUP SETID # g x'],
      ...['XACK # g 0-1', 'XPENDING # g', 'XCLAIM # g c 0 0-1', 'XINFO GROUPS #', 'XLEN #'],
      ...['XRANGE # - +', 'XTRIM # MINID 0', 'XREAD STREAMS # 0'],
    ],
  },
  list: {
    everyone: ['LLEN #', ...SCRIPTS],
    consumers: ['RPOPLPUSH # #', 'BRPOPLPUSH # # -1'],
  },
  pubsub: { everyone: [], consumers: [] },
};

/**
 * Says which command of the mode Redis lacks or forbids, if any. An outage is an error, never a
 * reason. A producer needs no permission for the consumers' commands, but they must exist.
 */
export async function findObstacle(
  connections: Connections,
  mode: RedisMqMode,
  pattern: string,
  role: 'producer' | 'consumer',
): Promise<string | undefined> {
  const key = connections.keys.base(pattern);
  const { everyone, consumers } = PROBES[mode];
  const obstacles = await Promise.all(
    [...everyone, ...consumers].map(async (probe) => {
      const [command = '', ...values] = probe.split(' ').map((word) => (word === '#' ? key : word));
      try {
        await connections.linkFor(key).use((redis) => redis.call(command, values), pattern);
      } catch (error) {
        if (hasCode(error, 'REDIS') || hasCode(error, 'OUT_OF_MEMORY')) return undefined;
        if (!hasCode(error, 'FORBIDDEN')) throw error;
        if (error.message.includes('unknown command')) return `Redis lacks ${command}`;
        // A key that is off limits would be so in every mode.
        if (!error.message.includes('permissions to run')) throw error;
        if (role === 'consumer' || everyone.includes(probe)) return `the ACL forbids ${command}`;
      }
      return undefined;
    }),
  );
  return obstacles.find((obstacle) => obstacle !== undefined);
}
