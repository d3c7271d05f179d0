import { Cluster } from 'ioredis';
import { urlOptions } from '../core/connection-url.js';
import type { RedisMqConnection } from '../core/options.js';
import { Failure } from './failure.js';

export interface ConnectionFlags {
  url?: string;
  cluster?: boolean;
  sentinel?: string;
  ca?: string;
  insecure?: boolean;
}

/** With `--cluster` the URL names any node, and with `--sentinel` a sentinel. `ca` is what `--ca` holds. */
export function connectionOf(
  { url, cluster, sentinel, insecure }: ConnectionFlags,
  env: NodeJS.ProcessEnv,
  ca: string[] | undefined,
): RedisMqConnection {
  const text = url ?? env.REDIS_URL ?? 'redis://127.0.0.1:6379';
  const options = urlOptions(text, url === undefined ? 'REDIS_URL' : '--url');
  if (ca ?? insecure) {
    if (!options.tls) {
      throw new Failure('usage', `${ca ? '--ca' : '--insecure'} is for TLS: use a rediss: URL.`);
    }
    options.tls = { ...options.tls, ...(ca ? { ca } : { rejectUnauthorized: false }) };
  }
  if (cluster) return new Cluster([options], { lazyConnect: true });
  if (sentinel === undefined) return options;

  const { host, port, ...shared } = options;
  return {
    sentinelPassword: env.REDIS_SENTINEL_PASSWORD,
    ...shared,
    name: sentinel,
    sentinels: [{ host, port }],
    sentinelTLS: shared.tls,
    enableTLSForSentinelMode: shared.tls !== undefined,
  };
}
