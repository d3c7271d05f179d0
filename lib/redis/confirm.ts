import { hasCode, RedisMqError } from '../core/errors.js';
import type { ProducerSettings } from '../core/settings.js';
import type { Link } from './link.js';

/** Covers `appendfsync everysec`, and stays below the time after which a connection counts as dead. */
const WAIT_MS = 2000;

/** Connections on which the last WAIT found too few replicas. */
const wasShort = new WeakSet<Link>();

/**
 * Waits until replicas or the disk have what was written on this connection. A shortfall is
 * `UNAVAILABLE`, so the batch is offered again until its deadline.
 */
export async function awaitCopies(
  link: Link,
  generation: number,
  { replicas, fsync }: NonNullable<ProducerSettings['confirm']>,
): Promise<void> {
  const shortfall = (what: string): RedisMqError =>
    new RedisMqError('UNAVAILABLE', `Redis has the message, but ${what}.`);
  const [onDisk, copies] = await link
    .use(async (redis): Promise<[number, number]> => {
      // On a new connection WAIT would succeed at once, having no write to wait for.
      if (link.generation !== generation) throw shortfall('the connection was lost before WAIT');
      if (fsync) return (await redis.call('WAITAOF', 1, replicas, WAIT_MS)) as [number, number];
      return [1, await redis.wait(replicas, WAIT_MS)];
    })
    .catch((error: unknown) => {
      if (!hasCode(error, 'FORBIDDEN') && !hasCode(error, 'REDIS')) throw error;
      throw new RedisMqError(
        'UNCONFIRMED',
        'The message is stored, but Redis cannot "confirm" it; fsync needs Redis 7.2 or Valkey ' +
          `with appendonly on. ${error.message}`,
      );
    });
  if (onDisk < 1) throw shortfall('not yet on disk');
  if (copies < replicas) {
    wasShort.add(link);
    throw shortfall(`only ${copies} of ${replicas} replicas do`);
  }
  // With no replica, writes do not advance the offset, so Valkey counts one that is still loading.
  if (wasShort.delete(link)) throw shortfall('a replica has only just joined');
}
