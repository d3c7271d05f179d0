import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import type { RedisMqContext } from 'nestjs-redis-mq';
import {
  canStepClock,
  commandsNamed,
  echo,
  eventsOf,
  expectStats,
  named,
  onEvent,
  onRequest,
  range,
  record,
  Recorder,
  scenario,
  until,
} from '../support/index.js';

const HOUR_MS = 3_600_000;
const OWN_CLOCK = { redis: { hasOwnClock: true } };
const SOON = { timeoutMs: 20_000 };

(canStepClock() ? describe : describe.skip)("when Redis's clock steps", () => {
  for (const [way, stepMs] of [
    ['forward', 48 * HOUR_MS],
    ['back', -48 * HOUR_MS],
  ] as const) {
    scenario(
      `${way}, live replicas keep their messages, and a silent one loses its own`,
      async (world) => {
        const options = { leaseMs: 3000 };
        const holder = await world.spawn({ hang: true, options });
        await world.emitJobs(range(3));
        await holder.seen('start').count(3);
        const { seen } = await world.consume(options);
        // Past the time after connecting in which no lease applies.
        await sleep(3500);
        for (let left = 60; left > 0; left--)
          await sleep(50).then(() => world.redis.stepClock(stepMs));
        await sleep(1500);
        expect(seen.items).toEqual([]);

        holder.signal('SIGSTOP');
        world.redis.stepClock(stepMs);
        expect(await seen.count(3, SOON)).toEqual(range(3));
      },
      OWN_CLOCK,
    );

    scenario(
      `${way}, retries, delays and a rate limit keep their times`,
      async (world) => {
        const runs = new Recorder<string>();
        const handle = (name: string, context: RedisMqContext) => {
          runs.push(name);
          if (name === 'retried' && context.getAttempt() === 1) throw new Error('once');
        };
        const rateLimit = { max: 1, perMs: 4000 };
        await world.serve([onEvent('job', handle), onEvent('limited', handle, { rateLimit })], {
          retry: { initialMs: 4000 },
        });
        const delayed = (name: string, ms: number) => record(name).setDelay(ms).build();
        await world.emitJobs(['retried', delayed('soon', 4000), delayed('far', HOUR_MS)]);
        await world.emit('limited', 'first', 'second');
        await runs.count(2);
        await expectStats(world, { retrying: 1 });

        world.redis.stepClock(stepMs);
        await runs.count(5, SOON);
        await world.emitJobs([delayed('after', 100)]);
        await world.emitJobs([record('at').setDeliverAt(Date.now()).build()]);
        await runs.count(7, SOON);
        expect(runs.items.sort().join()).toBe('after,at,first,retried,retried,second,soon');
        await expectStats(world, { delayed: 1 });
      },
      OWN_CLOCK,
    );

    scenario(
      `${way}, ids are remembered, and deadlines hold`,
      async (world) => {
        const [gate, runs] = [world.gate(), new Recorder<string>()];
        const { server } = await world.serve([
          onEvent('job', ({ name }) => runs.push(name), { idempotent: { by: 'name' } }),
          onEvent('slow', (name) => (runs.push(name), gate.promise), { concurrency: 1 }),
          ...echo(),
        ]);
        const expired = eventsOf(server, 'expired');
        const lasting = (name: string, ms: number) => record(name).setTtl(ms).build();
        await world.emitJobs([{ name: 'once' }]);
        await world.emit('slow', 'busy', lasting('in time', 60_000));
        await runs.count(2);
        await world.drained();

        world.redis.stepClock(stepMs);
        await world.emitJobs([{ name: 'once' }, named('id', { name: 'other' })]);
        await world.drained();
        // Every process notices the step within this time, each at its own moment.
        for (const n of range(25))
          expect(await sleep(200).then(() => world.send('echo', n))).toEqual([n]);
        gate.resolve();
        await runs.count(4);
        expect(runs.items.sort()).toEqual(['busy', 'in time', 'once', 'other']);
        expect(expired.items).toEqual([]);
      },
      OWN_CLOCK,
    );
  }

  scenario(
    'forward, a batch whose reply was lost is still stored once',
    async (world) => {
      const { seen } = await world.consume();
      const proxy = await world.proxy();
      const client = world.client({ connection: proxy.url });
      await world.emitJobs(['first'], client);
      proxy.dropReplies();
      const confirmed = world.emitJobs(['second'], client);
      await seen.count(2);

      world.redis.stepClock(HOUR_MS);
      await proxy.heal();
      proxy.cut();
      await confirmed;
      await world.drained();
      expect(seen.items).toEqual(['first', 'second']);
    },
    OWN_CLOCK,
  );

  scenario(
    'back, a consumer that died with Redis is still forgotten',
    async (world) => {
      const options = { leaseMs: 2000 };
      const dead = await world.spawn({ options });
      await Promise.all([dead.end(), world.redis.shutdown()]);
      world.redis.stepClock(-HOUR_MS);
      await world.redis.start();
      await world.consume(options);
      await until(async () => (await world.redis.client.zcard('mq:{job}:g:test:consumers')) === 1);
    },
    OWN_CLOCK,
  );

  scenario(
    'forward, a request that waits is answered, and a message behind a rate limit runs',
    async (world) => {
      const [gate, runs] = [world.gate(), new Recorder<string>()];
      await world.serve([
        onRequest('ask', (name) => (runs.push(name), gate.promise.then(() => name)), {
          concurrency: 1,
        }),
        onEvent('job', (name) => runs.push(name), { rateLimit: { max: 1, perMs: 4000 } }),
      ]);
      const client = world.client({ timeoutMs: 60_000 });
      const replies = Promise.all(['a', 'b'].map((name) => world.send('ask', name, client)));
      await world.emitJobs(['c', record('d').setTtl(60_000).build()]);
      await runs.count(2);

      world.redis.stepClock(HOUR_MS);
      // Requests are swept every five seconds.
      await sleep(7000);
      gate.resolve();
      expect((await runs.count(4, SOON)).sort()).toEqual(['a', 'b', 'c', 'd']);
      expect(await replies).toEqual([['a'], ['b']]);
    },
    OWN_CLOCK,
  );

  scenario(
    'forward while a client and a server are idle, their next deadlines hold',
    async (world) => {
      const { seen } = await world.consume();
      await world.bus.connect();
      // Once nobody needs the time, heartbeats stop asking for it.
      const asked = await commandsNamed(world, 'time');
      const pings = await commandsNamed(world, 'ping');
      await until(
        async () => {
          asked.items.length = 0;
          await pings.count(pings.items.length + 8, { timeoutMs: 60_000 });
          return asked.items.length === 0;
        },
        { timeoutMs: 100_000 },
      );

      world.redis.stepClock(HOUR_MS);
      await world.serve(echo());
      await world.emitJobs([record('fresh').setTtl(20_000).build()]);
      expect(await world.send('echo', 1)).toEqual([1]);
      expect(await seen.count(1, SOON)).toEqual(['fresh']);
    },
    { ...OWN_CLOCK, modes: ['streams'], timeoutMs: 130_000 },
  );

  scenario(
    'forward, a consumer whose calls are slow still starts no delayed message early',
    async (world) => {
      const proxy = await world.proxy();
      const { seen } = await world.consume({ connection: proxy.url, leaseMs: 3000 });
      // Its own idea of the time is then ahead by as long as a call takes to arrive.
      proxy.delayMs = 400;
      const scripts = await commandsNamed(world, 'evalsha');
      await scripts.count(2);
      const dueAt = performance.now() + 8000;
      await world.emitJobs([record('later').setDelay(8000).build()]);
      await world.bus.close();
      await scripts.count(scripts.items.length + 2);
      world.redis.stepClock(HOUR_MS);
      proxy.delayMs = 0;
      await seen.count(1, SOON);
      expect(performance.now()).toBeGreaterThanOrEqual(dueAt);
    },
    OWN_CLOCK,
  );

  scenario(
    'back while nothing runs, the next consumer does not wait for it',
    async (world) => {
      await world.emitJobs([record('soon').setDelay(1000).build()]);
      world.redis.stepClock(-HOUR_MS);
      const { seen } = await world.consume();
      await until(() => seen.items.includes('soon'), SOON);
    },
    OWN_CLOCK,
  );
});
