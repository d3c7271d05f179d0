import { expect } from '@jest/globals';
import {
  ascending,
  echo,
  onEvent,
  QUEUE,
  range,
  Recorder,
  scenario,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

scenario(
  'a message that kills its process becomes a dead letter, and its neighbours do not',
  async (world) => {
    await world.emitJobs([...range(5), 'poison', ...range(5).map((n) => n + 5)]);
    const finished = new Set<number>();
    const drained = world.drained(QUEUE, 110_000).then(() => 'drained');
    let deaths = 0;
    for (let outcome; outcome !== 'drained' && deaths <= 6;) {
      const child = await world.spawn({ workMs: 100, options: { retry: { attempts: 1 } } });
      outcome = await Promise.race([child.exited, drained]);
      if (outcome === 'SIGKILL') deaths++;
      await child.end();
      for (const data of child.payloads('end')) finished.add(data);
    }

    expect(deaths).toBe(4);
    expect(ascending([...finished])).toEqual(range(10));
    expect(await world.deadLetters()).toMatchObject([
      { data: 'poison', error: { message: expect.stringContaining('processes died') } },
    ]);
  },
  { timeoutMs: 120_000 },
);

/** Kills a process each time that it runs one of the messages that the first process held. */
async function crashUnrelated(world: Harness, times: number, held: number) {
  for (let left = times; left > 0; left--) {
    const victim = await world.spawn({ hang: true, options: { concurrency: held } });
    await until(() => victim.payloads('start').length > 0);
    await victim.end('SIGKILL');
  }
}

scenario('suspects that wait for their turn leave the slots to others', async (world) => {
  await world.emitJobs(range(4));
  await crashUnrelated(world, 2, 4);
  const [gate, started] = [world.gate(), new Recorder<number>()];
  const handle = (n: number) => (started.push(n), gate.promise);
  await world.serve([onEvent('job', handle)], { concurrency: 4 });
  await started.count(1);

  await world.emitJobs([10, 11, 12, 13]);
  expect(await started.count(4, { timeoutMs: 10_000 })).toEqual([0, 10, 11, 12]);
  gate.resolve();
  await world.drained();
  expect(ascending(started.items)).toEqual([...range(4), 10, 11, 12, 13]);
});

scenario('the more suspects turn out harmless, the more are tried at once', async (world) => {
  await world.emitJobs(range(20));
  await crashUnrelated(world, 2, 20);
  const [gate, started] = [world.gate(), new Recorder<number>()];
  const handle = (n: number) => (started.push(n), started.items.length > 8 && gate.promise);
  await world.serve([onEvent('job', handle)]);
  const first = (await started.count(17, { timeoutMs: 20_000 })).slice(0, 17);
  expect(new Set(first).size).toBe(17);
});

scenario('slow suspects do not wait for each other to end', async (world) => {
  await world.emitJobs(range(6));
  await crashUnrelated(world, 2, 6);
  const [gate, started] = [world.gate(), new Recorder<number>()];
  await world.serve([onEvent('job', (n) => (started.push(n), gate.promise))]);
  expect(ascending(await started.count(6, { timeoutMs: 20_000 }))).toEqual(range(6));
});

scenario('a crowd of slow suspects is not tried one at a time', async (world) => {
  await world.emitJobs(range(20));
  for (let left = 3; left > 0; left--) {
    const victim = await world.spawn({ hang: true });
    await victim.seen('start').count(20);
    await victim.end('SIGKILL');
  }
  const [gate, started] = [world.gate(), new Recorder<number>()];
  await world.serve([onEvent('job', (n) => (started.push(n), gate.promise))]);
  await started.count(12, { timeoutMs: 20_000 });
  gate.resolve();
  await world.drained();
  expect([ascending(started.items), await world.deadLetters()]).toEqual([range(20), []]);
});

scenario('a suspect that runs alone for long holds up no other pattern', async (world) => {
  await world.emitJobs(['suspect']);
  await crashUnrelated(world, 3, 1);
  const [gate, started] = [world.gate(), new Recorder<string>()];
  await world.serve([
    onEvent('job', (name) => (started.push(name), gate.promise)),
    onEvent('other', (name) => started.push(name)),
    ...echo(),
  ]);
  await started.count(1);

  expect(await world.send('echo', 1)).toEqual([1]);
  await world.emit('other', 'event');
  expect(await started.count(2, { timeoutMs: 10_000 })).toEqual(['suspect', 'event']);
});

scenario(
  'six crashes that no message caused make no dead letter',
  async (world) => {
    await world.emitJobs(range(4));
    await crashUnrelated(world, 6, 4);
    const { seen } = await world.consume();
    await world.drained();
    expect([ascending(seen.items), await world.deadLetters()]).toEqual([range(4), []]);
  },
  { timeoutMs: 120_000 },
);
