import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import type { RedisServer } from './redis-server.js';

/** Watches Redis for two seconds. A loop with no pause would make thousands of calls in them. */
export async function expectNoSpin({ client }: RedisServer) {
  const calls = async () => {
    const stats = await client.info('commandstats');
    const lines = stats.match(/^cmdstat_(eval|xread|brpoplpush|info|subscribe).*/gm) ?? [];
    const counts = [...lines.join().matchAll(/(?::|rejected_)calls=(\d+)/g)];
    return counts.reduce((sum, [, count]) => sum + Number(count), 0);
  };
  const [before, startedAt] = [await calls(), Date.now()];
  await sleep(2000);
  const perSecond = (((await calls()) - before) * 1000) / (Date.now() - startedAt);
  expect(perSecond).toBeLessThan(40);
}
