import { invalid, isPromise, isRecord, where } from './checks.js';
import { clusterOptions, nodeOptions, templateOptions } from './connection-options.js';
import type { NodeOptions } from './connection-options.js';
import { NOT_A_CONNECTION, urlOptions } from './connection-url.js';
import type { RedisMqConnection } from './options.js';

export interface ClusterDestination {
  template: object;
  nodes: NodeOptions[];
  /** The template's own options, as far as they needed checking. */
  settings: NodeOptions;
}

/** What any form of `connection` comes down to. On a Cluster, `options` are for every node. */
export interface Destination {
  options: NodeOptions;
  cluster?: ClusterDestination;
}

/** Throws `INVALID_OPTION` for a connection that would not reach what it spells. */
export function destinationOf(value: unknown, path: string = 'connection'): Destination {
  if (typeof value === 'string' || value instanceof URL) {
    return { options: urlOptions(String(value), path) };
  }
  if (isPromise(value)) throw invalid(path, 'is a promise: await it first');
  if (!isRecord(value)) throw invalid(path, NOT_A_CONNECTION);
  // Not instanceof: the user's copy of ioredis may be another than ours.
  const isIoredis = 'defineCommand' in value && 'duplicate' in value;
  if (isIoredis && isRecord(value.options)) {
    return value.isCluster
      ? clusterOf(value, value.options, path)
      : { options: templateOptions(value.options, path) };
  }
  if ('isOpen' in value || 'sendCommand' in value) {
    throw invalid(path, 'is a client of another library, such as node-redis: give its URL instead');
  }
  const options = nodeOptions(value, path);
  const saysNothing = Object.keys({ ...value, ...options }).length === 0 && !('host' in value);
  if (saysNothing && isOfAClass(value)) throw invalid(path, NOT_A_CONNECTION);
  return { options };
}

export const connection = where<RedisMqConnection>(NOT_A_CONNECTION, (it) => !!destinationOf(it));

/** Counts prototypes, because another realm has an `Object.prototype` of its own. */
function isOfAClass(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype !== null && Object.getPrototypeOf(prototype) !== null;
}

function clusterOf(
  template: Record<string, unknown>,
  given: Record<string, unknown>,
  path: string,
): Destination {
  const { startupNodes } = template;
  if (!Array.isArray(startupNodes) || startupNodes.length === 0) {
    throw invalid(path, 'must be a Cluster with an array of at least one node');
  }
  const nodes = startupNodes.map((node, index) => seedOf(node, `${path}.nodes[${index}]`));
  const settings = clusterOptions(given, path);
  const shared = templateOptions({ ...(given.redisOptions as object) }, `${path}.redisOptions`);
  if ([settings, shared, ...nodes].some(({ db }) => db)) {
    throw invalid(path, 'names a database, but a Cluster has only database 0: use "prefix"');
  }
  if ([shared, ...nodes].some((options) => Boolean(options.path) || Boolean(options.sentinels))) {
    throw invalid(path, 'cannot have "path" or "sentinels" on a Cluster');
  }
  // ioredis would use a node's login for that node alone, and fail on the ones that it discovers.
  const { host, port, ...ofFirstNode } = nodes[0] ?? {};
  const options = { ...shared, ...ofFirstNode, ...withoutUnset(shared) };
  return { options, cluster: { template, nodes, settings } };
}

const withoutUnset = (options: NodeOptions): NodeOptions =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));

/** ioredis takes a port, `host:port`, a URL or options. */
function seedOf(node: unknown, path: string): NodeOptions {
  if (isRecord(node)) return nodeOptions(node, path);
  if (typeof node !== 'string' || /^\d+$/.test(node))
    return nodeOptions({ port: node ?? '' }, path);
  return urlOptions(node.includes('://') ? node : `redis://${node.replace(/^\/\//, '')}`, path);
}
