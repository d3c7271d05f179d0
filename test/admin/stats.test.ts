import { describe, expect, test } from '@jest/globals';
import { RedisMqRecordBuilder, RetryLaterException } from 'nestjs-redis-mq';
import {
  abandon,
  deferred,
  emitAll,
  expectStats,
  onEvent,
  poison,
  QUEUE,
  range,
  Recorder,
  until,
  World,
} from '../support/index.js';

const world = new World();
const wait = () => {
  throw new RetryLaterException(600_000);
};

describe.each(['streams', 'list'] as const)('stats on %s', (mode) => {
  test('a pattern that nobody consumes has a row with no group', async () => {
    const later = new RedisMqRecordBuilder(1).setDelay(600_000).build();
    await world.emitJobs([1, 2, 3, later], world.client({ mode }));
    expect(await world.admin().stats()).toEqual([
      {
        ...{ pattern: 'job', group: null, mode, waiting: 3, running: 0, retrying: 0, delayed: 1 },
        ...{ dead: 0, oldestAgeMs: expect.any(Number), consumers: 0, paused: false },
        ...{ blocksRetention: false, foreign: false, completed: 0, deadLettered: 0, expired: 0 },
        ...{ stalled: false, duplicates: 0 },
      },
    ]);
  });

  test('each message is counted in the state that it is in', async () => {
    const release = deferred();
    const run = (data: string) => ({ wait, poison, hold: () => release.promise })[data]?.(data);
    await world.serve([onEvent('job', run)], { mode });
    world.defer(release.resolve);
    await world.emitJobs(
      ['ok', 'ok', 'ok', 'wait', 'wait', 'poison', 'hold'],
      world.client({ mode }),
    );
    await expectStats(world, { waiting: 0, running: 1, retrying: 2, dead: 1, consumers: 1 });
    await expectStats(world, { completed: 3, deadLettered: 1, blocksRetention: false });
  });

  test('messages behind the retry of an ordered one are waiting', async () => {
    await world.serve([onEvent('job', wait, { ordered: true })], { mode });
    await world.emitJobs(range(30), world.client({ mode }));
    await expectStats(world, { waiting: 29, running: 0, retrying: 1 });
  });

  test('the age is that of the oldest message, and 0 once there is none', async () => {
    const admin = world.admin();
    const before = Date.now();
    await world.emitJobs([1], world.client({ mode }));
    await until(async () => (await admin.stats())[0]!.oldestAgeMs! >= 100, { timeoutMs: 5000 });
    await world.emitJobs([2], world.client({ mode }));
    const [row] = await admin.stats();
    expect(row!.oldestAgeMs).toBeGreaterThanOrEqual(100);
    expect(row!.oldestAgeMs).toBeLessThanOrEqual(Date.now() - before + 100);
    await world.serve([onEvent('job', () => {})], { mode });
    await admin.drained(QUEUE);
    await expectStats(world, { oldestAgeMs: 0 });
  });

  test('expired messages are counted', async () => {
    await world.emitJobs([new RedisMqRecordBuilder(1).setTtl(1).build()], world.client({ mode }));
    await world.serve([onEvent('job', () => {})], { mode });
    await expectStats(world, { expired: 1, waiting: 0 });
  });
});

test('one admin serves patterns of both modes, and only those of its prefix', async () => {
  await world.redis.client.config('RESETSTAT');
  await emitAll(world.client({ mode: 'list' }), 'b', [1]);
  await emitAll(world.client(), 'a', [1]);
  await emitAll(world.client({ prefix: 'other:' }), 'c', [1]);
  const rows = await world.admin({ mode: 'pubsub' }).stats();
  expect(rows.map(({ pattern, mode }) => `${pattern} ${mode}`)).toEqual(['a streams', 'b list']);
  expect(await world.admin({ prefix: 'other:' }).stats()).toMatchObject([{ pattern: 'c' }]);
  expect(await world.redis.client.info('commandstats')).not.toMatch(/cmdstat_(keys|scan):/);
});

test('a pattern may be a number, or an object in any order', async () => {
  await world.serve([onEvent({ role: 'a', cmd: 'b' }, () => {}), onEvent(7, () => {})]);
  const admin = world.admin();
  const [row] = await admin.stats({ pattern: { role: 'a', cmd: 'b' } });
  expect(await admin.stats({ pattern: { cmd: 'b', role: 'a' } })).toEqual([row]);
  expect(await admin.stats({ pattern: row!.pattern })).toEqual([row]);
  expect(await admin.stats({ pattern: 7 })).toMatchObject([{ pattern: '7', group: 'test' }]);
});

test('a list element of another program has no known age', async () => {
  await world.redis.client.lpush('job', 'bare');
  expect(await world.admin().stats({ pattern: 'job' })).toMatchObject([
    { mode: 'list', waiting: 1, oldestAgeMs: null },
  ]);
});

