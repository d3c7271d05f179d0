import { describe, expect, test } from '@jest/globals';
import { RejectMessageException } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { AdminWorld, poison, QUEUE } from '../support/admin.js';
import { onEvent } from '../support/app.js';
import { Recorder, until } from '../support/wait.js';
import { range } from '../support/world.js';
import { eventsOf, record, STORED_MODES } from './support.js';

describe.each(STORED_MODES)('replay on %s', (mode) => {
  const world = new AdminWorld({ mode });
  const redisNow = async () => Number((await world.redis.client.time())[0]) * 1000;

  async function buryInOrder(payloads: unknown[]) {
    const { app } = await world.serve([onEvent('job', poison, { ordered: true })]);
    const ids = await world.emit(payloads);
    await world.admin().drained(QUEUE);
    return { app, ids };
  }

  async function orderOfRuns() {
    const seen: unknown[] = [];
    await world.serve([onEvent('job', (data) => seen.push(data), { ordered: true })]);
    await world.admin().drained(QUEUE);
    return seen;
  }

  test('ids run in publish order, in whatever order they are given', async () => {
    const { app, ids } = await buryInOrder(range(450));
    await app.close();
    expect(await world.admin().replay({ ...QUEUE, ids: ids.toReversed() })).toBe(450);
    expect(await orderOfRuns()).toEqual(range(450));
  });

  test('a message that died twice still runs before the later ones of its key', async () => {
    const { app, ids } = await buryInOrder(['created', 'paid', 'shipped']);
    await world.admin().replay({ ...QUEUE, ids: [ids[0]] });
    await world.expectStats({ deadLettered: 4 });
    await app.close();
    const progress: object[] = [];
    await world.admin().replay({ ...QUEUE, onProgress: (step) => progress.push(step) });
    expect(progress.at(-1)).toEqual({ done: 3, seen: 3, total: 3 });
    expect(await orderOfRuns()).toEqual(['created', 'paid', 'shipped']);
  });

  test('it runs although its TTL has passed, and keeps its retries', async () => {
    const attempts = new Recorder<number>();
    const errors = [new RejectMessageException(), new Error('passing')];
    const run = (_: unknown, context: RedisMqContext) => {
      attempts.push(context.getAttempt());
      if (errors.length > 0) throw errors.shift();
    };
    await world.serve([
      onEvent('job', run, { retry: { initialMs: 1 }, rateLimit: { max: 100, perMs: 10 } }),
    ]);
    await world.emit([record(1).setTtl(2000).build()]);
    const sentBy = (await redisNow()) + 1000;
    await until(async () => (await redisNow()) > sentBy + 2000);
    expect(await world.admin().replay(QUEUE)).toBe(1);
    expect(await attempts.count(3)).toEqual([1, 1, 2]);
    await world.expectStats({ completed: 1, expired: 0, dead: 0 });
  });

  test.each([{}, { ordered: true }])(
    'expired messages use up no rate limit, with %j',
    async (extras) => {
      await world.emit(range(50).map((n) => record(n).setTtl(1).build()));
      const sentBy = (await redisNow()) + 1000;
      await until(async () => (await redisNow()) > sentBy);
      await world.emit(['a', 'b', 'c']);
      const seen = new Recorder();
      await world.serve([
        onEvent('job', (data) => seen.push(data), {
          ...extras,
          rateLimit: { max: 2, perMs: 3_600_000 },
        }),
      ]);
      expect(await seen.count(2)).toEqual(['a', 'b']);
      await world.expectStats({ expired: 50, completed: 2, waiting: 1 });
    },
  );

  test('copies that an idempotent handler skips use up no rate limit', async () => {
    const seen = new Recorder();
    const extras = { idempotent: { by: 'id' }, rateLimit: { max: 2, perMs: 3_600_000 } };
    await world.serve([onEvent('job', ({ id }) => seen.push(id), extras)]);
    await world.emit([1, 1, 1, 1, 2].map((id) => ({ id })));
    expect(await seen.count(2)).toEqual([1, 2]);
  });

  test('a repeated id is counted, and its client is told', async () => {
    const client = world.client();
    const repeats = eventsOf(client as any, 'duplicate');
    const emit = (builder: ReturnType<typeof record>) =>
      client.emit('job', builder.build()).forEach(() => {});
    await Promise.all([
      emit(record(1).setId('a')),
      emit(record(2).setId('a')),
      emit(record(3).setId('b')),
    ]);
    await emit(record(4).setId('later').setDelay(60_000));
    await emit(record(5).setId('later').setDelay(60_000));
    expect(repeats.items).toEqual(['a', 'later'].map((id) => ({ pattern: 'job', id })));
    expect(await world.admin().stats()).toMatchObject([{ duplicates: 2, waiting: 2, delayed: 1 }]);
  });
});

describe('on streams', () => {
  const world = new AdminWorld();

  async function routeTwice(
    rerun: (restart: () => Promise<unknown>, stop: () => Promise<void>) => Promise<unknown>,
  ) {
    const seen = new Recorder();
    let release = 'bad';
    await world.serve([onEvent('next', (data) => seen.push(data), { idempotent: true })], {
      group: 'other',
    });
    const start = () =>
      world.serve([onEvent('job', (n, context) => context.forward('next', `${release} ${n}`))]);
    const { app } = await start();
    await world.emit([1, 2]);
    await seen.count(2);
    await world.admin().drained(QUEUE);
    release = 'good';
    await rerun(start, () => app.close());
    expect(await seen.count(4)).toEqual(['bad 1', 'bad 2', 'good 1', 'good 2']);
  }

  test('forwards arrive again after a seek, even at an idempotent handler', () =>
    routeTwice(() => world.admin().seek({ ...QUEUE, to: 'oldest' })));

  test('and after the group was removed and made anew', () =>
    routeTwice(async (restart, stop) => {
      await stop();
      await world.admin().removeGroup(QUEUE);
      await restart();
    }));

  test.each([
    ['had entries', 300, 301],
    ['was empty', 0, 1],
  ])(
    'default retention depends on whether the stream %s when our client first wrote',
    async (_, before, left) => {
      const { client } = world.redis;
      const addOld = (count: number) =>
        Promise.all(range(count).map((n) => client.xadd('job', `1000-${n + 1}`, 'n', n)));
      await client.xgroup('CREATE', 'job', 'test', '0', 'MKSTREAM');
      await addOld(before);
      // A delayed message counts as a write, and leaves room for old ids.
      await world.emit([record(0).setDelay(3_600_000).build()]);
      await addOld(300 - before);
      await world.emit([1]);
      const { app } = await world.serve([onEvent('job', () => {})]);
      await world.admin().drained(QUEUE);
      // Closing trims.
      await app.close();
      expect(await client.xlen('job')).toBe(left);
    },
  );
});
