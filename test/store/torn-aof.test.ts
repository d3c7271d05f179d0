import fs from 'node:fs';
import path from 'node:path';
import { expect } from '@jest/globals';
import { scenario } from '../support/index.js';
import type { RedisServer } from '../support/index.js';

// Redis ignores a transaction that a crash cut off in mid-command, but leaves its start in the AOF.
// The load after that applies this start, and then everything that was written without regard to it.

/** Kills Redis, and cuts its AOF inside the last command that has these arguments. */
async function crashWhileWriting(redis: RedisServer, command: string, keyEnd: string) {
  const [, dir] = (await redis.client.config('GET', 'dir')) as [string, string];
  await redis.kill();
  const names = fs.readdirSync(dir, { recursive: true, encoding: 'utf8' });
  const file = path.join(
    dir,
    names.find((name) => /appendonly(\.aof\.\d+\.incr)?\.aof$/.test(name))!,
  );
  const written = new RegExp(`${command}\\r\\n\\$\\d+\\r\\n\\S*${keyEnd}\\S*\\r\\n`, 'gi');
  const places = [...fs.readFileSync(file, 'latin1').matchAll(written)];
  fs.truncateSync(file, places.at(-1)!.index + 2);
}

const CUTS = [
  { after: 'a line was started', command: 'RPUSH', keyEnd: ':ready' },
  { after: 'a line was made ready', command: 'HINCRBY', keyEnd: ':state' },
  { after: 'a line was handed out', command: 'HSET', keyEnd: ':held:' },
  { after: 'a line was finished', command: 'HDEL', keyEnd: ':held:' },
];

for (const { after, command, keyEnd } of CUTS) {
  scenario(
    `an ordered key goes on through two loads of an AOF that was cut after ${after}`,
    async (world) => {
      const { redis } = world;
      const consumeAll = async () => {
        const { seen, app } = await world.consume({}, { ordered: true });
        await world.drained();
        await app.close();
        return seen.items;
      };
      await world.emitJobs(['first']);
      await consumeAll();
      await crashWhileWriting(redis, command, keyEnd);
      await redis.start();
      await world.emitJobs(['second']);
      expect(await consumeAll()).toEqual(['first', 'second']);

      await redis.restart();
      await world.emitJobs(['third']);
      // A list's message is taken before it is sorted, so the half of a script can bring it back.
      const mayRepeat = world.mode === 'list' && keyEnd === ':ready' ? 'first' : undefined;
      expect((await consumeAll()).filter((name) => name !== mayRepeat)).toEqual(['third']);
      expect(await redis.client.keys('*:g:test:[lrhb]*')).toEqual([]);
    },
    { redis: { aof: true } },
  );
}
