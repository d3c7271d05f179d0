import { connect } from 'node:tls';
import type { ConnectionOptions } from 'node:tls';
import { hasCode } from '../core/errors.js';
import type { RedisMqError } from '../core/errors.js';
import { isCertificateError, translate } from './failures.js';
import type { Link } from './link.js';

const HANDSHAKE_LIMIT_MS = 1000;

/** A node that is loading, or whose Cluster has not formed, accepts connections all the same. */
export async function refuseUnlessServing(link: Link, isCluster: boolean): Promise<void> {
  try {
    const answer = await link.use((redis) => (isCluster ? redis.cluster('INFO') : redis.ping()));
    if (answer.includes('cluster_state:fail')) throw translate('the Cluster is down', link.address);
  } catch (error) {
    if (!hasCode(error, 'FORBIDDEN')) throw error;
  }
}

/** Gives the error of a TLS handshake, or nothing if it succeeds. */
function shakeHands(options: ConnectionOptions): Promise<Error | undefined> {
  return new Promise((resolve) => {
    const end = (error?: Error): void => {
      socket.destroy();
      resolve(error);
    };
    const socket = connect(options, end).on('error', end);
    socket.setTimeout(HANDSHAKE_LIMIT_MS, () => end(new Error('No answer.')));
  });
}

/** Finds out whether certificates are why none of `guides` could be asked. */
export async function findRefusedCertificate(
  guides: ConnectionOptions[],
  address: string,
): Promise<RedisMqError | undefined> {
  // Only ioredis knows the authority that a profile stands for.
  if (guides.some((guide) => 'profile' in guide)) return undefined;
  const errors = await Promise.all(guides.map(shakeHands));
  const refusal = errors.includes(undefined) ? undefined : errors.find(isCertificateError);
  return refusal && translate(refusal, address);
}
