import { hasCode, RedisMqError } from '../core/errors.js';
import type { Field } from '../core/message.js';
import type { Connections } from '../redis/connections.js';
import { together } from '../redis/link.js';

/**
 * Publishes in one write, and gives the number of subscribers that heard each message. It is no
 * script, so that Pub/Sub works where scripts are forbidden.
 */
export async function publishAll(
  connections: Connections,
  channel: string,
  messages: readonly Field[],
): Promise<number[]> {
  const link = connections.linkFor(channel);
  await link.ready();
  try {
    return await link.use((redis) =>
      together(redis, () => messages.map((message) => redis.publish(channel, message))),
    );
  } catch (error) {
    if (!hasCode(error, 'UNAVAILABLE')) throw error;
    // Nothing could recognise a repeat, and Pub/Sub delivers at most once.
    throw new RedisMqError(
      'UNCONFIRMED',
      `The message may not have been published. ${error.message}`,
    );
  }
}

/** Redis cuts a subscriber that falls behind, and says nothing to it. */
export function reportGap(connections: Connections): void {
  connections.reporting.log.once(
    'warn',
    'A subscription was cut, and what was published until it was back is lost. If Redis itself ' +
      'stayed up, check its client-output-buffer-limit for pubsub.',
  );
}
