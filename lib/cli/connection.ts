import { Cluster } from 'ioredis';
import { urlOptions } from '../core/connection-url.js';
import type { RedisMqConnection } from '../core/options.js';

export interface ConnectionFlags {
  url?: string;
  cluster?: boolean;
  sentinel?: string;
}

/** With `--cluster` the URL names any node, and with `--sentinel` a sentinel. */
export function connectionOf(
  { url, cluster, sentinel }: ConnectionFlags,
  env: NodeJS.ProcessEnv,
): RedisMqConnection {
  const text = url ?? env.REDIS_URL ?? 'redis://127.0.0.1:6379';
  const options = urlOptions(text, url === undefined ? 'REDIS_URL' : '--url');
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
