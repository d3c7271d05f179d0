import { describe, expect, test } from '@jest/globals';
import { RejectMessageException } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import {
  deferred,
  emit,
  emitAll,
  eventsOf,
  onEvent,
  range,
  record,
  Recorder,
  STORED_MODES,
  until,
  World,
} from '../support/index.js';

const keyed = (key: string, data: unknown) => record(data).setKey(key).build();

describe('order per key', () => {
  const world = new World();

  test('other keys go on while one waits for its retry', async () => {
    const seen = new Recorder<string>();
    const handle = (name: string) => {
      if (name === 'a1') throw new Error('not yet');
      seen.push(name);
    };
    const { server } = await world.serve([
      onEvent('job', handle, { ordered: true, retry: { initialMs: 60_000 } }),
    ]);
    const retries = eventsOf(server, 'retry');
    const client = world.client();
    await emitAll(client, 'job', [keyed('a', 'a1'), keyed('a', 'a2'), keyed('b', 'b1')]);
    await retries.count(1);
    await emitAll(client, 'job', [keyed('a', 'a3'), keyed('b', 'b2')]);
    expect(await seen.count(2)).toEqual(['b1', 'b2']);
  });

  test('messages with no key share one', async () => {
    const seen = new Recorder<string>();
    const gate = deferred();
    const handle = async (name: string) => {
      seen.push(name);
      if (name === 'first') await gate.promise;
    };
    await world.serve([onEvent('job', handle, { ordered: true })]);
    await emitAll(world.client(), 'job', ['first', 'second', keyed('k', 'keyed')]);
    expect(await seen.count(2)).toEqual(['first', 'keyed']);
    gate.resolve();
    expect((await seen.count(3))[2]).toBe('second');
  });

  test.each([
    ['a number and its text', 150, '150'],
    ['text with spaces, braces and Chinese', '{用户} 1', '{用户} 1'],
    ['a very long key', 'k'.repeat(5000), 'k'.repeat(5000)],
  ])('`by` gives our messages and flat entries one line: %s', async (_, ours, theirs) => {
    const seen = new Recorder<string>();
    const gate = deferred();
    const handle = async ({ name }: { name: string }) => {
      seen.push(name);
      if (name === 'ours') await gate.promise;
    };
    await world.serve([onEvent('job', handle, { ordered: { by: 'userId' } })]);
    await emit(world.client(), 'job', { userId: ours, name: 'ours', note: '\ud800' });
    await world.redis.client.xadd('job', '*', 'userId', theirs, 'name', 'theirs');
    await world.redis.client.xadd('job', '*', 'userId', 'other', 'name', 'other');
    expect(await seen.count(2)).toEqual(['ours', 'other']);
    gate.resolve();
    expect((await seen.count(3))[2]).toBe('theirs');
  });

  test('a message keyed by a field keeps its payload through a retry, a dead letter and a replay', async () => {
    const seen = new Recorder();
    const handle = (data: unknown) => {
      seen.push(data);
      if (seen.items.length < 3) throw new Error('twice');
    };
    const retry = { attempts: 2, initialMs: 10 };
    await world.serve([onEvent('job', handle, { ordered: { by: 'userId' }, retry })]);
    const admin = world.admin();
    const [queue, data] = [{ pattern: 'job', group: 'test' }, { userId: 7 }];
    await emit(world.client(), 'job', data);
    await seen.count(2);
    await admin.drained(queue);
    expect((await admin.deadLetters(queue)).items).toMatchObject([{ data }]);
    await admin.replay(queue);
    expect(await seen.count(3)).toEqual([data, data, data]);
  });

  test('a stuck key with 100,000 messages behind it neither starves others nor fills the process', async () => {
    const client = world.client();
    await emitAll(
      client,
      'job',
      range(100_000).map((n) => ({ key: 'hot', n })),
    );
    await emit(client, 'job', { key: 'cold', n: -1 });
    const gate = deferred();
    const cold = deferred();
    let next = 0;
    const handle = async ({ key, n }: { key: string; n: number }) => {
      if (key === 'cold') return cold.resolve();
      if (n === 5000) await gate.promise;
      if (n === next) next++;
    };
    await world.serve([onEvent('job', handle, { ordered: { by: 'key' } })]);
    await cold.promise;
    const held = () => world.redis.client.keys('mq:{job}:g:test:held:*');
    await until(() => next === 5000);
    const [holder = ''] = await held();
    expect(Number(await world.redis.client.hget(holder, 'khot'))).toBeLessThanOrEqual(1000);
    gate.resolve();
    await until(() => next === 100_000);
  });

  test('a delayed message joins its line when it is due, even while no consumer runs', async () => {
    const client = world.client();
    await emit(client, 'job', record('delayed').setKey('k').setDelay(3_600_000).build());
    await emit(client, 'job', keyed('k', 'before'));
    // Any delay short enough to wait out could end before the second emit, so the hour is skipped.
    const delayed = 'mq:{job}:delayed';
    const [member = ''] = await world.redis.client.zrange(delayed, 0, '0');
    await world.redis.client.zincrby(delayed, -3_601_000, member);
    await emit(client, 'job', keyed('k', 'after'));
    const seen = new Recorder<string>();
    await world.serve([onEvent('job', (name) => seen.push(name), { ordered: true })]);
    expect(await seen.count(3)).toEqual(['before', 'delayed', 'after']);
  });
});

