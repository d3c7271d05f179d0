import { expect } from '@jest/globals';
import {
  ascending,
  commandsNamed,
  onEvent,
  range,
  record,
  Recorder,
  scenario,
  scriptsRun,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const STREAMS = { modes: ['streams'] } as const;

async function serveMany(world: Harness, count: number, options = {}) {
  const seen = new Recorder<unknown>();
  const methods = range(count).map((n) => onEvent(`job${n}`, (data) => seen.push(data)));
  return { seen, ...(await world.serve(methods, options)) };
}

scenario(
  "an active pattern's reads do not name the quiet ones, which still get their messages",
  async (world) => {
    const { seen } = await serveMany(world, 100);
    const emitInTurn = async (pattern: string, count: number) => {
      for (const n of range(count)) {
        const expected = seen.items.length + 1;
        await Promise.all([world.emit(pattern, n), seen.count(expected)]);
      }
    };
    await emitInTurn('job0', 3);
    const reads = await commandsNamed(world, 'xreadgroup');
    await emitInTurn('job0', 20);
    const own = reads.items.filter((args) => args.includes('job0'));
    expect(own.length).toBeGreaterThan(0);
    expect(own.filter((args) => args.includes('job99'))).toEqual([]);

    for (const pattern of ['job99', 'job50', 'job0', 'job99']) await emitInTurn(pattern, 2);
    expect(seen.items).toHaveLength(31);
  },
  STREAMS,
);

scenario('quiet patterns share their upkeep, and one that fails spoils no other', async (world) => {
  const { seen } = await serveMany(world, 10, { leaseMs: 1000 });
  const scripts = await commandsNamed(world, 'evalsha');
  await until(() => scripts.items.some((args) => args.includes('job0') && args.includes('job9')));

  await world.redis.client.set('job3', 'text');
  await world.serverLogs.count(1);
  await world.emit('job9', 'fine');
  expect(await seen.count(1)).toEqual(['fine']);
  expect(world.serverLogs.items.filter((line) => !line.includes('job3'))).toEqual([]);
});

scenario('a replica that was idle for long is watched closely once it has work', async (world) => {
  const options = { leaseMs: 600_000 };
  const holder = await world.spawn({ hang: true, options });
  const polls = await commandsNamed(world, 'pubsub');
  const peer = await world.consume(options);
  await polls.count(4, { timeoutMs: 40_000 });

  const notices = await commandsNamed(world, 'publish');
  for (let n = 0; holder.payloads('start').length === 0; n++) {
    await world.emitJobs([n]);
    await until(() => holder.payloads('start').length > 0 || peer.seen.items.includes(n));
  }
  await until(() => notices.items.some(([channel]) => channel!.endsWith(':busy:test')));
  await holder.end('SIGKILL');
  await world.drained();
  expect(peer.seen.items).toEqual(expect.arrayContaining(holder.payloads('start')));
});

scenario(
  'an ordered message wakes few of many replicas, and a backlog still reaches all',
  async (world) => {
    const [gate, started] = [world.gate(), new Recorder<number>()];
    const handle = (n: number) => (started.push(n), n >= 1000 && gate.promise);
    for (let left = 20; left > 0; left--)
      await world.serve([onEvent('job', handle, { ordered: true })], { concurrency: 1 });
    const keyed = (n: number) => record(n).setKey(`key${n}`).build();
    const before = await scriptsRun(world.redis);
    for (const n of range(200))
      await Promise.all([world.emitJobs([keyed(n)]), started.count(n + 1)]);
    // With every replica racing for each message, it would be over 20.
    expect(((await scriptsRun(world.redis)) - before) / 200).toBeLessThan(12);

    const backlog = range(20).map((n) => n + 1000);
    await world.emitJobs(backlog.map(keyed));
    expect(ascending((await started.count(220)).slice(200))).toEqual(backlog);
  },
  STREAMS,
);
