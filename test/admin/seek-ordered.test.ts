import { expect } from '@jest/globals';
import { expectStats, onEvent, QUEUE, range, Recorder, scenario } from '../support/index.js';

const STREAMS = { modes: ['streams'] } as const;

for (const keys of [1, 20, 3000]) {
  scenario(
    `seeking to the newest skips what waits behind ${keys} ordered keys`,
    async (world) => {
      const [gate, runs] = [world.gate(), new Recorder<number>()];
      const handle = ({ n }: { n: number }) => (runs.push(n), gate.promise);
      await world.emitJobs(range(6000).map((n) => ({ n, key: n % keys })));
      await world.serve([onEvent('job', handle, { ordered: { by: 'key' } })]);
      const running = Math.min(keys, 32);
      await runs.count(running);

      await world.operator.seek({ ...QUEUE, to: 'newest' });
      expect(await world.operator.stats(QUEUE)).toMatchObject([{ waiting: 0, running }]);
      await world.emitJobs([{ n: -1, key: 0 }]);
      gate.resolve();
      await world.drained();
      expect(runs.items).toEqual([...range(running), -1]);
    },
    STREAMS,
  );
}

scenario(
  'seeking forward keeps a retry, and what comes at or after the place',
  async (world) => {
    const runs = new Recorder<number>();
    const handle = (n: number) => {
      runs.push(n);
      if (runs.items.length === 1) throw new Error('once');
    };
    const ids = await world.emitJobs(range(6));
    await world.serve([onEvent('job', handle, { ordered: true })], { retry: { initialMs: 2000 } });
    await expectStats(world, { retrying: 1 });
    await world.operator.pause(QUEUE);
    await world.operator.seek({ ...QUEUE, to: ids[4]! });
    await world.operator.resume(QUEUE);
    await world.drained();
    expect(runs.items).toEqual([0, 0, 4, 5]);
  },
  STREAMS,
);
