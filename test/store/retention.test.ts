import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { RejectMessageException } from 'nestjs-redis-mq';
import { deferred, onEvent, range, Recorder, scenario, until } from '../support/index.js';
import type { Harness } from '../support/index.js';

const streams = (name: string, play: (world: Harness) => Promise<void>) =>
  scenario(name, play, { modes: ['streams'] });

const NO_HISTORY = { retention: { maxAgeMs: 0, maxLength: 0 } };

const lengthBecomes = ({ redis }: Harness, length: number) =>
  until(async () => (await redis.client.xlen('job')) === length, { what: `${length} entries` });

streams('a backlog longer than the retention is kept for a group that is away', async (world) => {
  const away = { group: 'away', ...NO_HISTORY };
  await (await world.consume(away)).app.close();
  const { app } = await world.consume(NO_HISTORY);
  await world.emitJobs(range(3000));
  await world.drained();
  // Closing trims.
  await app.close();
  expect(await world.redis.client.xlen('job')).toBe(3000);

  const { seen } = await world.consume(away);
  expect(await seen.count(3000)).toEqual(range(3000));
  await lengthBecomes(world, 0);
});

streams(
  'an entry that is still running is kept, and only what came before it goes',
  async (world) => {
    const gate = deferred();
    await world.serve([onEvent('job', (n) => (n === 700 ? gate.promise : undefined))], NO_HISTORY);
    const ids = await world.emitJobs(range(1000));
    await lengthBecomes(world, 300);
    expect(await world.redis.client.xrange('job', ids[700]!, ids[700]!)).toHaveLength(1);
    gate.resolve();
    await lengthBecomes(world, 0);
  },
);

streams('a waiting retry and a dead letter outlive the history they came from', async (world) => {
  const retried = new Recorder<string>();
  const handler = onEvent('job', (data, context) => {
    if (data === 'rejected') throw new RejectMessageException('no');
    if (context.getAttempt() === 1) throw new Error('not yet');
    retried.push(data);
  });
  await world.serve([handler], { ...NO_HISTORY, retry: { initialMs: 5000 } });
  await world.emitJobs(['retried', 'rejected']);
  await lengthBecomes(world, 0);

  expect(await retried.count(1)).toEqual(['retried']);
  expect(await world.deadLetters()).toMatchObject([{ data: 'rejected' }]);
});

streams('a stream that has gone quiet is still trimmed by age', async (world) => {
  const { seen } = await world.consume({ retention: { maxAgeMs: 4000 } });
  const emittedAt = Date.now();
  await world.emitJobs(range(10));
  await seen.count(10);
  await lengthBecomes(world, 0);
  expect(Date.now() - emittedAt).toBeGreaterThanOrEqual(4000);
});

streams('where groups differ, the most generous retention wins', async (world) => {
  await world.consume({ group: 'generous', retention: { maxLength: 250 } });
  const strict = await world.consume(NO_HISTORY);
  await world.emitJobs(range(1000));
  await lengthBecomes(world, 250);
  await world.drained();
  await strict.app.close();
  expect(await world.redis.client.xlen('job')).toBe(250);
});

streams("another program's group keeps what it has not finished", async (world) => {
  await world.redis.client.xgroup('CREATE', 'job', 'stranger', '0', 'MKSTREAM');
  const { app } = await world.consume(NO_HISTORY);
  await world.emitJobs(range(500));
  await world.drained();
  await app.close();
  expect(await world.redis.client.xlen('job')).toBe(500);
});

streams("another system's stream is trimmed only on request", async (world) => {
  // From 1970, so far past the default age.
  for (const n of range(300)) await world.redis.client.xadd('job', `${n + 1}-0`, 'n', n);
  const { seen, app } = await world.consume();
  await seen.count(300);
  await app.close();
  expect(await world.redis.client.xlen('job')).toBe(300);

  await world.consume(NO_HISTORY);
  await lengthBecomes(world, 0);
});

streams(
  'on default options the stream stays bounded, however many messages pass',
  async (world) => {
    let handled = 0;
    await world.serve([onEvent('job', () => void handled++)]);
    for (let sent = 0; sent < 130_000; sent += 5000) {
      await world.emitJobs(range(5000));
      await sleep(1);
    }
    await until(() => handled === 130_000);
    await lengthBecomes(world, 100_000);
  },
);
