import { expect } from '@jest/globals';
import {
  deferred,
  emitAll,
  expectNoSpin,
  onEvent,
  Recorder,
  scenario,
  startSentinel,
  startTraffic,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const OWN_SERVERS = { redis: false, timeoutMs: 120_000 } as const;

async function useSentinel(world: Harness) {
  const sentinel = await startSentinel();
  world.defer(() => sentinel.stop());
  world.connection = sentinel.connection;
  return sentinel;
}

scenario(
  'a planned Sentinel failover under load loses nothing and repeats nothing',
  async (world) => {
    const sentinel = await useSentinel(world);
    const gate = deferred();
    const held = new Recorder();
    for (let replica = 0; replica < 2; replica++) {
      await world.serve([onEvent('slow', (data) => (held.push(data), gate.promise))]);
    }
    await emitAll(world.bus, 'slow', ['held']);
    const traffic = await startTraffic(world);

    await sentinel.failover();
    await traffic.finish();
    await expectNoSpin(sentinel.primary);
    gate.resolve();
    await world.drained({ pattern: 'slow', group: 'test' });
    expect(held.items).toEqual(['held']);
  },
  OWN_SERVERS,
);

scenario(
  "when Sentinel's primary is killed under load, nothing that a replica confirmed is lost",
  async (world) => {
    const sentinel = await useSentinel(world);
    const traffic = await startTraffic(world, { confirm: { replicas: 1 } });

    const dead = await sentinel.killPrimary();
    await dead.start();
    await dead.client.replicaof('127.0.0.1', sentinel.primary.port);
    // ACKs that had not reached the replica are gone with the primary.
    await traffic.finish({ mayRepeat: true });
  },
  OWN_SERVERS,
);
