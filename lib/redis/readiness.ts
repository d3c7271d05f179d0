import { createConnection } from 'node:net';
import { connect } from 'node:tls';
import type { ConnectionOptions } from 'node:tls';
import { hasCode, isRefusal } from '../core/errors.js';
import type { RedisMqError } from '../core/errors.js';
import { isCertificateError, translate } from './failures.js';
import { refusalIn } from './greeting.js';
import type { Link } from './link.js';

const HANDSHAKE_LIMIT_MS = 1000;
/** A write to a Redis that has hung up may destroy what it said before. */
const LISTEN_MS = 50;

/** A sentinel or node that ioredis asks, without always telling why that fails. */
export interface Guide {
  host: string | undefined;
  port: number;
  tls: ConnectionOptions | undefined;
}

/** A node that is loading, or whose Cluster has not formed, accepts connections all the same. */
export async function refuseUnlessServing(link: Link, isCluster: boolean): Promise<void> {
  try {
    const answer = await link.use((redis) => (isCluster ? redis.cluster('INFO') : redis.ping()));
    if (answer.includes('cluster_state:fail')) throw translate('the Cluster is down', link.address);
  } catch (error) {
    if (!hasCode(error, 'FORBIDDEN')) throw error;
  }
}

/** Gives what stops a connection before any login, or nothing if Redis answers a command. */
function knock({ host = 'localhost', port, tls }: Guide): Promise<Error | undefined> {
  return new Promise((resolve) => {
    const end = (error?: Error): void => {
      socket.destroy();
      resolve(error);
    };
    const socket = tls ? connect({ host, port, ...tls }) : createConnection({ host, port });
    // In TLS 1.3, Redis refuses a client's certificate only after the handshake.
    socket.on('error', end).once('data', (greeting: Buffer) => end(refusalIn(greeting)));
    socket.setTimeout(HANDSHAKE_LIMIT_MS, () => socket.destroy());
    socket.once('close', () => end(new Error('No answer.')));
    setTimeout(() => socket.writable && socket.write('*1\r\n$4\r\nPING\r\n'), LISTEN_MS).unref();
  });
}

/** Finds out whether a certificate or `maxclients` is why none of `guides` could be asked. */
export async function findRefusal(
  guides: Guide[],
  address: string,
): Promise<RedisMqError | undefined> {
  // Only ioredis knows the authority that a profile stands for.
  if (guides.some(({ tls }) => tls && 'profile' in tls)) return undefined;
  const errors = await Promise.all(guides.map(knock));
  if (errors.includes(undefined)) return undefined;
  const refusals = errors.map((error) => translate(error, address)).filter(isRefusal);
  return refusals.find(({ cause }) => isCertificateError(cause)) ?? refusals[0];
}
