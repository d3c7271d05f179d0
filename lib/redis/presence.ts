import { hostname } from 'node:os';
import { hasCode } from '../core/errors.js';
import { MAX_ARGUMENTS } from '../core/mode.js';
import { randomName } from '../core/names.js';
import { ignore } from '../core/timing.js';
import type { Connections } from './connections.js';
import type { Link } from './link.js';
import type { Subscriber } from './subscriber.js';

/** Ends the name of a consumer that holds a subscription for as long as its process lives. */
export const WATCHABLE = '+alive';

export const isWatchable = (consumer: string): boolean => consumer.endsWith(WATCHABLE);

/** The random part matters: containers often share a host name and a pid. */
export function uniqueName(): string {
  const host = hostname().replace(/[^\w.-]/g, '');
  return `${host}-${process.pid}-${randomName()}`;
}

/**
 * Names a new consumer and subscribes to its channel. Redis drops the subscription the moment the
 * process dies, and keeps it through a blocked event loop.
 */
export async function announceConsumer(
  connections: Connections,
  subscriber: Subscriber,
): Promise<string> {
  const name = uniqueName();
  try {
    const channel = connections.keys.presence(name + WATCHABLE);
    await subscriber.add({ channel, onMessage: ignore });
    return name + WATCHABLE;
  } catch (error) {
    if (!hasCode(error, 'FORBIDDEN')) throw error;
    connections.reporting.log.once(
      'warn',
      'This Redis user may not subscribe to channels. If this process dies, its messages wait ' +
        'for their lease to run out, and delayed messages may be up to a second late.',
    );
    return name;
  }
}

const runIds = new WeakMap<Link, { generation: number; runId: Promise<string> }>();

/** Names this run of the node's process. A subscription lasts no longer than that. */
export function runIdOf(link: Link): Promise<string> {
  const known = runIds.get(link);
  if (known?.generation === link.generation) return known.runId;
  const runId = link
    .use((redis) => redis.info('server'))
    .catch((error: unknown) => {
      if (!hasCode(error, 'UNAVAILABLE')) return '';
      runIds.delete(link);
      throw error;
    })
    .then((info) => /^run_id:(\w+)/m.exec(info)?.[1] ?? 'unknown');
  runIds.set(link, { generation: link.generation, runId });
  return runId;
}

/** The consumers that have a subscription on no primary that can be reached. */
export async function findAbsent(
  connections: Connections,
  watchable: readonly string[],
): Promise<string[]> {
  if (watchable.length > MAX_ARGUMENTS) {
    const first = await findAbsent(connections, watchable.slice(0, MAX_ARGUMENTS));
    return first.concat(await findAbsent(connections, watchable.slice(MAX_ARGUMENTS)));
  }
  const channels = watchable.map((consumer) => connections.keys.presence(consumer));
  const links = connections.links();
  const reachable = links.filter((link) => link.isReady);
  const replies = await Promise.all(
    (reachable.length > 0 ? reachable : links).map((link) =>
      link.use((redis) => redis.pubsub('NUMSUB', ...channels)),
    ),
  );
  return watchable.filter((_, index) => replies.every((reply) => reply[index * 2 + 1] === 0));
}
