import { expect } from '@jest/globals';
import { ascending, QUEUE, range, scenario } from '../support/index.js';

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
