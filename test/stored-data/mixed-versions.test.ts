import { expect } from '@jest/globals';
import { ascending, QUEUE, range, scenario } from '../support/index.js';

scenario(
  "a dead replica's messages count and run, though a peer of format 1 has dropped its name",
  async (world) => {
    const victim = await world.spawn({ hang: true });
    await world.emitJobs(range(3));
    await victim.seen('start').count(3);
    await victim.end('SIGKILL');
    await world.redis.client.del('mq:{job}:g:test:consumers');
    expect(await world.operator.stats(QUEUE)).toMatchObject([{ running: 3 }]);

    const { seen } = await world.consume();
    expect(ascending(await seen.count(3))).toEqual(range(3));
  },
  { modes: ['list'] },
);
