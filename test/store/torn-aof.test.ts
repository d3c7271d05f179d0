import fs from 'node:fs';
import { expect } from '@jest/globals';
import type { RedisMqHandlerOptions } from 'nestjs-redis-mq';
import {
  aofOf,
  crashWhileWriting,
  onEvent,
  QUEUE,
  record,
  Recorder,
  scenario,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

// Redis ignores a transaction that a crash cut off in mid-command, but leaves its start in the AOF.
// The load after that applies this start, and then everything that was written without regard to it.

const AOF = { redis: { aof: true } };

const CUTS = [
  { after: 'a lane was started', command: 'RPUSH', keyEnd: ':ready' },
  { after: 'a lane was made ready', command: 'HINCRBY', keyEnd: ':state' },
  { after: 'a lane was handed out', command: 'HSET', keyEnd: ':held:' },
  { after: 'a lane was finished', command: 'HDEL', keyEnd: ':held:' },
];

async function consumeAll(world: Harness, extras: RedisMqHandlerOptions) {
  const { seen, app } = await world.consume({ leaseMs: 1000 }, extras);
  await world.drained();
  await until(async () => (await world.redis.client.keys('*:g:test:[lrhb]*')).length === 0);
  await app.close();
  return seen.items;
}

for (const { after, command, keyEnd } of CUTS) {
  scenario(
    `an ordered key goes on through two loads of an AOF that was cut after ${after}`,
    async (world) => {
      const { redis } = world;
      await world.emitJobs(['first']);
      await consumeAll(world, { ordered: true });
      await crashWhileWriting(redis, command, keyEnd);
      await redis.start();
      await world.emitJobs(['second']);
      expect(await consumeAll(world, { ordered: true })).toEqual(['first', 'second']);

      await redis.restart();
      await world.emitJobs(['third']);
      // The half of a script may bring back a copy.
      const last = await consumeAll(world, { ordered: true });
      expect(last.filter((name) => name !== 'first')).toEqual(['third']);
    },
    AOF,
  );
}

const NAMES = ['a', 'b', 'c', 'd', 'e', 'f'];

/** Handles `count` messages, and stops while it holds the next. */
async function consumeSome(world: Harness, extras: RedisMqHandlerOptions, count: number) {
  const [seen, held] = [[] as string[], new Recorder()];
  const handle = (name: string) => {
    if (seen.length < count) return void seen.push(name);
    held.push(name);
    return world.gate().promise;
  };
  const options = { leaseMs: 1000, gracePeriod: 0, concurrency: 1 };
  const { app } = await world.serve([onEvent('job', handle, extras)], options);
  await held.count(1);
  await app.close();
  return seen;
}

/** Where the commands start that follow another in their transaction. */
function placesInTransactions(aof: string, from: number): number[] {
  const transactions = aof.slice(from).matchAll(/\$5\r\nMULTI\r\n.*?\$4\r\nEXEC\r\n/gis);
  return [...transactions]
    .filter(([text]) => /:(line|elements|delayed)/.test(text))
    .flatMap((transaction) =>
      [...transaction[0].matchAll(/\*\d+\r\n\$/g)]
        .slice(1)
        .map(({ index }) => from + transaction.index + index),
    );
}

const TRAFFIC = {
  plain: { extras: {}, delayMs: undefined },
  ordered: { extras: { ordered: true }, delayMs: undefined },
  delayed: { extras: {}, delayMs: 1 },
} as const;

for (const [traffic, { extras, delayMs }] of Object.entries(TRAFFIC)) {
  scenario(
    `no ${traffic} message is lost, wherever a consumer's script is cut`,
    async (world) => {
      const { redis } = world;
      const delayed = (name: string) => record(name).setDelay(delayMs!).build();
      await world.emitJobs(delayMs ? NAMES.map(delayed) : NAMES);
      const from = fs.statSync(aofOf(redis)).size;
      const before = await consumeSome(world, extras, 2);
      await redis.kill();
      const aof = fs.readFileSync(aofOf(redis), 'latin1');
      const places = placesInTransactions(aof, from);
      expect(places.length).toBeGreaterThan(0);

      for (const place of places.filter(
        (_, index) => index % Math.ceil(places.length / 12) === 0,
      )) {
        fs.writeFileSync(aofOf(redis), aof.slice(0, place + 2), 'latin1');
        await redis.start();
        const between = await consumeSome(world, extras, 1);
        await redis.restart();
        const seen = new Set([...before, ...between, ...(await consumeAll(world, extras))]);
        expect({ place, seen: [...seen].sort() }).toEqual({ place, seen: NAMES });
        expect(await world.operator.stats(QUEUE)).toMatchObject([{ waiting: 0, delayed: 0 }]);
        await redis.kill();
      }
    },
    { ...AOF, timeoutMs: 180_000 },
  );
}

scenario(
  'a delayed message that a cut script left half stored does not suppress its id',
  async (world) => {
    const later = record('later').setId('id').setDelay(1).build();
    await world.emitJobs([later]);
    await crashWhileWriting(world.redis, 'ZADD', ':delayed');
    await world.redis.start();
    await world.emitJobs(['other']);
    await world.redis.restart();

    await world.emitJobs([later]);
    const { seen } = await world.consume();
    expect((await seen.count(2, { timeoutMs: 10_000 })).sort()).toEqual(['later', 'other']);
  },
  AOF,
);

scenario(
  'while the clock is behind, a cut batch does not take the ids of later messages',
  async (world) => {
    const { redis } = world;
    await world.emitJobs(['first']);
    await redis.client.xadd('job', '9000000000000-0', 'redis-mq:1', '"ahead"');
    await world.emitJobs(['cut']);
    await crashWhileWriting(redis, 'HSET', ':sent:');
    await redis.start();
    await world.emitJobs(['later']);
    await redis.restart();
    expect(await consumeAll(world, {})).toContain('later');
  },
  { ...AOF, modes: ['streams'] },
);
