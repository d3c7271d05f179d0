import { expect } from '@jest/globals';
import {
  ascending,
  deferred,
  onEvent,
  QUEUE,
  range,
  Recorder,
  scenario,
  until,
} from '../support/index.js';

scenario(
  'a live replica runs the messages of a killed one long before their lease ends',
  async (world) => {
    const victim = await world.spawn({ hang: true });
    await world.emitJobs(range(10));
    const held = await victim.seen('start').count(10);
    const runs = new Recorder<object>();
    const { server } = await world.serve([
      onEvent('job', (data, context) =>
        runs.push({ data, id: context.getId(), attempt: context.getAttempt() }),
      ),
    ]);
    const reclaims = new Recorder<number>();
    server.on('reclaim', ({ count }) => reclaims.push(count));

    const killedAt = Date.now();
    await victim.end('SIGKILL');
    await runs.count(10);

    // The lease is 30 s and was renewed at most a second or two before the kill.
    expect(Date.now() - killedAt).toBeLessThan(15_000);
    await world.drained();
    expect(runs.items).toEqual(held.map(({ data, id }) => ({ data, id, attempt: 1 })));
    expect(reclaims.items.reduce((sum, count) => sum + count)).toBe(10);
    expect(world.serverLogs.items).toEqual([expect.stringContaining('Recovering messages')]);
    expect(await world.operator.stats()).toMatchObject([{ ...QUEUE, consumers: 1, running: 0 }]);
    if (world.mode === 'streams') {
      expect(await world.redis.client.xinfo('CONSUMERS', 'job', 'test')).toHaveLength(1);
    } else {
      expect(await world.redis.client.keys('*:elements:*')).toEqual([]);
    }
  },
);

scenario(
  'ten thousand messages of a killed consumer are all recovered, once each',
  async (world) => {
    await world.emitJobs(range(10_000));
    const victim = await world.spawn({ hang: true, options: { concurrency: 10_000 } });
    await victim.seen('start').count(10_000);
    await victim.end('SIGKILL');

    const { seen } = await world.consume();
    await seen.count(10_000, { timeoutMs: 60_000 });
    await world.drained();
    expect(ascending(seen.items)).toEqual(range(10_000));
  },
);

scenario(
  "ten thousand entries that another program's consumer left pending are all recovered",
  async (world) => {
    const { client } = world.redis;
    await world.emitJobs(range(10_000));
    await client.xgroup('CREATE', 'job', 'test', '0');
    await client.xreadgroup('GROUP', 'test', 'stranger', 'STREAMS', 'job', '>');

    const { seen } = await world.consume({ leaseMs: 3000 });
    await seen.count(10_000, { timeoutMs: 60_000 });
    await world.drained();
    expect(ascending(seen.items)).toEqual(range(10_000));
    await until(
      async () =>
        !JSON.stringify(await client.xinfo('CONSUMERS', 'job', 'test')).includes('stranger'),
    );
  },
  { modes: ['streams'] },
);

scenario('recovered messages go ahead of newer ones, under the ids they had', async (world) => {
  const victim = await world.spawn({ hang: true, options: { concurrency: 3 } });
  // Identical bare elements have nothing of their own to tell them apart.
  if (world.mode === 'list') await world.redis.client.lpush('job', 'old', 'old', 'old');
  else await world.emitJobs(['old', 'old', 'old']);
  const held = await victim.seen('start').count(3);
  await world.emitJobs(['first', 'new', 'new']);

  const gate = deferred();
  const runs = new Recorder<{ data: string; id: string }>();
  const run = onEvent('job', (data, context) => {
    runs.push({ data, id: context.getId() });
    return gate.promise;
  });
  const { server } = await world.serve([run], { concurrency: 1 });
  server.on('reclaim', () => gate.resolve());
  await runs.count(1);
  await victim.end('SIGKILL');

  await runs.count(6);
  expect(runs.items.map(({ data }) => data)).toEqual(['first', 'old', 'old', 'old', 'new', 'new']);
  expect(runs.items.slice(1, 4).map(({ id }) => id)).toEqual(held.map(({ id }) => id));
  expect(new Set(runs.items.map(({ id }) => id)).size).toBe(6);
});

scenario('an ordered queue goes on in order after its consumer is killed', async (world) => {
  const extras = { ordered: true } as const;
  const victim = await world.spawn({ workMs: 5, extras });
  await world.emitJobs(range(2000));
  await victim.seen('end').count(30);
  victim.signal('SIGSTOP');
  const { seen } = await world.consume({}, extras);
  await victim.end('SIGKILL');

  await world.drained();
  const [resumedAt] = seen.items;
  expect(resumedAt).toBeLessThanOrEqual(victim.payloads('end').length);
  expect(seen.items).toEqual(range(2000).slice(resumedAt));
});
