import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import type { RedisMqMode } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  ALL_MODES,
  ascending,
  failureOf,
  inModes,
  onEvent,
  onRequest,
  range,
  Recorder,
  STORED_MODES,
  sum,
  until,
} from '../support/index.js';

const MIB = 1024 * 1024;

/** Counts how many calls of `work` run at once. */
function metered(work: (data: any) => unknown) {
  const meter = {
    running: 0,
    peak: 0,
    started: new Recorder<any>(),
    run: async (data: unknown) => {
      meter.peak = Math.max(meter.peak, ++meter.running);
      meter.started.push(data);
      await work(data);
      meter.running--;
    },
  };
  return meter;
}

inModes(ALL_MODES, (world) => {
  test("concurrency is a hard limit for each pattern, and a handler's own wins", async () => {
    const gate = world.gate();
    const work = (n: number) => gate.promise.then(() => n % 50 === 0 && sleep(1));
    const [own, shared] = [metered(work), metered(work)];
    const methods = [onEvent('own', own.run, { concurrency: 3 }), onEvent('shared', shared.run)];
    await world.serve(methods, { concurrency: '7' });
    await Promise.all(['own', 'shared'].map((name) => world.emit(name, ...range(1000))));
    await Promise.all([own.started.count(3), shared.started.count(7)]);
    gate.resolve();
    await Promise.all([own.started.count(1000), shared.started.count(1000)]);
    expect([own.peak, shared.peak]).toEqual([3, 7]);
  });

  test('a request keeps its slot while its handler runs, though its caller has given up', async () => {
    const gate = world.gate();
    const meter = metered(() => gate.promise);
    const signals = new Recorder<AbortSignal>();
    await world.serve([
      onRequest('ask', (n, c) => (signals.push(c.getSignal()), meter.run(n)), { concurrency: 1 }),
      onRequest('ping', () => 'pong'),
    ]);
    const impatient = world.client({ timeoutMs: 100 });
    await until(() => failureOf(world.send('ask', 1, impatient)).then(() => signals.items.length));
    const second = world.send('ask', 2);
    expect(await until(() => signals.items[0].reason)).toMatchObject({ code: 'TIMEOUT' });
    for (let turn = 0; turn < 10; turn++) await world.send('ping');
    gate.resolve();
    await second;
    expect(meter.peak).toBe(1);
  });

  test('a pattern whose handlers are all busy does not hold up another', async () => {
    const gate = world.gate();
    await world.serve([onEvent('busy', () => gate.promise), onRequest('quiet', () => 'served')]);
    await world.emit('busy', ...range(3000));
    expect(await world.send('quiet')).toEqual(['served']);
  });

  test('a pattern that never runs out of work does not starve another', async () => {
    let isFlooding = true;
    const flood = metered(() => isFlooding && void world.bus.emit('busy', 1));
    await world.serve([onEvent('busy', flood.run), onRequest('quiet', () => 'served')]);
    await world.emit('busy', ...range(1000));
    await flood.started.count(2000);
    expect(await world.send('quiet')).toEqual(['served']);
    isFlooding = false;
  });
});

inModes(STORED_MODES, (world) => {
  /** The consumer has renewed its lease, which takes far longer than any read it was to make. */
  async function nextRenewal() {
    const lease = () => world.redis.client.dumpBuffer('mq:{order}:g:test:consumers');
    for (let round = 0; round < 2; round++) {
      const before = await lease();
      await until(async () => !before.equals(await lease()));
    }
  }

  test('a replica with slow handlers takes only its free slots', async () => {
    const gate = world.gate();
    const meters = range(2).map(() => metered(() => gate.promise));
    await world.emit('order', ...range(40));
    const replicas = [];
    for (const { run, started } of meters) {
      replicas.push(await world.serve([onEvent('order', run)], { concurrency: 5 }));
      await started.count(5);
    }
    expect(await world.held('order')).toEqual([5, 5]);
    gate.resolve();
    await world.finish('order', ...replicas);
    expect(ascending(meters.flatMap(({ started }) => started.items))).toEqual(range(40));
  });

  test('a replica whose handlers turn slow hands back what it had fetched ahead', async () => {
    const gate = world.gate();
    const first = metered((n) => n >= 500 && gate.promise);
    await world.emit('order', ...range(1000));
    await world.serve([onEvent('order', first.run)], { concurrency: 2 });
    await first.started.count(502);
    const second = metered(() => {});
    await world.serve([onEvent('order', second.run)]);
    await world.owes('order', 2);
    expect(ascending([...first.started.items, ...second.started.items])).toEqual(range(1000));
  });

  test('2,000 messages of 20 KB wait in Redis for a slow handler', async () => {
    const gate = world.gate();
    const meter = metered(() => gate.promise);
    await world.emit('order', ...range(2000).map(() => 'x'.repeat(20_000)));
    const { app } = await world.serve([onEvent('order', meter.run)], { leaseMs: 600 });
    await meter.started.count(32);
    await nextRenewal();
    expect(await world.held('order')).toEqual([32]);
    await Promise.all([app.close(), gate.resolve()]);
  });

  test.each(['a backlog', 'an idle queue'])(
    'large messages that follow small ones in %s are fetched only a few at a time',
    async (kind) => {
      const gate = world.gate();
      const meter = metered((data) => typeof data === 'string' && gate.promise);
      const service = await world.create([onEvent('order', meter.run)], { concurrency: 2 });
      await world.emit('order', ...range(1000));
      if (kind === 'an idle queue') await service.app.listen().then(() => world.owes('order', 0));
      await world.emit('order', ...range(24).map(() => 'x'.repeat(MIB)));
      if (kind === 'a backlog') await service.app.listen();
      await meter.started.count(1002);
      await world.owes('order', 24);
      expect(sum(await world.held('order'))).toBeLessThanOrEqual(14);
      gate.resolve();
      await world.finish('order', service);
      expect(meter.started.items).toHaveLength(1024);
    },
  );
});

inModes(['streams'], (world) => {
  // No lease runs out in a connection's first three seconds, so both modes share one long wait.
  test('on Streams and List, handlers that outlast their lease run once', async () => {
    const runIn = async (mode: RedisMqMode) => {
      const meter = metered(() => sleep(4500));
      const start = () => world.serve([onEvent(mode, meter.run)], { mode, leaseMs: 2000 });
      const replicas = [await start(), await start()];
      const client = world.client({ mode });
      for (const n of range(4)) await lastValueFrom(client.emit(mode, n));
      await world.finish(mode, ...replicas);
      expect(ascending(meter.started.items)).toEqual(range(4));
    };
    await Promise.all(STORED_MODES.map(runIn));
    expect(world.logs.items).toEqual([]);
  });
});

inModes(['streams', 'pubsub'], (world) => {
  test('a server with 200 patterns uses at most six connections', async () => {
    const proxy = await world.proxy();
    const seen = new Recorder<number>();
    const extrasOf = (n: number) => ({ ordered: n % 10 === 0 });
    const methods = range(200).map((n) => onEvent(`p${n}`, (d) => seen.push(d), extrasOf(n)));
    await world.serve(methods, { connection: proxy.url });
    for (const round of [1, 2]) {
      await Promise.all(range(200).map((n) => world.emit(`p${n}`, n)));
      await seen.count(200 * round);
    }
    expect(ascending(seen.items)).toEqual(range(200).flatMap((n) => [n, n]));
    expect(proxy.connectionCount).toBeLessThanOrEqual(6);
  });
});
