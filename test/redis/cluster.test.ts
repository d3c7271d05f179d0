import { describe, expect } from '@jest/globals';
import { lastValueFrom } from 'rxjs';
import {
  emitAll,
  onEvent,
  onRequest,
  QUEUES,
  range,
  Recorder,
  scenario,
  startCluster,
  startTraffic,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const OWN_SERVERS = { redis: false, timeoutMs: 150_000 } as const;

async function useCluster(world: Harness, options?: Parameters<typeof startCluster>[0]) {
  const cluster = await startCluster(options);
  world.defer(() => cluster.stop());
  world.connection = cluster.connection();
  return cluster;
}

// One block runs at a time: more clusters than that starve each other on two cores.
describe('slot migration', () => {
  scenario(
    'patterns spread over the shards, and their slots migrate under load with no loss or repeat',
    async (world) => {
      const cluster = await useCluster(world, { replicas: false });
      const owners = await Promise.all(QUEUES.map((queue) => cluster.primaryOf(queue)));
      expect(new Set(owners).size).toBe(3);
      const traffic = await startTraffic(world);

      for (const queue of [...QUEUES, '{"ask":"double"}']) {
        await cluster.migrateSlot(queue);
        await traffic.flows();
      }
      await traffic.finish();
      for (const { client } of cluster.nodes) {
        expect(await client.info('errorstats')).not.toContain('CROSSSLOT');
      }
    },
    OWN_SERVERS,
  );
});

describe('failover', () => {
  scenario(
    'a Cluster fails over under load, planned and then by a kill, and loses nothing confirmed',
    async (world) => {
      const cluster = await useCluster(world);
      const planned = await startTraffic(world, { confirm: { replicas: 1 } });
      await cluster.failover('job');
      await planned.flows();

      const dead = await cluster.killPrimary('ordered');
      await dead.start();
      // ACKs that had not reached the replica are gone with the primary.
      await planned.finish({ mayRepeat: true });
    },
    OWN_SERVERS,
  );
});

describe('Pub/Sub', () => {
  scenario(
    'events, globs and requests cross a Cluster, before and after each primary in turn is killed',
    async (world) => {
      const cluster = await useCluster(world);
      const seen = new Recorder<string>();
      await world.serve([
        onEvent('news.*', (data) => seen.push(data)),
        onRequest({ ask: 'double' }, (n) => n * 2),
      ]);
      const works = async (text: string, client = world.client(), timeoutMs?: number) => {
        const texts = range(6).map((n) => `${text} ${n}`);
        await Promise.all(texts.map((data, n) => emitAll(client, `news.${n}`, [data])));
        const reply = await lastValueFrom(client.send({ ask: 'double' }, 21));
        await until(() => texts.every((data) => seen.items.includes(data)), { timeoutMs });
        return reply === 42;
      };
      const hasty = world.client({ timeoutMs: 3000 });
      await hasty.connect();
      expect(await works('first')).toBe(true);

      // At most once: what is published while a subscriber reconnects is gone, so each try is new.
      let tries = 0;
      for (const key of ['b', 'c', 'a']) {
        await cluster.killPrimary(key);
        await until(() => works(`try ${tries++}`, hasty, 3000).catch(() => false));
      }
      expect(new Set(seen.items).size).toBe(seen.items.length);
    },
    { ...OWN_SERVERS, modes: ['pubsub'] },
  );
});
