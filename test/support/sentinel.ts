import type { RedisOptions } from 'ioredis';
import { HOST } from './ports.js';
import { startMany, type RedisServer, type RedisServerOptions } from './redis-server.js';
import { caughtUp } from './replication.js';
import { until } from './wait.js';

const NAME = 'primary';
const QUORUM = 2;
// Any shorter, and a busy machine looks like a dead primary.
const TIMINGS = ['down-after-milliseconds', 1500, 'failover-timeout', 4000];

/** A primary, its replica and three sentinels. */
export class RedisSentinel {
  /** ioredis options that find the primary through the sentinels. */
  readonly connection: RedisOptions;
  /** The roles as of the last `failover()` or `killPrimary()`. */
  primary: RedisServer;
  replica: RedisServer;

  constructor(
    nodes: RedisServer[],
    readonly sentinels: RedisServer[],
  ) {
    [this.primary, this.replica] = nodes as [RedisServer, RedisServer];
    this.connection = {
      name: NAME,
      sentinels: sentinels.map(({ port }) => ({ host: HOST, port })),
    };
  }

  async form(): Promise<void> {
    await this.replica.client.replicaof(HOST, this.primary.port);
    await caughtUp(this.replica, this.primary);
    await this.askAll('MONITOR', NAME, HOST, this.primary.port, QUORUM);
    await this.askAll('SET', NAME, ...TIMINGS);
    await this.readyToFailOver();
  }

  /** Swaps the roles and loses no write. Resolves when every sentinel names the new primary. */
  async failover(): Promise<void> {
    await this.readyToFailOver();
    // SENTINEL FAILOVER alone leaves the old primary taking writes for seconds, and then discards
    // them. So Redis hands over first, and Sentinel follows.
    await this.primary.client.call('FAILOVER');
    await until(async () => (await this.replica.info('role')) === 'master', {
      what: 'the replica to take over',
    });
    await this.sentinels[0]!.client.call('SENTINEL', 'FAILOVER', NAME);
    await this.promoted();
    // What Sentinel does to a node it demotes, so that clients look for the primary again.
    for (const type of ['normal', 'pubsub']) {
      await this.replica.client.call('CLIENT', 'KILL', 'TYPE', type);
    }
  }

  /**
   * SIGKILLs the primary once the replica has the writes made before this call, and resolves when
   * every sentinel names the new one. Gives the dead server, whose `start()` makes it rejoin.
   */
  async killPrimary(): Promise<RedisServer> {
    await this.readyToFailOver();
    await this.primary.kill();
    await this.promoted();
    return this.replica;
  }

  /** SENTINEL FAILOVER alone: the old primary, if it lives, goes on taking writes that are lost. */
  async forceFailover(): Promise<void> {
    const { client } = this.sentinels[0]!;
    // Sentinel may take the order and then give it up, as when the replica is slow to answer.
    const hasSwitched = async () => {
      const fields = (await client.call('SENTINEL', 'MASTER', NAME)) as string[];
      const field = (name: string) => fields[fields.indexOf(name) + 1]!;
      if (Number(field('port')) === this.replica.port) return true;
      const isUnderWay = field('flags').includes('failover_in_progress');
      if (!isUnderWay) await client.call('SENTINEL', 'FAILOVER', NAME).catch(() => {});
      return false;
    };
    await until(hasSwitched, { what: 'a sentinel to carry out a failover', timeoutMs: 90_000 });
    await this.promoted();
  }

  async stop(): Promise<void> {
    await Promise.all([...this.sentinels, this.primary, this.replica].map((node) => node.stop()));
  }

  /** Changes a setting of the primary on every sentinel. */
  async set(name: string, value: number): Promise<void> {
    await this.askAll('SET', NAME, name, value);
  }

  private askAll(...args: (string | number)[]): Promise<unknown[]> {
    const live = this.sentinels.filter((sentinel) => sentinel.responsive);
    return Promise.all(live.map(({ client }) => client.call('SENTINEL', ...args)));
  }

  private async readyToFailOver(): Promise<void> {
    const allSee = async (kind: string, count: number, healthy: RegExp) =>
      ((await this.askAll(kind, NAME)) as string[][][]).every(
        (peers) => peers.filter((fields) => healthy.test(fields.join(' '))).length >= count,
      );
    await until(
      async () =>
        (await allSee('SENTINELS', this.sentinels.length - 1, / flags /)) &&
        (await allSee('REPLICAS', 1, / flags slave .* master-link-status ok /)),
      { what: 'the sentinels to find each other and a healthy replica' },
    );
    await caughtUp(this.replica, this.primary);
  }

  private async promoted(): Promise<void> {
    await until(
      async () =>
        ((await this.askAll('GET-MASTER-ADDR-BY-NAME', NAME)) as string[][]).every(
          ([, port]) => Number(port) === this.replica.port,
        ),
      { what: 'every sentinel to name the new primary', timeoutMs: 45_000 },
    );
    [this.primary, this.replica] = [this.replica, this.primary];
  }
}

/** The options apply to the primary and the replica. */
export async function startSentinel(
  options: Pick<RedisServerOptions, 'args' | 'aof' | 'hasOwnClock'> = {},
): Promise<RedisSentinel> {
  const nodes = await startMany(2, options);
  const sentinels: RedisServer[] = [];
  try {
    sentinels.push(...(await startMany(3, { args: ['--sentinel'] })));
    const group = new RedisSentinel(nodes, sentinels);
    await group.form();
    return group;
  } catch (error) {
    await Promise.all([...sentinels, ...nodes].map((node) => node.stop()));
    throw error;
  }
}
