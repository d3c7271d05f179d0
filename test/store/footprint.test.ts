import { expect } from '@jest/globals';
import {
  expectStats,
  named,
  onEvent,
  QUEUE,
  range,
  Recorder,
  scenario,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const MIB = 2 ** 20;
const PAYLOAD = 'x'.repeat(100);
const VOLATILE = { redis: { args: ['--maxmemory', '16mb', '--maxmemory-policy', 'volatile-lru'] } };

// Jest takes milliseconds to write out a stack, so the errors here share one.
const { stack } = new Error('down');
const errorOf = (message: string) => ({
  name: 'Error',
  message,
  stack: stack!.replace('down', message),
});
const fail = () => Promise.reject(errorOf('down'));

const used = async ({ redis }: Harness) => Number(await redis.info('used_memory'));

/** What the group's own keys take. */
async function groupBytes({ redis: { client } }: Harness) {
  const keys = await client.keys('*:g:test:*');
  const sizes = await Promise.all(keys.map((key) => client.memory('USAGE', key, 'SAMPLES', 0)));
  return sizes.reduce((total: number, size) => total + Number(size), 0);
}

async function fillWithCache({ redis: { client } }: Harness) {
  const value = 'c'.repeat(10_000);
  for (const n of range(5000)) await client.set(`cache:${n}`, value, 'EX', 3600);
}

scenario('a retrying message costs its payload and about 150 bytes', async (world) => {
  const count = 2000;
  await world.emitJobs(range(count).map(() => PAYLOAD));
  // A list's element carries its id and time.
  const stored = world.mode === 'list' ? (await world.redis.client.lindex('job', 0))! : PAYLOAD;
  await world.serve([onEvent('job', fail)], { retry: { initialMs: 300_000 } });
  await expectStats(world, { retrying: count });
  expect((await groupBytes(world)) / count).toBeLessThan(stored.length + 160);
});

scenario(
  'so does a dead one, whose error is stored once, and goes with the last',
  async (world) => {
    const count = 2000;
    await world.emitJobs(range(count).map(() => PAYLOAD));
    const stored = world.mode === 'list' ? (await world.redis.client.lindex('job', 0))! : PAYLOAD;
    await world.serve([onEvent('job', fail)], { retry: { attempts: 1 } });
    await expectStats(world, { dead: count });
    expect((await groupBytes(world)) / count).toBeLessThan(stored.length + 180);
    expect((await world.deadLetters())[0]).toMatchObject({
      data: PAYLOAD,
      error: { message: 'down', stack: expect.stringMatching(/^Error: down\n +at /) },
    });

    expect(await world.operator.discard({ ...QUEUE, all: true })).toBe(count);
    expect(await world.redis.client.keys('*dead*')).toEqual([]);
  },
);

const FAILING = {
  retried: { retry: { attempts: 1000, initialMs: 5000, maxMs: 5000 } },
  'dead at once': { retry: { attempts: 1 } },
  ordered: { ordered: { by: 'n' }, retry: { attempts: 1000, initialMs: 500, maxMs: 500 } },
} as const;

for (const [kind, extras] of Object.entries(FAILING)) {
  scenario(
    `failing handlers (${kind}) stay within a tenth of maxmemory, and drain once they work`,
    async (world) => {
      const [count, padding] = [2000, 'x'.repeat(3000)];
      const { client } = world.redis;
      await world.emitJobs(range(count).map((n) => ({ n, padding })));
      // Another group keeps the stream from being trimmed.
      if (world.mode === 'streams') await client.xgroup('CREATE', 'job', 'idle', '0');
      // Scripts and connections take a few megabytes, which is no tenth of a real limit.
      await client.setrange('ballast', 32 * MIB, 'x');
      const limit = await used(world);
      await client.config('SET', 'maxmemory', limit);
      const finished = new Set<number>();
      let isBroken = true;
      const handle = ({ n }: { n: number }) => {
        if (isBroken) return Promise.reject(errorOf(`order ${n} failed`));
        finished.add(n);
      };
      await world.serve([onEvent('job', handle, extras)]);

      await until(async () => {
        expect(await used(world)).toBeLessThan(limit * 1.1);
        return world.serverLogs.items.some((line) => line.includes('Redis is full'));
      });
      expect(await used(world)).toBeLessThan(limit * 1.1);
      isBroken = false;
      await world.drained();
      expect(finished.size + (await world.operator.stats(QUEUE))[0]!.dead).toBe(count);
    },
    { modes: kind === 'ordered' ? ['streams'] : ['streams', 'list'] },
  );
}

scenario('a few bad messages do not stop a group whose overdraft is spent', async (world) => {
  const [count, padding] = [40, 'x'.repeat(3000)];
  await world.emitJobs(range(count).map((n) => ({ n, padding })));
  await world.redis.client.config('SET', 'maxmemory', 1);
  await world.redis.client.eval(
    `redis.call('DEL', 'none') redis.call('HSET', KEYS[1], 'overdraft', 1e6)`,
    1,
    'mq:{job}:g:test:state',
  );
  const finished = new Recorder();
  const handle = ({ n }: { n: number }) => (n % 10 === 0 ? fail() : finished.push(n));
  await world.serve([onEvent('job', handle, { retry: { attempts: 1 }, concurrency: 1 })]);
  await finished.count(count - 4);

  await world.redis.client.config('SET', 'maxmemory', 0);
  await expectStats(world, { dead: 4, retrying: 0 });
});

scenario(
  'a cache beside the queue evicts no id and no rate limit',
  async (world) => {
    const runs = new Recorder<number>();
    await world.serve([
      onEvent('job', ({ n }) => runs.push(n), { idempotent: { by: 'n' } }),
      onEvent('named', (n) => runs.push(n)),
      onEvent('limited', (n) => runs.push(n), { rateLimit: { max: 1, perMs: 600_000 } }),
    ]);
    const emitAll = async () => {
      await world.emitJobs(range(50).map((n) => ({ n })));
      await world.emit('named', ...range(50).map((n) => named(`{${n}}`, n)));
      await world.emit('limited', -1);
      for (const pattern of ['job', 'named']) await world.drained({ ...QUEUE, pattern });
    };
    await emitAll();
    await runs.count(101);
    const expiring = (await world.redis.client.keys('mq:*')).filter((key) =>
      /:(seen|done|starts|sent)/.test(key),
    );
    expect(new Set(await Promise.all(expiring.map((key) => world.redis.client.pttl(key))))).toEqual(
      new Set([-1]),
    );
    await fillWithCache(world);
    await emitAll();
    expect(runs.items).toHaveLength(101);
  },
  VOLATILE,
);

scenario('remembered ids and receipts are removed once their window has passed', async (world) => {
  await world.consume({}, { idempotent: { windowMs: 500 } });
  await world.emitJobs(
    range(2500).map((n) => named(`id${n}`, n)),
    world.client({ dedupeWindowMs: 500, timeoutMs: 3000 }),
  );
  await world.drained();
  await until(
    async () => {
      const keys = await world.redis.client.keys('mq:*');
      return !keys.some((key) => /:(seen|done|sent|expiries)/.test(key));
    },
    { timeoutMs: 60_000 },
  );
});

scenario(
  "a cache's memory does not cost a late group its history",
  async (world) => {
    await fillWithCache(world);
    const first = await world.consume();
    await world.emitJobs(range(50));
    await first.seen.count(50);
    await until(async () => (await world.operator.stats())[0]?.completed === 50);
    // Its last upkeep trims, with a sample of the memory at hand.
    await first.app.close();
    const late = await world.consume({ group: 'late' });
    expect(await late.seen.count(50, { timeoutMs: 5000 })).toEqual(range(50));
  },
  { ...VOLATILE, modes: ['streams'] },
);

scenario(
  'history that crowds Redis goes early, with a log line',
  async (world) => {
    await world.consume();
    for (let left = 100; left > 0; left--) await world.emitJobs(['x'.repeat(100_000)]);
    await world.drained();
    await world.redis.client.config('SET', 'maxmemory', Math.round((await used(world)) * 1.2));
    await until(
      async () => (await world.emitJobs([0])) && (await world.redis.client.xlen('job')) < 50,
    );
    await until(() =>
      world.serverLogs.items.some((line) => /history of "job" goes early/.test(line)),
    );
  },
  { modes: ['streams'] },
);
