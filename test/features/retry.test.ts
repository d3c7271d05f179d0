import { once } from 'node:events';
import { expect, test } from '@jest/globals';
import { RedisMqRecordBuilder, RetryLaterException } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { finalize, NEVER } from 'rxjs';
import {
  ALL_MODES,
  ascending,
  deadOrders,
  eventsOf,
  fail,
  inModes,
  NO_BACKOFF,
  onEvent,
  onRequest,
  range,
  Recorder,
  reject,
  STORED_MODES,
} from '../support/index.js';

inModes(STORED_MODES, (world) => {
  test('a failed message comes again with the same id, key and headers', async () => {
    const seen: unknown[] = [];
    const run = (data: any, context: RedisMqContext) => {
      const attempt = context.getAttempt();
      seen.push([attempt, { ...data }, context.getId(), context.getKey(), context.getHeaders()]);
      data.total = 'changed';
      return attempt < 3 ? fail() : undefined;
    };
    const service = await world.serve([onEvent('order', run, { retry: NO_BACKOFF })]);
    const record = new RedisMqRecordBuilder({ total: [] }).setKey('k').setHeaders({ a: 'b' });
    const [id] = await world.emit('order', record.build());
    await world.finish('order', service);
    expect(seen).toEqual([1, 2, 3].map((n) => [n, { total: [] }, id, 'k', { a: 'b' }]));
  });

  test('the wait doubles up to maxMs, and no retry comes early', async () => {
    const startedAt: number[] = [];
    const retry = { attempts: 5, initialMs: 20, maxMs: 80 };
    const run = () => (startedAt.push(Date.now()), fail());
    const service = await world.serve([onEvent('order', run, { retry })]);
    const retries = eventsOf(service.server, 'retry');
    const [id] = await world.emit('order', 1);
    await world.finish('order', service);
    const error = { name: 'Error', message: 'down' };
    expect(retries.items).toMatchObject(
      [1, 2, 3, 4].map((attempt) => ({ pattern: 'order', group: 'test', id, attempt, error })),
    );
    [20, 40, 80, 80].forEach((baseMs, index) => {
      const { delayMs } = retries.items[index];
      expect(delayMs).toBeGreaterThanOrEqual(baseMs * 0.75);
      expect(delayMs).toBeLessThanOrEqual(Math.min(baseMs * 1.25, retry.maxMs));
      expect(startedAt[index + 1] - startedAt[index]).toBeGreaterThanOrEqual(delayMs);
    });
  });

  test('by default, first retries are spread around one second', async () => {
    const retries = eventsOf((await world.serve([onEvent('order', fail)])).server, 'retry');
    await world.emit('order', ...range(50));
    const firsts = (await retries.count(50)).filter(({ attempt }) => attempt === 1);
    const delays = firsts.map(({ delayMs }) => delayMs);
    expect(delays.filter((ms) => ms < 750 || ms > 1250)).toEqual([]);
    expect(new Set(delays).size).toBeGreaterThan(10);
    expect(world.logs.items[0]).toContain('attempt 1 of 10');
  });

  test('a waiting retry holds no slot, and stays owed after its process has gone', async () => {
    const seen = new Recorder<string>();
    const run = (name: string) => (seen.push(name), name === 'bad' ? fail() : undefined);
    const extras = { concurrency: 1, retry: { initialMs: 3_600_000 } };
    const { app } = await world.serve([onEvent('order', run, extras)]);
    await world.emit('order', 'bad', 'good');
    await world.owes('order', 1);
    expect([seen.items, await world.held('order')]).toEqual([['bad', 'good'], []]);
    await app.close();
    expect(await world.owed('order')).toBe(1);
  });

  test('another replica takes a retry over, with its count of attempts', async () => {
    const attempts = new Recorder<number>();
    const first = await world.serve([onEvent('order', fail, { retry: { initialMs: 300 } })]);
    const retries = eventsOf(first.server, 'retry');
    await world.emit('order', 1);
    await retries.count(1);
    await first.app.close();
    await world.serve([onEvent('order', (_, context) => attempts.push(context.getAttempt()))]);
    expect(await attempts.count(1)).toEqual([retries.items.length + 1]);
  });

  test('RetryLaterException waits without using an attempt', async () => {
    const runs: { attempt: number; at: number }[] = [];
    const run = (_: unknown, context: RedisMqContext) => {
      runs.push({ attempt: context.getAttempt(), at: Date.now() });
      if (runs.length < 4) throw new RetryLaterException(30);
    };
    await world.serve([onEvent('order', run, { retry: { attempts: 1 } })]);
    await world.emit('order', 1);
    expect(await deadOrders(world)).toEqual([]);
    expect(runs.map(({ attempt }) => attempt)).toEqual([1, 1, 1, 1]);
    expect(runs[3].at - runs[0].at).toBeGreaterThanOrEqual(90);
    expect(world.logs.items).toEqual([]);
  });

  test('odd patterns and group names retry and bury like any other', async () => {
    const patterns = ['订单 a:b', 'a}b{', { cmd: '"%s\\' }];
    const options = { group: '组 {a}:%"\\', retry: { attempts: 2, ...NO_BACKOFF } };
    const dead = eventsOf(
      (
        await world.serve(
          patterns.map((name) => onEvent(name, fail)),
          options,
        )
      ).server,
      'deadLetter',
    );
    await Promise.all(patterns.map((pattern) => world.emit(pattern, 1)));
    expect(await dead.count(3)).toMatchObject(
      patterns.map(() => ({ group: options.group, attempt: 2 })),
    );
  });

  test('a rejection by a service that the handler asked is an ordinary failure', async () => {
    const service = await world.serve([
      onEvent('order', () => world.bus.send('ask', {})),
      onRequest('ask', reject),
    ]);
    const fates = new Recorder<string>();
    for (const fate of ['retry', 'deadLetter'] as const)
      service.server.on(fate, () => fates.push(fate));
    await world.emit('order', 1);
    expect((await fates.count(1))[0]).toBe('retry');
  });

  test('stats show what waits and what runs', async () => {
    const [gate, started] = [world.gate(), new Recorder()];
    await world.emit('order', ...range(102));
    await world.serve([
      onEvent('order', () => (started.push(1), gate.promise), { concurrency: 2 }),
    ]);
    await started.count(2);
    expect(await world.operator.stats()).toMatchObject([
      { pattern: 'order', waiting: 100, running: 2 },
    ]);
  });

  test('timeoutMs aborts the signal and counts as a failure, even if the handler then succeeds', async () => {
    const reasons: unknown[] = [];
    const run = async (_: unknown, context: RedisMqContext) => {
      await once(context.getSignal(), 'abort');
      reasons.push(context.getSignal().reason.code);
    };
    const extras = { timeoutMs: 20, retry: { attempts: 2, ...NO_BACKOFF } };
    await world.serve([onEvent('order', run, extras)]);
    await world.emit('order', 1);
    const error = { message: expect.stringContaining('timeoutMs') };
    expect(await deadOrders(world)).toMatchObject([{ attempts: 2, error }]);
    expect(reasons).toEqual(['TIMEOUT', 'TIMEOUT']);
  });

  test.each(['dead:pages', 'dead:letters', 'dead:errors'])(
    'a message stays owed when another type of value is in the way of its %s key',
    async (suffix) => {
      await world.redis.client.set(`mq:{order}:g:test:${suffix}`, 'in the way');
      const seen: string[] = [];
      const run = (name: string) => (seen.push(name), name === 'bad' ? reject() : undefined);
      const dead = eventsOf((await world.serve([onEvent('order', run)])).server, 'deadLetter');
      await world.emit('order', 'bad');
      expect((await world.logs.count(1))[0]).toMatch(/refused a dead letter.*stays owed/);
      await world.emit('order', 'good');
      await world.owes('order', 1);
      expect([seen.includes('good'), dead.items]).toEqual([true, []]);
    },
  );
});

