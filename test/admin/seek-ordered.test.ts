import { expect } from '@jest/globals';
import { expectStats, onEvent, QUEUE, range, Recorder, scenario } from '../support/index.js';

const STREAMS = { modes: ['streams'] } as const;
const FAILURE = new Error('down');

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
    const [failure, runs] = [world.gate(), new Recorder<number>()];
    const handle = (n: number) => (runs.push(n), runs.items.length === 1 && failure.promise);
    const ids = await world.emitJobs(range(6));
    await world.serve([onEvent('job', handle, { ordered: true })], { retry: { initialMs: 2000 } });
    await runs.count(1);
    await world.operator.pause(QUEUE);
    failure.reject(FAILURE);
    await expectStats(world, { running: 0 });
    await world.operator.seek({ ...QUEUE, to: ids[4]! });
    await world.operator.resume(QUEUE);
    await world.drained();
    expect(runs.items).toEqual([0, 0, 4, 5]);
  },
  STREAMS,
);

scenario(
  'a seek passes by more replayed messages than one step reads, and keeps them',
  async (world) => {
    const { app } = await world.serve(
      [onEvent('job', () => Promise.reject(FAILURE), { ordered: true })],
      {
        retry: { attempts: 1 },
      },
    );
    await world.emitJobs(range(2000));
    await world.drained();
    await app.close();
    await world.operator.replay(QUEUE);
    await world.redis.client.config('RESETSTAT');

    await world.operator.seek({ ...QUEUE, to: 'newest' });
    const reads = /cmdstat_lrange:calls=(\d+)/.exec(await world.redis.client.info('commandstats'));
    expect(Number(reads![1])).toBeLessThan(500);
    expect(await world.operator.stats(QUEUE)).toMatchObject([{ waiting: 2000 }]);
  },
  STREAMS,
);