describe.each(STORED_MODES)('order on %s', (mode) => {
  const world = new World({ mode });

  test('a retry holds back what is behind it, and a dead letter releases it', async () => {
    const seen = new Recorder<string>();
    const handle = (n: number, context: RedisMqContext) => {
      seen.push(`${n}/${context.getAttempt()}`);
      if (n === 1) throw new Error('always');
      if (n === 2) throw new RejectMessageException('never');
    };
    const retry = { attempts: 3, initialMs: 10 };
    await world.serve([onEvent('job', handle, { ordered: true, retry })]);
    await emitAll(world.client(), 'job', range(4));
    expect(await seen.count(6)).toEqual(['0/1', '1/1', '1/2', '1/3', '2/1', '3/1']);
  });

  test.each([
    ['on', false, true],
    ['off', true, false],
  ])('turning it %s with a backlog loses nothing', async (_, before, after) => {
    await emitAll(world.client(), 'job', range(3000));
    const seen = new Recorder<number>();
    const gate = deferred();
    let calls = 0;
    const slowing = async (n: number) => {
      if (++calls > 500) await gate.promise;
      seen.push(n);
    };
    const first = await world.serve([onEvent('job', slowing, { ordered: before })]);
    await until(() => calls > 500);
    const closed = first.server.close();
    gate.resolve();
    await closed;
    expect(seen.items.length).toBeLessThan(3000);
    await world.serve([onEvent('job', (n) => seen.push(n), { ordered: after })]);
    expect((await seen.count(3000)).sort((a, b) => a - b)).toEqual(range(3000));
  });

  test('it works together with batch', async () => {
    const done = new Recorder<number>();
    const sizes: number[] = [];
    const handle = (items: number[], context: RedisMqContext) => {
      sizes.push(items.length);
      const isFirstTry = context.getBatch()[items.indexOf(33)]?.getAttempt() === 1;
      if (isFirstTry) throw new Error('33 fails once');
      done.push(...items);
    };
    await emitAll(world.client(), 'job', range(100));
    const batch = { size: 20, waitMs: 10 };
    await world.serve([onEvent('job', handle, { ordered: true, batch, retry: { initialMs: 10 } })]);
    expect(await done.count(100)).toEqual(range(100));
    expect(Math.max(...sizes)).toBe(20);
  });

  test('it works together with idempotent and a rate limit', async () => {
    const seen = new Recorder<number>();
    await emitAll(
      world.client(),
      'job',
      range(60).map((n) => ({ id: n >> 1 })),
    );
    await world.serve([
      onEvent('job', ({ id }) => seen.push(id), {
        ordered: true,
        idempotent: { by: 'id' },
        rateLimit: { max: 10, perMs: 50 },
      }),
    ]);
    expect(await seen.count(30)).toEqual(range(30));
  });
});
