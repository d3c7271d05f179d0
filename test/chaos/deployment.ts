import { startCluster } from '../support/cluster.js';
import { HOST } from '../support/ports.js';
import { startRedis, type RedisServer, type RedisServerOptions } from '../support/redis-server.js';
import { caughtUp } from '../support/replication.js';
import { startSentinel } from '../support/sentinel.js';
import { until } from '../support/wait.js';
import { clusterFaults, sentinelFaults } from './failovers.js';
import type { Lane } from './history.js';
import type { RedisFault } from './redis-faults.js';

type Via = (port: number) => { host: string; port: number };

/** A primary, and its replica if it has one. */
export interface Shard {
  primary: RedisServer;
  replica?: RedisServer | undefined;
  /** A hash tag that stays on this shard. */
  tag: string;
}

/** Redis as the chaos run sees it. Roles change only when a fault changes them. */
export interface Deployment {
  shards: Shard[];
  /** Of all servers that clients talk to. */
  ports: number[];
  /** The faults that only this deployment can have. */
  faults: RedisFault[];
  address(via: Via, discovery?: object): object;
  shardOf(lane: Lane): Promise<Shard>;
  stop(): Promise<void>;
}

export const directly: Via = (port) => ({ host: HOST, port });

export const nodesOf = ({ primary, replica }: Shard) => (replica ? [primary, replica] : [primary]);

const ARGS = [
  // A write is in the kernel before its reply either way, which is all that a SIGKILL can tell.
  ['--appendfsync', 'no'],
  // The write log has to know when a file ends.
  ['--auto-aof-rewrite-percentage', '0'],
  ['--repl-backlog-size', '32mb'],
].flat();

async function single(options: RedisServerOptions): Promise<Deployment> {
  const primary = await startRedis(options);
  const shard = { primary, tag: 'a' };
  return {
    ...{ shards: [shard], ports: [primary.port], faults: [] },
    address: (via) => via(primary.port),
    shardOf: async () => shard,
    stop: () => primary.stop(),
  };
}

async function sentinel(options: RedisServerOptions): Promise<Deployment> {
  const group = await startSentinel(options);
  await group.set('down-after-milliseconds', 120_000);
  await group.set('failover-timeout', 30_000);
  const { primary, replica, sentinels, connection } = group;
  const shard = { primary, replica, tag: 'a' };
  return {
    shards: [shard],
    ports: [primary, replica, ...sentinels].map(({ port }) => port),
    faults: sentinelFaults(group),
    address: (via, discovery) => ({
      ...discovery,
      name: connection.name,
      sentinels: sentinels.map(({ port }) => via(port)),
    }),
    shardOf: async () => shard,
    stop: () => group.stop(),
  };
}

async function cluster(options: RedisServerOptions): Promise<Deployment> {
  const args = [
    ['--cluster-replica-no-failover', 'yes'],
    ['--cluster-require-full-coverage', 'no'],
    ['--cluster-node-timeout', '10000'],
  ].flat();
  const started = await startCluster({ ...options, args: [...ARGS, ...args] });
  const { nodes } = started;
  const tags = ['b', 'c', 'a'];
  const shards = tags.map((tag, at) => ({ primary: nodes[at]!, replica: nodes[at + 3], tag }));
  return {
    shards,
    ports: nodes.map(({ port }) => port),
    faults: clusterFaults(started),
    address: (via, discovery) => ({ ...discovery, nodes: nodes.map(({ port }) => via(port)) }),
    async shardOf({ pattern }) {
      const node = await started.primaryOf(pattern);
      return shards.find(({ primary }) => primary === node)!;
    },
    stop: () => started.stop(),
  };
}

export const DEPLOYMENTS = { single, sentinel, cluster };

export const deploy = (name: keyof typeof DEPLOYMENTS, hasOwnClock: boolean) =>
  DEPLOYMENTS[name]({ aof: true, args: ARGS, hasOwnClock });

/** Waits until the shard takes writes, and each node has its data in memory and in its AOF. */
export async function settled(shard: Shard): Promise<void> {
  const { primary, replica, tag } = shard;
  const write = () => primary.client.incr(`chaos:{${tag}}:settled`).catch(() => false);
  await until(write, { what: `port ${primary.port} to take writes` });
  if (replica) await caughtUp(replica, primary);
  for (const { client, port } of nodesOf(shard)) {
    const isBusy = async () =>
      /aof_rewrite_(in_progress|scheduled):1/.test(await client.info('persistence'));
    await until(async () => !(await isBusy()), { what: `port ${port} to rewrite its AOF` });
  }
}
