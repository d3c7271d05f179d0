import { Cluster, type ClusterOptions } from 'ioredis';
import { HOST } from './ports.js';
import { startMany, type RedisServer, type RedisServerOptions } from './redis-server.js';
import { caughtUp } from './replication.js';
import { until } from './wait.js';

const SLOTS = 16_384;
const PRIMARIES = 3;
const NODE_ARGS = [
  ['--cluster-enabled', 'yes'],
  // Any shorter, and a busy machine looks like a dead primary.
  ['--cluster-node-timeout', '2000'],
  ['--cluster-replica-validity-factor', '0'],
  ['--cluster-allow-replica-migration', 'no'],
].flat();

type SlotRange = [first: number, last: number, primary: [host: string, port: number]];

const cluster = (node: RedisServer, ...args: (string | number)[]) =>
  node.client.call('CLUSTER', ...args);
const idOf = async (node: RedisServer) => (await cluster(node, 'MYID')) as string;

/** Three primaries, with or without a replica each. Every `key` is a full Redis key. */
export class RedisCluster {
  private readonly templates: Cluster[] = [];

  constructor(readonly nodes: RedisServer[]) {}

  async form(): Promise<void> {
    const primaries = this.nodes.slice(0, PRIMARIES);
    const slots = Array.from({ length: SLOTS }, (_, slot) => slot);
    for (const [index, node] of primaries.entries()) {
      const own = slots.filter((slot) => Math.floor((slot * PRIMARIES) / SLOTS) === index);
      await cluster(node, 'ADDSLOTS', ...own);
    }
    for (const [index, node] of this.nodes.entries()) {
      await cluster(node, 'SET-CONFIG-EPOCH', index + 1);
    }
    // Introducing every pair is quicker than waiting for gossip.
    for (const [index, node] of this.nodes.entries()) {
      for (const peer of this.nodes.slice(0, index)) await cluster(node, 'MEET', HOST, peer.port);
    }
    for (const node of this.nodes) await this.allReport('NODES', `${await idOf(node)} `);
    for (const [index, replica] of this.nodes.slice(PRIMARIES).entries()) {
      await cluster(replica, 'REPLICATE', await idOf(primaries[index]!));
      await this.announce(replica);
    }
    if (this.nodes.length > PRIMARIES) await Promise.all(primaries.map((p) => this.replicaOf(p)));
    await this.allReport('INFO', 'cluster_state:ok');
  }

  /** Has a node tell the others its role now. By gossip, that takes as long as the node timeout. */
  async announce(node: RedisServer): Promise<void> {
    // A replica refuses while it loads its primary's data.
    const unlessLoading = (error: Error) => {
      if (!error.message.includes('LOADING')) throw error;
    };
    for (const peer of this.live().filter((other) => other !== node)) {
      await until(() => cluster(node, 'MEET', HOST, peer.port).catch(unlessLoading));
    }
  }

  /** An ioredis Cluster that connects only when used. `stop()` disconnects it. */
  connection(options: ClusterOptions = {}): Cluster {
    const seeds = this.nodes.map(({ port }) => ({ host: HOST, port }));
    const template = new Cluster(seeds, { lazyConnect: true, ...options }).on('error', () => {});
    this.templates.push(template);
    return template;
  }

  /** The live node that serves `key`, once all live nodes agree on it. */
  async primaryOf(key: string): Promise<RedisServer> {
    const slot = await this.slotOf(key);
    return until(
      async () => {
        const maps = (await this.askAll('SLOTS')) as SlotRange[][];
        const ports = maps.map((map) => map.find(([a, b]) => a <= slot && slot <= b)?.[2][1]);
        return this.live().find((node) => ports.every((port) => port === node.port));
      },
      { what: `the cluster to agree on a primary for slot ${slot}` },
    );
  }

  /** Promotes the replica of `key`'s primary, and loses no write. */
  async failover(key: string): Promise<void> {
    const replica = await this.replicaOf(await this.primaryOf(key));
    await cluster(replica, 'FAILOVER');
    await this.servedBy(key, replica);
  }

