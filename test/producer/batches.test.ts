import { expect } from '@jest/globals';
import {
  emit,
  failureOf,
  named,
  onEvent,
  range,
  record,
  Recorder,
  scenario,
  scriptsRun,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const PATTERNS = range(30).map((n) => `job${n}`);

const lengthOf = ({ mode, redis: { client } }: Harness, pattern: string) =>
  mode === 'streams' ? client.xlen(pattern) : client.llen(pattern);

const lengths = (world: Harness) => Promise.all(PATTERNS.map((each) => lengthOf(world, each)));

const emitOnEach = (world: Harness, data: unknown, client = world.bus) =>
  Promise.all(PATTERNS.map((pattern) => emit(client, pattern, data)));

scenario('what one tick emits on many patterns takes one script', async (world) => {
  await emitOnEach(world, 'first');
  await emitOnEach(world, 'second');
  const before = await scriptsRun(world.redis);
  await emitOnEach(world, 'third');
  expect((await scriptsRun(world.redis)) - before).toBe(1);
  expect(await lengths(world)).toEqual(PATTERNS.map(() => 3));
});

scenario("one pattern's key of another type fails that pattern's messages alone", async (world) => {
  await emitOnEach(world, 'first');
  await world.redis.client.set('job1', 'text');
  const outcomes = await Promise.allSettled(
    ['job0', 'job1', 'job1', 'job2'].map((pattern, n) => emit(world.bus, pattern, n)),
  );
  const refused = { status: 'rejected', reason: { message: expect.stringContaining('"job1"') } };
  const stored = { status: 'fulfilled' };
  expect(outcomes).toMatchObject([stored, refused, refused, stored]);

  const seen = new Recorder();
  await world.serve([onEvent('job2', (data) => seen.push(data))]);
  expect(await seen.count(2)).toEqual(['first', 3]);
});

scenario('ids and delays apply to their own pattern in a shared batch', async (world) => {
  await emitOnEach(world, 'first');
  const later = record('later').setDelay(3_600_000).build();
  await Promise.all([
    world.emit('job0', 'plain', named('same', 1), named('same', 2)),
    world.emit('job1', later, named('same', 3)),
    world.emit('job2', 'plain', 'plain', 'plain'),
  ]);
  expect((await lengths(world)).slice(0, 4)).toEqual([3, 2, 4, 1]);
});

scenario('a flood on one pattern keeps no other waiting', async (world) => {
  await emitOnEach(world, 'first');
  let confirmed = 0;
  const flood = range(40_000).map((n) => emit(world.bus, 'job0', n).then(() => confirmed++));
  await emit(world.bus, 'job1', 'urgent');
  expect(confirmed).toBeLessThan(20_000);
  await Promise.all(flood);
});

for (const isFull of [false, true]) {
  const state = isFull ? 'has filled up since' : 'has room';
  scenario(`a batch whose reply was lost is confirmed once, if Redis ${state}`, async (world) => {
    const proxy = await world.proxy();
    const client = world.client({ connection: proxy.url });
    await emitOnEach(world, 'first', client);
    proxy.dropReplies();
    const confirmed = emitOnEach(world, 'second', client);
    await until(async () => (await lengths(world)).every((length) => length === 2));
    if (isFull) await world.redis.client.config('SET', 'maxmemory', '1');
    await proxy.heal();
    proxy.cut();

    expect(await confirmed).toHaveLength(PATTERNS.length);
    expect(await lengths(world)).toEqual(PATTERNS.map(() => 2));
    if (isFull)
      expect(await failureOf(emit(client, 'job0', 3))).toMatchObject({ code: 'OUT_OF_MEMORY' });
  });
}

for (const [what, rules] of [
  ['its queue', ['~mq:*', '~kept']],
  ['all its keys', ['~mq:{kept}*', '~kept']],
] as const) {
  for (const patterns of [
    ['revoked', 'kept'],
    ['kept', 'revoked'],
  ]) {
    scenario(
      `${patterns}: a pattern that loses the right to ${what} fails alone`,
      async (world) => {
        const setUser = (...words: string[]) =>
          world.redis.client.call('ACL', 'SETUSER', 'app', ...words);
        await setUser('on', '>secret', '~*', '&*', '+@all');
        const connection = { ...world.redis.connection, username: 'app', password: 'secret' };
        const client = world.client({ connection });
        for (const pattern of patterns) await emit(client, pattern, 0);
        await setUser('resetkeys', ...rules);

        const numbers = range(600).slice(1);
        const emits = numbers.map((n) => emit(client, 'kept', n));
        const refused = failureOf(emit(client, 'revoked', 1));
        emits.push(emit(client, 'kept', 600));
        await Promise.all(emits);
        expect(await refused).toMatchObject({
          code: 'FORBIDDEN',
          message: expect.stringContaining('"revoked"'),
        });
        expect(await failureOf(emit(client, 'revoked', 2))).toMatchObject({ code: 'FORBIDDEN' });
        await emit(client, 'kept', 601);

        const seen = new Recorder();
        await world.serve([onEvent('kept', (n) => seen.push(n))], { concurrency: 1 });
        await world.owes('kept', 0);
        expect(seen.items).toEqual(range(602));
      },
    );
  }
}
