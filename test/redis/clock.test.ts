import { expect, jest, test } from '@jest/globals';
import { lastValueFrom } from 'rxjs';
import { Log } from '../../lib/core/log.js';
import { World, echo } from '../support/index.js';

const YEAR_MS = 365 * 86_400_000;
const realNow = Date.now;
const world = new World();

function fakeWallClock(now: () => number) {
  const spy = jest.spyOn(Date, 'now').mockImplementation(now);
  world.defer(() => spy.mockRestore());
}

test.each(['streams', 'list', 'pubsub'] as const)(
  'requests are answered in mode %s while the wall clock jumps',
  async (mode) => {
    let calls = 0;
    fakeWallClock(() => realNow() + (++calls % 3) * YEAR_MS - YEAR_MS);
    await world.serve(echo(), { mode });
    const client = world.client({ mode, timeoutMs: 10_000 });
    for (const n of [1, 2, 3, 4, 5, 6]) expect(await lastValueFrom(client.send('echo', n))).toBe(n);
  },
);

test.each([[['-time']], [['-time', '-info']]])(
  'a user with %j does not fall back on the wall clock',
  async (rules) => {
    const user = ['timeless', 'on', 'nopass', '~*', '&*', '+@all', ...rules];
    await world.redis.client.call('ACL', 'SETUSER', ...user);
    await world.serve(echo(), { mode: 'pubsub' });
    fakeWallClock(() => realNow() - YEAR_MS);
    const login = { username: 'timeless', password: 'any', enableReadyCheck: false };
    const connection = { ...world.redis.connection, ...login };
    const client = world.client({ connection, mode: 'pubsub', timeoutMs: 10_000 });
    expect(await lastValueFrom(client.send('echo', 1))).toBe(1);
  },
);

test('the log neither loses nor repeats a line when the wall clock jumps', () => {
  const log = new Log(world.logger);
  const write = jest.spyOn(log, 'write');
  for (const now of [0, YEAR_MS, 0]) {
    fakeWallClock(() => now);
    log.once('warn', 'A lasting fault.');
    expect(write).toHaveBeenCalledTimes(1);
  }
});
