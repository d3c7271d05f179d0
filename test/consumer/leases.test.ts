import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { RejectMessageException } from 'nestjs-redis-mq';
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

scenario('a consumer whose event loop stalls for 20 s keeps its messages', async (world) => {
  await world.emitJobs(range(5));
  const stalled = await world.spawn({ stallMs: 20_000, workMs: 100 });
  await stalled.seen('start').count(5);
  const { seen } = await world.consume();

  await stalled.seen('end').count(5, { timeoutMs: 60_000 });
  await world.drained();
  expect(seen.items).toEqual([]);
  expect(ascending(stalled.payloads('start'))).toEqual(range(5));
  expect(stalled.payloads('abort')).toEqual([]);
});

scenario('handlers that outlast the lease several times run once each', async (world) => {
  const started = new Recorder<number>();
  const slow = onEvent('job', (n) => (started.push(n), sleep(10_000)));
  for (const concurrency of [3, 32]) await world.serve([slow], { leaseMs: 3000, concurrency });

  await world.emitJobs(range(6));
  await started.count(6);
  await world.drained();
  expect(ascending(started.items)).toEqual(range(6));
  expect(world.serverLogs.items).toEqual([]);
});

scenario('thousands of running handlers all keep their messages', async (world) => {
  const [gate, started] = [deferred(), new Recorder<number>()];
  const options = { leaseMs: 2000, concurrency: 4000 };
  await world.emitJobs(range(4000));
  await world.serve([onEvent('job', (n) => (started.push(n), gate.promise))], options);
  await started.count(4000);
  const { seen } = await world.consume(options);
  // Past the lease, and past the time after connecting in which no lease applies.
  await sleep(5000);
  gate.resolve();

  await world.drained();
  expect([started.items.length, seen.items, world.serverLogs.items]).toEqual([4000, [], []]);
});

scenario(
  'a stall that outlasts the lease hands the message over, and aborts its signal',
  async (world) => {
    const options = { leaseMs: 2000 };
    const frozen = await world.spawn({ hang: true, options });
    await world.emitJobs(['only']);
    await frozen.seen('start').count(1);
    frozen.signal('SIGSTOP');

    const { seen } = await world.consume(options);
    expect(await seen.count(1)).toEqual(['only']);
    frozen.signal('SIGCONT');
    expect(await frozen.seen('abort').count(1)).toMatchObject([{ code: 'LEASE_LOST' }]);
  },
);

for (const [verdict, error] of [
  ['retry', new Error('late')],
  ['dead-letter', new RejectMessageException('late')],
] as const) {
  scenario(
    `a consumer that lost its lease cannot ${verdict} what another now holds`,
    async (world) => {
      const proxy = await world.proxy();
      const [failure, success] = [deferred(), deferred()];
      const runs = new Recorder<string>();
      const loser = await world.serve(
        [onEvent('job', () => (runs.push('loser'), failure.promise))],
        {
          connection: proxy.url,
        },
      );
      await world.emitJobs(['only']);
      await runs.count(1);
      await world.serve([onEvent('job', () => (runs.push('winner'), success.promise))]);
      proxy.refuse();
      proxy.cut();
      await runs.count(2);

      failure.reject(error);
      await proxy.heal();
      await until(() => loser.server.getState().status === 'connected');
      await loser.app.close();

      const untouched = { ...QUEUE, running: 1, waiting: 0, retrying: 0, dead: 0 };
      expect(await world.operator.stats()).toMatchObject([untouched]);
      success.resolve();
      await world.drained();
      expect(runs.items).toEqual(['loser', 'winner']);
    },
  );
}

scenario(
  "a Redis restart longer than the lease does not make replicas take each other's work",
  async (world) => {
    const gate = deferred();
    const started = new Recorder<number>();
    const held = onEvent('job', (n) => (started.push(n), gate.promise));
    const options = { leaseMs: 3000, concurrency: 5 };
    await world.serve([held], options);
    await world.emitJobs(range(5));
    await started.count(5);
    const { seen, server } = await world.consume(options);
    const reclaims = new Recorder();
    server.on('reclaim', (event) => reclaims.push(event));

    await world.redis.shutdown();
    await sleep(4000);
    await world.redis.start();
    await world.emitJobs([5]);
    await seen.count(1);
    // Long enough for a wrong verdict, by absence or by lease.
    await sleep(5000);
    gate.resolve();

    await world.drained();
    expect([started.items, seen.items, reclaims.items]).toEqual([range(5), [5], []]);
  },
);

scenario('two processes with the same host name and pid are distinct consumers', async (world) => {
  const setup = { container: true, workMs: 1500, options: { concurrency: 4 } };
  const twins = await Promise.all([world.spawn(setup), world.spawn(setup)]);
  expect(await world.operator.stats()).toMatchObject([{ consumers: 2 }]);
  expect(await world.redis.client.pubsub('CHANNELS', '*container-424242424-*')).toHaveLength(2);

  await world.emitJobs(range(8));
  await world.drained();
  await Promise.all(twins.map((twin) => twin.end()));
  expect(ascending(twins.flatMap((twin) => twin.payloads('start')))).toEqual(range(8));
});

scenario(
  'a success is counted while more leases are held than one script renews',
  async (world) => {
    const [first, others, started] = [world.gate(), world.gate(), new Recorder()];
    const handle = (number: number) => {
      started.push(number);
      return (number === 0 ? first : others).promise;
    };
    await world.emitJobs(range(1600));
    await world.serve([onEvent('job', handle, { concurrency: 2000 })]);
    await started.count(1600);
    first.resolve();
    await until(async () => (await world.operator.stats())[0].running === 1599);
    await until(async () => (await world.operator.stats())[0].completed > 0);
    expect(await world.operator.stats()).toMatchObject([{ completed: 1 }]);
  },
);
