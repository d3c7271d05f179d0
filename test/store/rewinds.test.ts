import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { eventsOf, onEvent, QUEUE, range, Recorder, scenario, until } from '../support/index.js';
import type { Harness } from '../support/index.js';

// A snapshot stands for a replica that lags: what was written after it is forgotten.

const STREAMS = { modes: ['streams'] } as const;
const AHEAD = '9000000000000';

/** Writes an entry under an id that a Redis whose clock is behind would give again. */
const writeAs = (world: Harness, sequence: number, data: string) =>
  world.redis.client.xadd('job', `${AHEAD}-${sequence}`, 'redis-mq:1', JSON.stringify(data));

const stat = (world: Harness, name: 'completed' | 'retrying', count: number) =>
  until(async () => (await world.operator.stats())[0]?.[name] === count);

scenario('an ordered key whose ACK Redis forgets repeats, and goes on', async (world) => {
  const [first, second, runs] = [world.gate(), world.gate(), new Recorder<string>()];
  const gates: Record<string, Promise<void>> = { first: first.promise, second: second.promise };
  const handle = (name: string) => (runs.push(name), gates[name]);
  await world.serve([onEvent('job', handle, { ordered: true })]);
  await world.emitJobs(['quick']);
  await world.drained();
  await world.emitJobs(['first', 'second']);
  await runs.count(2);
  const snapshot = await world.redis.snapshot();
  first.resolve();
  await stat(world, 'completed', 2);
  await runs.count(3);

  await world.redis.rewind(snapshot);
  await world.emitJobs(['third']);
  // Past the consumer's last look for what it holds without knowing.
  await sleep(7000);
  second.resolve();
  await world.drained();
  expect(runs.items).toEqual(['quick', 'first', 'second', 'first', 'second', 'third']);
});

scenario('the ACK of a batch removes none but its own messages', async (world) => {
  const [failure, success, runs] = [world.gate(), world.gate(), new Recorder<number[]>()];
  const handle = (items: number[]) => {
    runs.push(items);
    return runs.items.length === 1 ? failure.promise : success.promise;
  };
  const extras = { ordered: true, batch: { size: 3, waitMs: 50 } } as const;
  await world.serve([onEvent('job', handle, extras)], { retry: { initialMs: 0, maxMs: 0 } });
  await world.emitJobs([1]);
  await runs.count(1);
  const snapshot = await world.redis.snapshot();
  await world.emitJobs([2, 3]);
  failure.reject(new Error('once'));
  expect((await runs.count(2))[1]).toEqual([1, 2, 3]);

  await world.redis.rewind(snapshot);
  await world.emitJobs([4, 5]);
  await until(async () => (await world.redis.client.llen('mq:{job}:g:test:line:k')) === 3);
  success.resolve();
  await world.drained();
  expect(runs.items.slice(2).flat()).toEqual([1, 4, 5]);
});

scenario(
  'a new message is not taken for a finished one whose id it has',
  async (world) => {
    const [gate, runs] = [world.gate(), new Recorder<string>()];
    const handle = (name: string) => (runs.push(name), gate.promise);
    const { server } = await world.serve([onEvent('job', handle, { idempotent: true })]);
    const [lost, down] = [eventsOf(server, 'leaseLost'), eventsOf(server, 'disconnect')];
    const snapshot = await world.redis.snapshot();
    await writeAs(world, 1, 'forgotten');
    await runs.count(1);
    await world.redis.kill();
    await down.count(1);
    gate.resolve();

    await world.redis.rewind(snapshot);
    await writeAs(world, 1, 'new');
    await world.drained();
    expect([runs.items, lost.items]).toEqual([['forgotten', 'new'], []]);
  },
  STREAMS,
);

