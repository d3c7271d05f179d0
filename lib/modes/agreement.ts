import { hasCode, quote, RedisMqError } from '../core/errors.js';
import type { RedisMqMode } from '../core/options.js';
import type { Connections } from '../redis/connections.js';
import { ignore } from '../core/timing.js';
import { modeOfKeyType } from '../wire/keys.js';

// The first process to use a pattern records its mode in Redis. Later ones follow it or fail, so that
// a producer and a consumer never part ways in silence.

async function readAgreedMode(
  connections: Connections,
  pattern: string,
): Promise<RedisMqMode | undefined> {
  const key = connections.keys.mode(pattern);
  const agreed = await connections.linkFor(key).use((redis) => redis.get(key), pattern);
  return (agreed ?? undefined) as RedisMqMode | undefined;
}

export function recordMode(
  connections: Connections,
  pattern: string,
  mode: RedisMqMode,
  replace = false,
): Promise<unknown> {
  const key = connections.keys.mode(pattern);
  return connections
    .linkFor(key)
    .use((redis) => (replace ? redis.set(key, mode) : redis.set(key, mode, 'NX')), pattern);
}

export function disagreement(
  connections: Connections,
  pattern: string,
  agreed: string,
  usable: readonly RedisMqMode[],
  obstacle?: string,
): RedisMqError {
  return new RedisMqError(
    'CONFLICT',
    `Pattern ${quote(pattern)} is in mode ${quote(agreed)}, and this process can use only ` +
      `${usable.map(quote).join(' or ')}${obstacle ? ` (${obstacle})` : ''}. Give every service the ` +
      'same "mode", "fallback" and permissions. To change its mode, drain the pattern, stop its ' +
      `services and delete the keys ${quote(connections.keys.queue(pattern))} and ` +
      `${quote(connections.keys.mode(pattern))}.`,
  );
}

/** Throws only if Redis says that the pattern is in another mode. Pub/Sub needs no access to keys. */
export async function checkPubSubAgreed(connections: Connections, pattern: string): Promise<void> {
  const agreed = await readAgreedMode(connections, pattern).catch(ignore);
  if (agreed && agreed !== 'pubsub') throw disagreement(connections, pattern, agreed, ['pubsub']);
}

export interface Proposal {
  pattern: string;
  channel: string;
  /** The modes that this process can use, best first. */
  usable: readonly [RedisMqMode, ...RedisMqMode[]];
  role: 'producer' | 'consumer';
}

/** Returns the pattern's mode, which may be one that this process cannot use. */
export async function agreeOnMode(connections: Connections, proposal: Proposal): Promise<string> {
  const { pattern, usable, role } = proposal;
  const [key, queue] = [connections.keys.mode(pattern), connections.keys.queue(pattern)];
  const link = connections.linkFor(key);
  const [agreed, type] = await link.use(
    (redis) => Promise.all([redis.get(key), redis.type(queue)]),
    pattern,
  );
  // Pub/Sub leaves no messages behind, so its claim lasts only while someone is subscribed.
  const isStale = agreed === 'pubsub' && !(await isSubscribed(connections, proposal.channel));
  if (agreed !== null && !isStale) return agreed;

  const mode = usable.find((name) => name === modeOfKeyType(type)) ?? usable[0];
  if (mode === 'pubsub' && role === 'producer') return mode;
  if (mode !== 'pubsub' && type !== 'none' && modeOfKeyType(type) !== mode) {
    throw new RedisMqError(
      'CONFLICT',
      `Pattern ${quote(pattern)}: the key ${quote(queue)} holds a ${type}, which mode "${mode}" ` +
        'cannot use. Remove or rename that key, or set a "prefix".',
    );
  }
  await recordMode(connections, pattern, mode, isStale).catch((error: unknown) => {
    // A consumer must be able to start on a full Redis; its first script records the mode.
    if (!hasCode(error, 'OUT_OF_MEMORY')) throw error;
  });
  return (await readAgreedMode(connections, pattern)) ?? mode;
}

async function isSubscribed(connections: Connections, channel: string): Promise<boolean> {
  const replies = await Promise.all(
    connections
      .links()
      .map((link) => link.use((redis) => redis.pubsub('NUMSUB', channel)).catch(ignore)),
  );
  return replies.some((reply) => reply?.[1] !== 0);
}
