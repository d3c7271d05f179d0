import { describe, expect, test } from '@jest/globals';
import { onEvent, QUEUE, range, record, World } from '../support/index.js';

describe('on streams', () => {
  const world = new World();

  test.each([
    ['had entries', 300, 301],
    ['was empty', 0, 1],
  ])(
    'default retention depends on whether the stream %s when our client first wrote',
    async (_, before, left) => {
      const { client } = world.redis;
      const addOld = (count: number) =>
        Promise.all(range(count).map((n) => client.xadd('job', `1000-${n + 1}`, 'n', n)));
      await client.xgroup('CREATE', 'job', 'test', '0', 'MKSTREAM');
      await addOld(before);
      // A delayed message counts as a write, and leaves room for old ids.
      await world.emitJobs([record(0).setDelay(3_600_000).build()], world.client());
      await addOld(300 - before);
      await world.emitJobs([1], world.client());
      const { app } = await world.serve([onEvent('job', () => {})]);
      await world.admin().drained(QUEUE);
      // Closing trims.
      await app.close();
      expect(await client.xlen('job')).toBe(left);
    },
  );
});