inModes(['streams'], (world) => {
  test("one group's retries and dead letters do not touch another", async () => {
    const seen: number[] = [];
    const retry = { attempts: 3, ...NO_BACKOFF };
    await world.serve([onEvent('order', (n) => (n % 2 ? fail() : reject()))], {
      group: 'a',
      retry,
    });
    await world.serve([onEvent('order', (n) => seen.push(n))], { group: 'b' });
    await world.emit('order', ...range(4));
    const attempts = (await deadOrders(world, 'a')).map((letter) => letter.attempts);
    expect(ascending(attempts)).toEqual([1, 1, 3, 3]);
    expect([await deadOrders(world, 'b'), seen]).toEqual([[], range(4)]);
    expect(await world.redis.client.xlen('order')).toBe(4);
  });
});

inModes(ALL_MODES, (world) => {
  test('timeoutMs unsubscribes from an Observable, and the next message runs', async () => {
    const stopped = new Recorder<number>();
    const run = (n: number) => NEVER.pipe(finalize(() => stopped.push(n)));
    await world.serve([onEvent('order', run, { timeoutMs: 20, concurrency: 1 })]);
    await world.emit('order', 1, 2);
    expect(await stopped.count(2)).toEqual([1, 2]);
    expect((await world.logs.count(1))[0]).toContain('timeoutMs');
  });
});
