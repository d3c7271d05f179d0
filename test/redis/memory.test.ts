import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { RejectMessageException } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  ascending,
  deferred,
  expectNoSpin,
  failureOf,
  onEvent,
  onRequest,
  range,
  Recorder,
  scenario,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const PADDING = 'x'.repeat(10_000);
const SMALL = { redis: { args: ['--maxmemory', '12mb'] } };
const EVICTING = ['--maxmemory', '64mb', '--maxmemory-policy', 'allkeys-lru'];
const HIDDEN_CONFIG = ['--rename-command', 'CONFIG', ''];

/** Emits until Redis refuses. */
async function fill(world: Harness) {
  for (let stored = 0; ; stored += 10) {
    try {
      await world.emitJobs(range(10).map((n) => ({ n: stored + n, PADDING })));
    } catch (error) {
      return { stored, error };
    }
  }
}

const accepts = (world: Harness, data: unknown) =>
  until(() => world.emitJobs([data]).catch(() => false), { what: 'Redis to have room again' });

scenario(
  'at maxmemory producers get a clear error, and a consumer that starts then frees the memory',
  async (world) => {
    const { stored, error } = await fill(world);
    expect(error).toMatchObject({
      code: 'OUT_OF_MEMORY',
      message: expect.stringMatching(/maxmemory/),
    });
    // Well over the limit, so that freeing a little is not enough.
    await world.redis.client.config('SET', 'maxmemory', '8mb');

    const { seen } = await world.consume();
    await seen.count(stored);
    await accepts(world, { n: stored });
    await world.drained();
    expect(ascending(seen.items.map(({ n }) => n))).toEqual(range(stored + 1));
  },
  SMALL,
);

scenario(
  'five times maxmemory passes through while a consumer runs',
  async (world) => {
    const seen = new Recorder<number>();
    await world.serve([onEvent('job', ({ n }) => seen.push(n))]);
    const padding = PADDING.repeat(10);
    for (const n of range(600)) await accepts(world, { n, padding });
    await world.drained();
    expect(ascending(seen.items)).toEqual(range(600));
  },
  SMALL,
);

scenario(
  'an idle consumer on a Redis that stays full does not spin, and resumes',
  async (world) => {
    const { seen } = await world.consume();
    await world.emitJobs(['before']);
    await world.drained();
    await world.redis.client.config('SET', 'maxmemory', '1');
    await world.redis.client.call('CLIENT', 'KILL', 'TYPE', 'normal');
    await expectNoSpin(world.redis);
    expect(await failureOf(world.emitJobs(['refused']))).toMatchObject({ code: 'OUT_OF_MEMORY' });

    await world.redis.client.config('SET', 'maxmemory', '0');
    await world.emitJobs(['after']);
    expect(await seen.count(2)).toEqual(['before', 'after']);
    expect(world.serverLogs.items.filter((line) => line.includes('memory')).length).toBeLessThan(2);
  },
);

scenario('retries, dead letters and replies are still written at maxmemory', async (world) => {
  const full = deferred();
  const started = new Recorder();
  const wait = (data: unknown) => (started.push(data), full.promise);
  await world.serve(
    [
      onEvent('job', (data) => wait(data).then(() => Promise.reject(new Error('failed')))),
      onRequest('ask', (data) => wait(data).then(() => 'reply')),
    ],
    { retry: { attempts: 2, initialMs: 50 } },
  );
  await world.emitJobs(['doomed']);
  const reply = lastValueFrom(world.client({ timeoutMs: 20_000 }).send('ask', 'question'));
  await started.count(2);
  await world.redis.client.config('SET', 'maxmemory', '1');
  full.resolve();

  expect(await reply).toBe('reply');
  await world.drained();
  expect(await world.deadLetters()).toMatchObject([{ data: 'doomed', attempts: 2 }]);
});

scenario('a message stays owed while its dead letter cannot be written', async (world) => {
  const bodies = 'mq:{job}:g:test:dead:bodies';
  await world.redis.client.set(bodies, 'in the way');
  await world.serve([onEvent('job', () => Promise.reject(new RejectMessageException('no')))]);
  await world.emitJobs(['owed']);
  expect(await world.serverLogs.count(1)).toEqual([expect.stringContaining('stays owed')]);
  await expectNoSpin(world.redis);

  await world.redis.client.del(bodies);
  await world.drained();
  expect(await world.deadLetters()).toMatchObject([{ data: 'owed', attempts: 1 }]);
});

scenario(
  'an evicting Redis is refused unless allowEviction is set, even if it hides CONFIG',
  async (world) => {
    const refusal = {
      code: 'EVICTION',
      message: expect.stringMatching(/allkeys-lru.*allowEviction/),
    };
    expect(await failureOf(world.consume())).toMatchObject(refusal);
    expect(await failureOf(world.client().connect())).toMatchObject(refusal);
    expect(await failureOf(world.emitJobs(['refused']))).toMatchObject(refusal);

    const { seen } = await world.consume({ allowEviction: true });
    await world.emitJobs(['accepted'], world.client({ allowEviction: true }));
    expect(await seen.count(1)).toEqual(['accepted']);
  },
  { redis: { args: [...EVICTING, ...HIDDEN_CONFIG] } },
);

scenario(
  'a managed Redis that hides CONFIG and CLIENT, and evicts only keys that expire, works',
  async (world) => {
    const { seen } = await world.consume();
    await world.emitJobs(range(3));
    expect(await seen.count(3)).toEqual(range(3));
    expect(world.serverLogs.items).toEqual([]);
  },
  {
    redis: {
      args: [
        ...EVICTING.with(3, 'volatile-lru'),
        ...HIDDEN_CONFIG,
        ...HIDDEN_CONFIG.with(1, 'CLIENT'),
      ],
    },
  },
);

scenario('replicas that reconnect to a full Redis keep their messages', async (world) => {
  const gate = deferred();
  const started = new Recorder<number>();
  const held = onEvent('job', (n) => (started.push(n), gate.promise));
  await world.serve([held]);
  await world.emitJobs(range(3));
  await started.count(3);
  await world.serve([held]);

  // Redis 8.8 refuses even SUBSCRIBE at maxmemory, so neither can show that it is alive.
  await world.redis.client.config('SET', 'maxmemory', '1');
  await world.redis.client.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await sleep(6000);
  await world.redis.client.config('SET', 'maxmemory', '0');
  await until(async () => (await world.redis.client.pubsub('CHANNELS', '*alive*')).length === 2);

  gate.resolve();
  await world.drained();
  expect(started.items).toEqual(range(3));
});

scenario('a reply reaches its caller while Redis stays full', async (world) => {
  const gate = deferred<string>();
  const started = new Recorder();
  await world.serve([onRequest('job', (data) => (started.push(data), gate.promise))]);
  const reply = lastValueFrom(world.client({ timeoutMs: 20_000 }).send('job', 1));
  await started.count(1);

  await world.redis.client.config('SET', 'maxmemory', '1');
  // Longer than one blocking read, so that the caller has to begin another.
  await sleep(5000);
  gate.resolve('reply');
  expect(await reply).toBe('reply');
});