test('a group with no consumer is flagged once it holds history back', async () => {
  await abandon(world);
  await expectStats(world, { consumers: 0, blocksRetention: false });
  await world.emitJobs([1], world.client());
  await expectStats(world, { consumers: 0, blocksRetention: true, waiting: 1 });
});

test('thousands of ordered keys are counted with what waits behind them', async () => {
  await world.serve([onEvent('job', wait, { ordered: { by: 'key' } })]);
  await world.emitJobs(
    range(3000).map((index) => ({ key: index % 1500 })),
    world.client(),
  );
  await expectStats(world, { waiting: 1500, running: 0, retrying: 1500 });
});

describe("another program's group", () => {
  const add = async (from: number, to: number) => {
    const pipeline = world.redis.client.pipeline();
    for (let id = from; id <= to; id++) pipeline.xadd('job', `${id}-0`, 'n', id);
    await pipeline.exec();
  };
  const read = (count: number) =>
    world.redis.client.xreadgroup(
      'GROUP',
      'go',
      'c',
      'COUNT',
      count,
      'NOACK',
      'STREAMS',
      'job',
      '>',
    );
  const start = async (length: number) => {
    await add(1, length);
    await world.redis.client.xgroup('CREATE', 'job', 'go', '0');
    const admin = world.admin();
    return async () => (await admin.stats({ pattern: 'job', group: 'go' }))[0]!;
  };

  test('is listed, with its pending entries', async () => {
    const row = await start(5);
    expect(await row()).toMatchObject({ foreign: true, waiting: 5, blocksRetention: true });
    await world.redis.client.xreadgroup('GROUP', 'go', 'c', 'COUNT', 2, 'STREAMS', 'job', '>');
    expect(await row()).toMatchObject({ waiting: 3, running: 2, consumers: 1 });
  });

  test('is counted right after unread entries were trimmed', async () => {
    const row = await start(100);
    await read(10);
    await world.redis.client.xtrim('job', 'MAXLEN', 50);
    expect((await row()).waiting).toBe(50);
    await read(30);
    expect((await row()).waiting).toBe(20);
  });

  test('is counted right as a long backlog is deleted from, read, added to and trimmed', async () => {
    const { client } = world.redis;
    const row = await start(9000);
    await read(4000);
    await client.xdel('job', '8000-0');
    expect((await row()).waiting).toBe(4999);
    await client.xdel('job', '8001-0');
    expect((await row()).waiting).toBe(4998);
    await read(100);
    await add(9001, 9030);
    expect((await row()).waiting).toBe(4928);
    await read(500);
    await client.xtrim('job', 'MINID', '4300');
    expect((await row()).waiting).toBe(4428);
    await client.xgroup('SETID', 'job', 'go', '4310-0');
    expect((await row()).waiting).toBe(4718);
    await add(9031, 9032);
    await client.xdel('job', '8002-0');
    expect((await row()).waiting).toBe(4719);
  });
});

describe('drained', () => {
  test.each(['streams', 'list'] as const)('waits for retries on %s', async (mode) => {
    const done = new Recorder();
    const run = onEvent('job', (data, context) => {
      if (context.getAttempt() < 3) throw new Error('not yet');
      done.push(data);
    });
    await world.serve([run], { mode, retry: { initialMs: 30 } });
    await world.emitJobs(range(20), world.client({ mode }));
    await world.admin().drained(QUEUE);
    expect(done.items).toHaveLength(20);
  });

  test('waits for a group that has yet to start', async () => {
    const done = new Recorder();
    await world.emitJobs([1], world.client());
    const seenAtEnd = world
      .admin()
      .drained(QUEUE)
      .then(() => [...done.items]);
    await world.serve([onEvent('job', (data) => done.push(data))]);
    expect(await seenAtEnd).toEqual([1]);
  });

  test('waits for a delayed message only if asked to', async () => {
    const admin = world.admin();
    await world.serve([onEvent('job', () => {})]);
    await world.emitJobs([new RedisMqRecordBuilder(1).setDelay(600_000).build()], world.client());
    await admin.drained(QUEUE);
    await expect(admin.drained({ ...QUEUE, includeDelayed: true, timeoutMs: 300 })).rejects.toThrow(
      /1 delayed/,
    );
  });

  test('says at its deadline what is in the way', async () => {
    const admin = world.admin();
    await abandon(world);
    await world.emitJobs([1, 2], world.client());
    await admin.pause(QUEUE);
    await expect(admin.drained({ ...QUEUE, timeoutMs: 300 })).rejects.toMatchObject({
      code: 'TIMEOUT',
      message: expect.stringMatching(/2 waiting.*paused.*no consumer/),
    });
    await expect(admin.drained({ ...QUEUE, group: 'tset', timeoutMs: 300 })).rejects.toMatchObject({
      code: 'NOT_FOUND',
    });
  });
});
