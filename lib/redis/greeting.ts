import type { Duplex } from 'node:stream';
import type { Redis } from 'ioredis';

interface Connector {
  connect(...args: unknown[]): Promise<Duplex>;
}

/** The error in a Redis's first bytes, if it says that it has no room for the connection. */
export function refusalIn(greeting: Buffer | string): Error | undefined {
  const said = /^-(ERR max number of clients.*)/.exec(greeting.toString())?.[1];
  return said === undefined ? undefined : new Error(said);
}

/**
 * At `maxclients` Redis says so and hangs up. ioredis takes that for the answer to a handshake
 * command whose errors it ignores, or never reads it because its second write breaks the pipe. So
 * the handshake goes out in one write, and the first bytes are read here too.
 */
export function watchGreeting(
  redis: Redis,
  onGreeting: (refusal: Error | undefined) => void,
): void {
  const { connector } = redis as unknown as { connector: Connector };
  const dial = connector.connect.bind(connector);
  connector.connect = async (...args) => {
    const stream = await dial(...args);
    stream.cork();
    return stream;
  };
  // ioredis raises this a tick after it has written the handshake.
  redis.on('connect', () => {
    redis.stream.prependOnceListener('data', (greeting: Buffer) => onGreeting(refusalIn(greeting)));
    redis.stream.uncork();
  });
}