scenario(
  "an old ACK does not settle another replica's message that has the same id",
  async (world) => {
    const [old, fresh, runs] = [world.gate(), world.gate(), new Recorder<string>()];
    const proxy = await world.proxy();
    const handle = (name: string, context: RedisMqContext) => {
      runs.push(name);
      if (context.getAttempt() === 1) return (name === 'new' ? fresh : old).promise;
    };
    const options = { retry: { initialMs: 0, maxMs: 0 } };
    const cutOff = await world.serve([onEvent('job', handle)], {
      ...options,
      connection: proxy.url,
    });
    const snapshot = await world.redis.snapshot();
    await writeAs(world, 1, 'forgotten');
    await runs.count(1);
    proxy.refuse();
    await world.redis.rewind(snapshot);
    old.resolve();
    await world.serve([onEvent('job', handle)], options);
    await writeAs(world, 1, 'new');
    await runs.count(2);

    await proxy.heal();
    await cutOff.app.close();
    fresh.reject(new Error('once'));
    await world.drained();
    expect(runs.items).toEqual(['forgotten', 'new', 'new']);
  },
  STREAMS,
);

scenario(
  'the forwards of two messages with one id are both stored',
  async (world) => {
    const forwarded = new Recorder<string>();
    await world.serve([
      onEvent('job', (name, context) => context.forward('next', name)),
      onEvent('next', (name) => forwarded.push(name)),
    ]);
    await writeAs(world, 1, 'forgotten');
    await forwarded.count(1);
    await world.drained();
    // As when only the shard of "job" has failed over.
    await world.redis.client.del('job');
    await writeAs(world, 1, 'new');
    expect(await forwarded.count(2, { timeoutMs: 15_000 })).toEqual(['forgotten', 'new']);
  },
  STREAMS,
);

scenario('a count of messages that no lane holds is corrected', async (world) => {
  await world.consume({ leaseMs: 2000 });
  await world.redis.client.hset('mq:{job}:g:test:state', 'lined', 7);
  await world.drained();
  expect(await world.operator.stats()).toMatchObject([{ waiting: 0 }]);
});

const DAMAGE: Record<string, string[]> = {
  'the ready list is gone': ['DEL', 'mq:{job}:g:test:ready'],
  'the ready list and the counters are gone': [
    'DEL',
    'mq:{job}:g:test:ready',
    'mq:{job}:g:test:state',
  ],
  'the lane is ready twice': ['RPUSH', 'mq:{job}:g:test:ready', 'k'],
};

for (const [damage, [command, ...args]] of Object.entries(DAMAGE)) {
  scenario(`an ordered key runs in order though ${damage}`, async (world) => {
    const runs = new Recorder<number>();
    const stopped = await world.serve(
      [onEvent('job', (n) => (runs.push(n), world.gate().promise), { ordered: true })],
      { gracePeriod: 0 },
    );
    await world.emitJobs(range(3));
    await runs.count(1);
    await stopped.app.close();
    await world.redis.client.call(command!, ...args);

    const { seen } = await world.consume({}, { ordered: true });
    await world.emitJobs([3]);
    await seen.count(4, { timeoutMs: 15_000 });
    await world.drained();
    expect(seen.items).toEqual(range(4));
    expect(await world.redis.client.keys('*:g:test:[lrhb]*')).toEqual([]);
  });
}

scenario('a key that drops out of the retries under a running consumer goes on', async (world) => {
  const runs = new Recorder<number>();
  const handle = (n: number) => {
    runs.push(n);
    if (runs.items.length === 1) throw new Error('once');
  };
  await world.serve([onEvent('job', handle, { ordered: true })], {
    retry: { initialMs: 200_000 },
    leaseMs: 2000,
  });
  await world.emitJobs(range(2));
  await stat(world, 'retrying', 1);
  await world.operator.pause(QUEUE);
  await world.redis.client.del('mq:{job}:g:test:schedule');

  expect(await world.operator.stats()).toMatchObject([{ waiting: 2 }]);
  await world.operator.resume(QUEUE);
  await world.drained();
  expect(runs.items).toEqual([0, 0, 1]);
});
