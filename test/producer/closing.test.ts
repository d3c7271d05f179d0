import { expect, test } from '@jest/globals';
import {
  ALL_MODES,
  failureOf,
  inModes,
  onEvent,
  onRequest,
  range,
  Recorder,
} from '../support/index.js';

inModes(ALL_MODES, (world) => {
  test("the client's close() flushes what it holds, even before it has connected", async () => {
    const seen: number[] = [];
    const service = await world.serve([onEvent('order', (n) => seen.push(n))]);
    for (const n of range(3000)) world.bus.emit('order', n);
    await world.bus.close();
    await world.finish('order', service);
    expect([seen, world.logs.items]).toEqual([range(3000), []]);
  });

  test("the client's close() fails a request that still waits, and the client can be used again", async () => {
    const [gate, runs] = [world.gate(), new Recorder()];
    await world.serve([onRequest('ask', (n) => (runs.push(n), gate.promise.then(() => n)))]);
    const failure = failureOf(world.send('ask', 1));
    await runs.count(1);
    await world.bus.close();
    expect(await failure).toMatchObject({ code: 'CLOSED' });
    gate.resolve();
    expect(await world.send('ask', 2)).toEqual([2]);
  });
});
