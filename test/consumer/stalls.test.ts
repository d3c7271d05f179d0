import { expect, test } from '@jest/globals';
import { RedisMqHealthIndicator } from 'nestjs-redis-mq/health';
import { ALL_MODES, inModes, onEvent, Recorder, until } from '../support/index.js';

inModes(ALL_MODES, (world) => {
  test('a full queue that finishes nothing shows in health, stats and the log, until it moves', async () => {
    const [gate, started] = [world.gate(), new Recorder()];
    const hang = () => (started.push(1), gate.promise);
    const { server } = await world.serve([onEvent('full', hang), onEvent('roomy', hang)], {
      concurrency: 2,
      stalledAfterMs: 100,
    });
    const admin = world.admin();
    const health = async () => (await new RedisMqHealthIndicator(server).isHealthy('queue')).queue;
    const stalled = async () =>
      (await admin.stats()).filter((row) => row.stalled).map(({ pattern }) => pattern);
    await world.emit('roomy', 1);
    await world.emit('full', 1, 2, 3);

    const line = expect.stringMatching(
      /^"full" is stalled: [^"]+"timeoutMs"[^"]+"stalledAfterMs"\.$/,
    );
    expect(await world.logs.count(1)).toEqual([line]);
    expect(await health()).toMatchObject({ status: 'down', message: line });
    if (world.isStored) {
      await until(async () => (await stalled()).length > 0);
      expect(await stalled()).toEqual(['full']);
      expect(await admin.doctor()).toContainEqual(
        expect.objectContaining({ level: 'problem', message: expect.stringMatching(/^Stalled/) }),
      );
    }

    gate.resolve();
    await started.count(4);
    await until(async () => (await stalled()).length === 0 && (await health()).status === 'up');
    expect(world.logs.items).toHaveLength(1);
  });
});
