import { expect, test } from '@jest/globals';
import { BadRequestException } from '@nestjs/common';
import type { RedisMqContext } from 'nestjs-redis-mq';
import {
  ascending,
  eventsOf,
  inModes,
  NO_BACKOFF,
  onEvent,
  range,
  STORED_MODES,
} from '../support/index.js';

const batch = { size: 500, waitMs: 20_000 };

inModes(STORED_MODES, (world) => {
  test.each([10, 1])(
    'a batch that meets an outage backs off within 40 calls, with %i attempts',
    async (attempts) => {
      let calls = 0;
      const down = () => Promise.reject(new Error(`down ${++calls}`));
      await world.emit('click', ...range(500));
      const service = await world.create([onEvent('click', down, { batch })], {
        retry: { attempts, initialMs: 3_600_000 },
      });
      const ended = eventsOf(service.server, 'retry');
      service.server.on('deadLetter', (event) => ended.push({ ...event, delayMs: 0 }));
      await service.app.listen();
      await ended.count(500);
      expect(calls).toBeLessThanOrEqual(40);
    },
  );

  test('all its items are handled once the outage is over', async () => {
    const handled: number[] = [];
    let calls = 0;
    const store = (items: number[]) =>
      ++calls < 30 ? Promise.reject(new Error('down')) : handled.push(...items);
    await world.emit('click', ...range(500));
    const service = await world.serve(
      [onEvent('click', store, { batch: { size: 500, waitMs: 50 } })],
      { retry: NO_BACKOFF },
    );
    await world.finish('click', service);
    expect(ascending(handled)).toEqual(range(500));
  });

  test.each<[string, (n: number) => boolean]>([
    ['the first', (n) => n === 0],
    ['the last', (n) => n === 499],
    ['the first forty and every seventh', (n) => n < 40 || n % 7 === 0],
    ['all', () => true],
  ])('only bad items become dead letters, when they are %s', async (_, isBad) => {
    const handled: number[] = [];
    const store = (items: number[]) =>
      items.some(isBad) ? Promise.reject(new Error('bad')) : handled.push(...items);
    await world.emit('click', ...range(500));
    const service = await world.create(
      [onEvent('click', store, { batch: { size: 500, waitMs: 20 } })],
      { retry: { attempts: 1, ...NO_BACKOFF } },
    );
    const dead = eventsOf(service.server, 'deadLetter');
    await service.app.listen();
    await world.finish('click', service);
    expect(ascending(handled)).toEqual(range(500).filter((n) => !isBad(n)));
    expect(dead.items).toHaveLength(range(500).filter(isBad).length);
  });

  test('a forward that cannot be stored does not make the others repeat', async () => {
    await world.redis.client.set('blocked', 'in the way');
    const route = (items: number[], context: RedisMqContext) =>
      items.forEach((n) => context.forward(n === 3 ? 'blocked' : 'open', n));
    await world.emit('click', ...range(8));
    const extras = { batch: { ...batch, size: 8 }, retry: { attempts: 2, ...NO_BACKOFF } };
    await world.finish('click', await world.serve([onEvent('click', route, extras)]));
    expect(await world.owed('open')).toBe(7);
  });

  test('invalid items are no outage, so the valid ones among them do not wait', async () => {
    const attempts: number[] = [];
    const store = (items: number[], context: RedisMqContext) => {
      if (items.some((n) => n < 499)) throw new BadRequestException();
      attempts.push(context.getAttempt());
    };
    await world.emit('click', ...range(500));
    await world.finish(
      'click',
      await world.serve([onEvent('click', store, { batch })], { retry: { initialMs: 3_600_000 } }),
    );
    expect(attempts).toEqual([1]);
  });
});
