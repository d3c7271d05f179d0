// The faults that need a replica or a second shard. The run orders each promotion itself: left to
// their timeouts, Sentinel and Cluster would add failovers of their own on a busy machine.
import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisCluster } from '../support/cluster.js';
import { HOST } from '../support/ports.js';
import type { RedisServer } from '../support/redis-server.js';
import type { RedisSentinel } from '../support/sentinel.js';
import { until } from '../support/wait.js';
import type { Shard } from './deployment.js';
import { LEASE_MS } from './plan.mjs';
import type { RedisFault } from './redis-faults.js';

interface Succession {
  /** Makes the replica the primary, in place of one that is dead. */
  promote(shard: Shard): Promise<unknown>;
  /** Makes the former primary, which is running again, a replica. */
  demote(shard: Shard): Promise<unknown>;
}

function swapRoles(shard: Shard): void {
  [shard.primary, shard.replica] = [shard.replica!, shard.primary];
}

async function timeOf({ client }: RedisServer): Promise<number> {
  const [seconds, micros] = await client.time();
  return Number(seconds) * 1000 + Number(micros) / 1000;
}

function crashFailovers({ promote, demote }: Succession): RedisFault[] {
  const lagging: RedisFault = {
    ...{ name: 'failover to a lagging replica', mayRepeat: true, forgets: true, movesTime: true },
    async cause({ shard }, between) {
      const [primary, replica] = [shard.primary, shard.replica!];
      // A frozen replica would still find the writes in its socket. This one cannot log in again.
      await replica.client.config('SET', 'masterauth', 'wrong');
      await replica.client.call('CLIENT', 'KILL', 'TYPE', 'master');
      await sleep(between(100, 1500));
      await primary.kill();
      await replica.client.config('SET', 'masterauth', '');
      await sleep(between(1000, 0));
      await promote(shard);
      swapRoles(shard);
      await primary.start();
      await demote(shard);
    },
  };
  const behind: RedisFault = {
    ...{ ...lagging, name: `${lagging.name} whose clock is behind`, stepsClock: true },
    async cause(target, between) {
      const [primary, replica] = [target.shard.primary, target.shard.replica!];
      // By little, so that it lives through the same milliseconds again, and issues the same ids.
      const gapMs = (await timeOf(primary)) - (await timeOf(replica));
      replica.stepClock(gapMs - between(3000, 6000));
      await lagging.cause(target, between);
    },
  };
  return [lagging, behind];
}

export function sentinelFaults(group: RedisSentinel): RedisFault[] {
  // What Sentinel does too, but only after eight seconds or more.
  async function demote({ primary, replica }: Shard) {
    await replica!.client.replicaof(HOST, primary.port);
    for (const type of ['normal', 'pubsub']) {
      await replica!.client.call('CLIENT', 'KILL', 'TYPE', type);
    }
  }
  return [
    ...crashFailovers({ promote: () => group.forceFailover(), demote }),
    {
      ...{ name: 'planned failover', mayRepeat: true, forgets: true, movesTime: true },
      async cause({ shard }, between) {
        await group.forceFailover();
        swapRoles(shard);
        await sleep(between(0, 3000));
        await demote(shard);
      },
    },
  ];
}

export function clusterFaults(cluster: RedisCluster): RedisFault[] {
  async function takeOver({ replica, tag }: Shard) {
    await replica!.client.call('CLUSTER', 'FAILOVER', 'TAKEOVER');
    await cluster.servedBy(tag, replica!);
  }
  async function demote({ primary, replica }: Shard) {
    await until(async () => (await replica!.info('role')) === 'slave');
    await cluster.announce(replica!);
    await cluster.replicaOf(primary);
  }
  // One key at first, so that even a small slot is split, then more, so that a large one ends.
  const doubling = (step: number) => Math.min(2 ** step, 2000);
  return [
    ...crashFailovers({ promote: takeOver, demote }),
    {
      ...{ name: 'planned failover', delaysAcks: true, movesTime: true },
      async cause({ shard, fault }) {
        const replica = shard.replica!;
        await replica.client.call('CLUSTER', 'FAILOVER');
        const isPromoted = async () => (await replica.info('role')) === 'master';
        await until(isPromoted, { timeoutMs: 3000 }).catch(() => {
          // A node whose clock stepped back since its last vote gives none. That makes an outage.
          Object.assign(fault, { name: `${fault.name}, forced`, mayRepeat: true });
          return takeOver(shard);
        });
        await cluster.servedBy(shard.tag, replica);
        swapRoles(shard);
        await demote(shard);
      },
    },
    {
      ...{ name: 'slot migration', hitsOneLane: true, delaysAcks: true, movesTime: true },
      cause: ({ lane }) => cluster.migrateSlot(lane.pattern, () => sleep(30), doubling),
    },
    {
      name: 'slot migration held open past the lease',
      ...{ hitsOneLane: true, delaysAcks: true, movesTime: true },
      cause({ lane }, between) {
        let stepsLeft = Math.round(between(1, 2));
        const hold = () => --stepsLeft === 0 && sleep(LEASE_MS + between(1000, 2000));
        return cluster.migrateSlot(lane.pattern, hold, doubling);
      },
    },
  ];
}
