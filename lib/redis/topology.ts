import type { ConnectionOptions } from 'node:tls';
import slotOf from 'cluster-key-slot';
import { Redis } from 'ioredis';
import type { Cluster, ClusterOptions, RedisOptions } from 'ioredis';
import { destinationOf } from '../core/connection.js';
import type { ClusterDestination } from '../core/connection.js';
import type { RedisMqConnection } from '../core/options.js';
import { ignore } from '../core/timing.js';
import { translate } from './failures.js';

const SILENCE_MS = 4000;
const SLOT_REFRESH_GAP_MS = 200;

// Short, because peers take a consumer for dead that stays away for about three seconds.
const reconnectDelay = (tries: number): number =>
  Math.min(tries * 50, 400) + Math.floor(Math.random() * 100);

/** What a Link relies on. These override the user's options. */
const REQUIRED = {
  lazyConnect: true,
  keyPrefix: '',
  protocol: 2,
  replyMapping: 'legacy',
  stringNumbers: false,
  enableAutoPipelining: false,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  autoResubscribe: false,
  // Rejects the commands in flight as soon as the connection drops, in ioredis 5 too.
  maxRetriesPerRequest: 0,
  commandTimeout: undefined,
  socketTimeout: undefined,
  blockingTimeout: undefined,
  disconnectTimeout: 200,
  maxLoadingRetryTime: 250,
  failoverDetector: true,
  retryStrategy: reconnectDelay,
  sentinelRetryStrategy: reconnectDelay,
  sentinelReconnectStrategy: () => 1000,
} as const;

/** Which Redis node holds a key. */
export interface Topology {
  readonly isCluster: boolean;
  /** Where Redis is, in words that hold no secret. */
  readonly address: string;
  readonly keyPrefix: string;
  readonly database: number;
  /** How long Redis may stay silent, beyond any time that a command asked it to block. */
  readonly silenceMs: number;
  /** The Cluster that supplies the slot map, if any. */
  readonly cluster: Cluster | undefined;
  /** Resolves once `addressOf` can answer. */
  discover(): Promise<void>;
  /** The sentinels or nodes that ioredis asks over TLS, without telling why that fails. */
  tlsGuides(): ConnectionOptions[];
  addressOf(key: string): string;
  primaries(): string[];
  /** A client that is not yet connected. */
  open(address: string): Redis;
  /** Asks for the slot map again, after a sign that it is out of date. */
  refresh(): void;
  close(): void;
}

/** ioredis does not put an IPv6 address in brackets. */
function splitAddress(address: string): { host: string; port: number } {
  const split = address.lastIndexOf(':');
  return { host: address.slice(0, split), port: Number(address.slice(split + 1)) };
}

