import { describe, expect, test } from '@jest/globals';
import { emit, onEvent, Recorder, STORED_MODES, until, World } from '../support/index.js';

describe.each(STORED_MODES)('a pause on %s', (mode) => {
  const world = new World({ mode });

  test('a pause whose notice was missed takes hold when the subscription is back', async () => {
    const seen = new Recorder();
    await world.serve([onEvent('job', (n) => seen.push(n))]);
    const { client } = world.redis;
    await client.hset('mq:{job}:g:test:state', 'paused', 1);
    const [monitor, looked] = [await client.monitor(), new Recorder()];
    world.defer(() => monitor.disconnect());
    monitor.on('monitor', (_, words: string[]) => words.includes('paused') && looked.push(words));
    await client.client('KILL', 'TYPE', 'pubsub');
    await looked.count(1);
    await client.ping();
    await emit(world.client(), 'job', 1);
    // Held back, it is either in a line or where the blocked move left it.
    await until(() =>
      client.exists('mq:{job}:g:test:ready', 'mq:{job}:arrived', mode === 'list' ? 'job' : 'none'),
    );
    expect(seen.items).toEqual([]);
  });
});
