import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { deferred, emitAll, onEvent, range, Recorder, World } from '../support/index.js';

describe('closing on pubsub', () => {
  const world = new World({ mode: 'pubsub' });

  test('what is buffered is worked off, to the last message', async () => {
    const started = new Recorder<number>();
    const finished: number[] = [];
    const gate = deferred();
    const handle = async (n: number) => {
      started.push(n);
      await gate.promise;
      await sleep(100);
      finished.push(n);
    };
    const { server } = await world.serve([onEvent('job', handle, { concurrency: 1 })]);
    await emitAll(world.client(), 'job', range(4));
    await started.count(1);
    const closed = server.close();
    gate.resolve();
    await closed;
    expect(finished).toEqual(range(4));
  });
});