  /**
   * SIGKILLs `key`'s primary once its replica has the writes made before this call, and resolves
   * when the replica has taken over. Gives the dead server, whose `start()` makes it rejoin.
   * Without replicas, use `primaryOf(key)` and that server's `kill()`.
   */
  async killPrimary(key: string): Promise<RedisServer> {
    const primary = await this.primaryOf(key);
    const replica = await this.replicaOf(primary);
    await primary.kill();
    await this.servedBy(key, replica);
    return primary;
  }

  /**
   * Moves `key`'s slot to another primary, one key at a time unless `keysAtStep` says more.
   * `afterEachKey` runs after each step, while the slot is split between the two, which is when
   * clients get ASK and TRYAGAIN.
   */
  async migrateSlot(
    key: string,
    afterEachKey?: (moved: string) => unknown,
    keysAtStep: (step: number) => number = () => 1,
  ): Promise<void> {
    const slot = await this.slotOf(key);
    const source = await this.primaryOf(key);
    const others = (await this.primaries()).filter((node) => node !== source);
    const target = others[0]!;
    const targetId = await idOf(target);

    await cluster(target, 'SETSLOT', slot, 'IMPORTING', await idOf(source));
    await cluster(source, 'SETSLOT', slot, 'MIGRATING', targetId);
    for (let step = 0; ; step++) {
      const keys = (await cluster(source, 'GETKEYSINSLOT', slot, keysAtStep(step))) as string[];
      if (keys.length === 0) break;
      await source.client.call('MIGRATE', HOST, target.port, '', 0, 10_000, 'KEYS', ...keys);
      await afterEachKey?.(keys[0]!);
    }
    for (const node of [target, source, ...others.slice(1)]) {
      await cluster(node, 'SETSLOT', slot, 'NODE', targetId);
    }
    await this.servedBy(key, target);
  }

  async primaries(): Promise<RedisServer[]> {
    const live = this.live();
    const roles = await Promise.all(live.map((node) => node.info('role')));
    return live.filter((_, index) => roles[index] === 'master');
  }

  async stop(): Promise<void> {
    for (const template of this.templates) template.disconnect();
    await Promise.all(this.nodes.map((node) => node.stop()));
  }

  private live(): RedisServer[] {
    return this.nodes.filter((node) => node.responsive);
  }

  private askAll(subcommand: string): Promise<unknown[]> {
    return Promise.all(this.live().map((node) => cluster(node, subcommand)));
  }

  private async allReport(subcommand: string, pattern: string): Promise<void> {
    await until(
      async () => (await this.askAll(subcommand)).every((text) => String(text).match(pattern)),
      { what: `CLUSTER ${subcommand} to show "${pattern}" on every node` },
    );
  }

  private async slotOf(key: string): Promise<number> {
    return (await cluster(this.live()[0]!, 'KEYSLOT', key)) as number;
  }

  /** The primary's replica, once it could win an election: in sync, and known as such to all. */
  async replicaOf(primary: RedisServer): Promise<RedisServer> {
    const replica = await until(
      async () => {
        const live = this.live();
        const followed = await Promise.all(live.map((node) => node.info('master_port')));
        return live[followed.indexOf(String(primary.port))];
      },
      { what: `a replica of the primary on port ${primary.port}` },
    );
    await this.allReport('NODES', `${await idOf(replica)} .*slave\\S* ${await idOf(primary)}`);
    await caughtUp(replica, primary);
    return replica;
  }

  /** Resolves when all live nodes agree that `node` serves `key`. */
  async servedBy(key: string, node: RedisServer): Promise<void> {
    await until(async () => (await this.primaryOf(key)) === node, {
      what: `port ${node.port} to serve ${key}`,
    });
    await this.allReport('INFO', 'cluster_state:ok');
  }
}

export async function startCluster({
  replicas = true,
  args = [],
  ...options
}: { replicas?: boolean } & Pick<
  RedisServerOptions,
  'args' | 'aof' | 'hasOwnClock'
> = {}): Promise<RedisCluster> {
  const count = replicas ? 2 * PRIMARIES : PRIMARIES;
  const started = new RedisCluster(
    await startMany(count, { ...options, args: [...NODE_ARGS, ...args] }),
  );
  try {
    await started.form();
    return started;
  } catch (error) {
    await started.stop();
    throw error;
  }
}