function describe({
  sentinels,
  name,
  path,
  host = 'localhost',
  port = 6379,
}: RedisOptions): string {
  if (sentinels) return `Sentinel service "${name ?? ''}"`;
  if (path) return path;
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

function openClient(options: RedisOptions): Redis {
  const isDefault = options.connectTimeout === undefined || options.connectTimeout === 10_000;
  const redis: Redis = new Redis({
    sentinelCommandTimeout: SILENCE_MS,
    ...options,
    ...REQUIRED,
    // Without the check, ioredis 5 is ready before it knows whether SELECT has failed.
    enableReadyCheck: options.db ? true : options.enableReadyCheck,
    connectTimeout: isDefault ? SILENCE_MS : options.connectTimeout,
    // A primary that was demoted answers READONLY; a new connection finds its successor. Saying so
    // for every refused command would pile up listeners on the socket.
    reconnectOnError: (error) => error.message.includes('READONLY') && !redis.stream.writableEnded,
  });
  return redis;
}

class SingleNode implements Topology {
  readonly isCluster = false;
  readonly cluster = undefined;
  readonly keyPrefix: string;
  readonly database: number;
  readonly silenceMs: number;
  readonly address: string;

  constructor(private readonly options: RedisOptions) {
    this.keyPrefix = options.keyPrefix ?? '';
    this.database = options.db ?? 0;
    this.silenceMs = options.socketTimeout ?? SILENCE_MS;
    this.address = describe(options);
  }

  tlsGuides(): ConnectionOptions[] {
    const { sentinels = [], sentinelTLS } = this.options;
    if (!sentinelTLS) return [];
    return sentinels.map(({ host, port = 26_379 }) => ({ host, port, ...sentinelTLS }));
  }

  discover = (): Promise<void> => Promise.resolve();
  addressOf = (): string => this.address;
  primaries = (): string[] => [this.address];
  open = (): Redis => openClient(this.options);
  refresh = ignore;
  close = ignore;
}

/**
 * ioredis's Cluster keeps the slot map, but commands go over our own connections: its own would
 * queue and resend them, and can neither block on one node nor run WAIT after a write.
 */
class ClusterNodes implements Topology {
  readonly isCluster = true;
  readonly address = 'the Cluster';
  readonly database = 0;
  readonly keyPrefix: string;
  readonly cluster: Cluster;
  readonly silenceMs: number;
  private readonly nodeOptions: RedisOptions;
  private lastError: unknown = 'no node answered';
  private lastTried: string | undefined;
  private refreshedAt = 0;

  constructor(options: RedisOptions, { template, nodes, settings }: ClusterDestination) {
    this.nodeOptions = options;
    this.silenceMs = options.socketTimeout ?? SILENCE_MS;
    this.keyPrefix = (settings.keyPrefix as string | undefined) ?? '';
    const overrides: ClusterOptions = {
      ...settings,
      lazyConnect: true,
      clusterRetryStrategy: (tries, reason) => {
        // A name that does not resolve is reported nowhere else.
        if (reason) this.lastError = reason;
        return reconnectDelay(tries);
      },
      slotsRefreshInterval: 5000,
      redisOptions: { ...options, disconnectTimeout: REQUIRED.disconnectTimeout },
    };
    this.cluster = (template as Cluster).duplicate(nodes, overrides);
    this.cluster.on('error', ignore).on('node error', (error: unknown, address: string) => {
      this.lastError = error;
      this.lastTried = address;
    });
  }

  tlsGuides(): ConnectionOptions[] {
    const tls = this.nodeOptions.tls as ConnectionOptions | undefined;
    return tls && this.lastTried ? [{ ...splitAddress(this.lastTried), ...tls }] : [];
  }

  async discover(): Promise<void> {
    if (this.cluster.slots.length > 0) return;
    if (this.cluster.status === 'wait') this.cluster.connect().catch(ignore);
    await new Promise<void>((resolve, reject) => {
      const end = (): void => {
        this.cluster.off('refresh', end).off('close', end);
        if (this.cluster.slots.length > 0) resolve();
        else reject(translate(this.lastError, this.address));
      };
      this.cluster.on('refresh', end).on('close', end);
    });
  }

  addressOf(key: string): string {
    // A node that does not own the slot answers with an error, which brings a refresh.
    return this.cluster.slots[slotOf(key)]?.[0] ?? this.primaries()[0] ?? '';
  }

  primaries(): string[] {
    const addresses = new Set<string | undefined>();
    this.cluster.slots.forEach((nodes) => addresses.add(nodes[0]));
    return [...addresses].filter((address) => address !== undefined);
  }

  open(address: string): Redis {
    return openClient({ ...this.nodeOptions, ...splitAddress(address) });
  }

  refresh(): void {
    const now = performance.now();
    if (now - this.refreshedAt < SLOT_REFRESH_GAP_MS || this.cluster.status !== 'ready') return;
    this.refreshedAt = now;
    this.cluster.refreshSlotsCache();
  }

  close(): void {
    this.cluster.disconnect();
  }
}

export function topologyOf(connection: RedisMqConnection): Topology {
  const { options, cluster } = destinationOf(connection);
  return cluster ? new ClusterNodes(options, cluster) : new SingleNode(options);
}
