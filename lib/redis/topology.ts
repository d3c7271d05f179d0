import slotOf from 'cluster-key-slot';
import type { Cluster, ClusterOptions, RedisOptions } from 'ioredis';
import type { ClusterDestination, Destination } from '../core/connection.js';
import type { NodeOptions } from '../core/connection-options.js';
import { ignore } from '../core/timing.js';
import { trustingNames } from './certificates.js';
import { reconnectDelay, REQUIRED, SILENCE_MS } from './clients.js';
import { keepLoggedIn } from './cluster-login.js';
import type { Credentials } from './credentials.js';
import { translate } from './failures.js';
import type { Guide } from './readiness.js';

const SLOT_REFRESH_GAP_MS = 200;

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
  /** Whom to ask for the real cause of `failure`. */
  guides(failure: Error): Guide[];
  addressOf(key: string): string;
  primaries(): string[];
  optionsFor(address: string): RedisOptions;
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

  guides({ message }: Error): Guide[] {
    const { sentinels, sentinelTLS: tls, path, Connector, host, port = 6379 } = this.options;
    if (sentinels) {
      return tls ? sentinels.map((it) => ({ host: it.host, port: it.port ?? 26_379, tls })) : [];
    }
    const wasCutShort = /EPIPE|ECONNRESET/.test(message) && !path && !Connector;
    return wasCutShort ? [{ host, port, tls: this.options.tls as Guide['tls'] }] : [];
  }

  discover = (): Promise<void> => Promise.resolve();
  addressOf = (): string => this.address;
  primaries = (): string[] => [this.address];
  optionsFor = (): RedisOptions => this.options;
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

  constructor(
    given: NodeOptions,
    { template, nodes, settings }: ClusterDestination,
    private readonly credentials: Credentials | undefined,
  ) {
    const options: RedisOptions = trustingNames(given, nodes);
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
    const seeds = nodes.map((node) => (options.tls ? { ...node, tls: options.tls } : node));
    this.cluster = (template as Cluster).duplicate(seeds, overrides);
    if (credentials) keepLoggedIn(this.cluster, credentials);
    this.cluster.on('error', ignore).on('node error', (error: unknown, address: string) => {
      this.lastError = error;
      this.lastTried = address;
    });
  }

  guides(): Guide[] {
    const tls = this.nodeOptions.tls as Guide['tls'];
    return this.lastTried ? [{ ...splitAddress(this.lastTried), tls }] : [];
  }

  async discover(): Promise<void> {
    if (this.cluster.slots.length > 0) return;
    if (this.cluster.status === 'wait') this.cluster.connect().catch(ignore);
    await new Promise<void>((resolve, reject) => {
      const end = (): void => {
        this.cluster.off('refresh', end).off('close', end);
        if (this.cluster.slots.length > 0) resolve();
        else reject(this.credentials?.failure ?? translate(this.lastError, this.address));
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

  optionsFor(address: string): RedisOptions {
    return { ...this.nodeOptions, ...splitAddress(address) };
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

export function topologyOf(
  { options, cluster }: Destination,
  credentials: Credentials | undefined,
): Topology {
  return cluster ? new ClusterNodes(options, cluster, credentials) : new SingleNode(options);
}
