import { expect } from '@jest/globals';
import { onEvent, range, record, Recorder, scenario } from '../support/index.js';

const MIB = 2 ** 20;

for (const extras of [{}, { ordered: true }] as const) {
  scenario(
    `large messages behind small ones are read a few at a time, with ${JSON.stringify(extras)}`,
    async (world) => {
      const options = { maxMessageBytes: 8 * MIB };
      const client = world.client(options);
      await world.emitJobs(range(200), client);
      for (const n of range(32))
        await world.emitJobs(
          [
            record('x'.repeat(4 * MIB))
              .setKey(`key${n}`)
              .build(),
          ],
          client,
        );
      const before = Number(await world.redis.info('used_memory'));
      const runs = new Recorder();
      await world.serve([onEvent('job', () => runs.push(1), extras)], options);
      // Moving 128 MB takes long on a machine that runs other tests too.
      await runs.count(232, { timeoutMs: 80_000 });
      expect(Number(await world.redis.info('used_memory_peak')) - before).toBeLessThan(64 * MIB);
    },
  );
}

scenario(
  'a consumer has at most 1,000 entries pending',
  async (world) => {
    const { client } = world.redis;
    await world.emitJobs(range(10_000));
    await world.serve([onEvent('job', () => {})]);
    let [most, isDrained] = [0, false];
    const drained = world.drained().finally(() => (isDrained = true));
    while (!isDrained) most = Math.max(most, (await client.xpending('job', 'test'))[0] as number);
    await drained;
    expect(most).toBeGreaterThan(0);
    expect(most).toBeLessThanOrEqual(1000);
  },
  { modes: ['streams'] },
);

scenario('no command for a batch of 5,000 has much over 1,000 arguments', async (world) => {
  const proxy = await world.proxy();
  let most = 0;
  proxy.rewrite = (text) => {
    for (const [, count] of text.matchAll(/(?:^|\n)\*(\d+)\r\n/g))
      most = Math.max(most, Number(count));
    return text;
  };
  await world.emitJobs(range(10_000));
  const { seen } = await world.consume(
    { connection: proxy.url },
    { batch: { size: 5000, waitMs: 5000 } },
  );
  await world.drained();
  expect(seen.items.map((items) => items.length)).toEqual([5000, 5000]);
  expect(most).toBeLessThan(1010);
});
