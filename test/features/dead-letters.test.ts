import { expect, test } from '@jest/globals';
import { UsePipes, ValidationPipe } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import {
  ascending,
  deadOrders,
  eventsOf,
  inModes,
  NO_BACKOFF,
  onEvent,
  range,
  reject,
  startCli,
  STORED_MODES,
} from '../support/index.js';

inModes(STORED_MODES, (world) => {
  test('a dead letter keeps codes, causes and members, and is found by them', async () => {
    const refused = Object.assign(new Error('connect failed'), { code: 'ECONNREFUSED' });
    const loop: Error = new Error('round');
    loop.cause = new Error('and round', { cause: loop });
    const errors = [
      new TypeError('fetch failed', {
        cause: new AggregateError([new RangeError('first'), refused]),
      }),
      loop,
    ];
    const service = await world.serve([onEvent('job', (n) => Promise.reject(errors[n]))], {
      retry: { attempts: 1 },
    });
    await world.emit('job', 0, 1);
    await world.finish('job', service);
    const admin = world.admin();
    const queue = { pattern: 'job', group: 'test' };

    const { items } = await admin.deadLetters(queue);
    expect(items.map(({ error }) => error.cause)).toEqual([
      {
        name: 'AggregateError',
        message: '',
        errors: [
          { name: 'RangeError', message: 'first' },
          { name: 'Error', message: 'connect failed', code: 'ECONNREFUSED' },
        ],
      },
      { name: 'Error', message: 'and round' },
    ]);
    expect(world.logs.items[0]).toContain('ECONNREFUSED');
    const { out } = await startCli(world.redis.url, ['dead', 'show', 'job', 'test', items[0].id])
      .ended;
    expect(out).toContain('Caused by: Error: connect failed (ECONNREFUSED)');
    expect(await admin.replay({ ...queue, error: 'econnrefused' })).toBe(1);
    expect(await admin.replay({ ...queue, error: 'and round' })).toBe(1);
  });
});

inModes(STORED_MODES, (world) => {
  test('RejectMessageException goes straight to the dead letters', async () => {
    const dead = eventsOf((await world.serve([onEvent('order', reject)])).server, 'deadLetter');
    const [id] = await world.emit('order', 1);
    const error = { name: 'RejectMessageException', message: 'malformed' };
    expect(await deadOrders(world)).toMatchObject([{ id, attempts: 1, error }]);
    expect(await dead.count(1)).toMatchObject([{ pattern: 'order', group: 'test', id, error }]);
  });

  test("a dead letter has the message and the handler's real error", async () => {
    class StockError extends Error {}
    function reserveStock() {
      throw new StockError('none left 🙂');
    }
    await world.serve([onEvent('order', reserveStock)], { retry: { attempts: 3, ...NO_BACKOFF } });
    const data = { lines: [], total: 0.1 + 0.2, name: '订单' };
    const before = Date.now();
    const [id] = await world.emit(
      'order',
      new RedisMqRecordBuilder(data).setHeaders({ a: 'b' }).build(),
    );
    const [letter, ...others] = await deadOrders(world);
    expect(others).toEqual([]);
    expect(letter).toMatchObject({ id, data, headers: { a: 'b' }, attempts: 3 });
    expect(letter.error).toEqual({
      name: 'StockError',
      message: 'none left 🙂',
      stack: expect.stringContaining('reserveStock'),
    });
    expect(new Date(letter.failedAt).getTime()).toBeGreaterThanOrEqual(before);
  });

  test('an RpcException is logged, retried, then a dead letter with its details', async () => {
    const run = () => Promise.reject(new RpcException({ code: 'NO_STOCK' }));
    await world.serve([onEvent('order', run, { retry: { attempts: 2, ...NO_BACKOFF } })]);
    await world.emit('order', 1);
    const error = { name: 'RpcException', message: expect.stringContaining('NO_STOCK') };
    expect(await deadOrders(world)).toMatchObject([{ attempts: 2, error }]);
    expect(await world.logs.count(2)).toEqual(range(2).map(() => error.message));
  });

  test('a dead letter says which field failed validation', async () => {
    class Order {
      @IsInt() total!: number;
    }
    const pipe = UsePipes(new ValidationPipe({ expectedType: Order }));
    await world.serve([onEvent('order', () => {}, { retry: { attempts: 1 } }, pipe)]);
    await world.emit('order', { total: 'many' });
    expect((await deadOrders(world))[0].error.message).toContain('total must be an integer');
  });

  test('whatever is thrown ends as a dead letter', async () => {
    const cycle: Record<string, unknown> = {};
    cycle.self = cycle;
    const thrown = [null, 0, '', 1n, Symbol('odd'), cycle, Object.create(null), [], () => {}];
    thrown.push(new Error('\ud800 \0 \u2028'), new Error('x'.repeat(1e6)), new RpcException(cycle));
    await world.serve([onEvent('order', (n) => Promise.reject(thrown[n]))], {
      retry: { attempts: 1 },
    });
    await world.emit('order', ...range(thrown.length));
    expect(ascending((await deadOrders(world)).map(({ data }) => data as number))).toEqual(
      range(thrown.length),
    );
  });

  test('thousands of failures at once each keep their own error, and the log stays short', async () => {
    const run = async (n: number) => Promise.reject(new Error(`order ${await n}`));
    const service = await world.serve([onEvent('order', run, { retry: { attempts: 1 } })]);
    const dead = eventsOf(service.server, 'deadLetter');
    const ids = await world.emit('order', ...range(1200));
    const errors = new Map((await dead.count(1200)).map(({ id, error }) => [id, error.message]));
    expect(ids.map((id) => errors.get(id))).toEqual(range(1200).map((n) => `order ${n}`));
    expect(world.logs.items.length).toBeLessThan(100);
  });

  test('corrupt and oversized entries become dead letters with their bytes, and the rest run', async () => {
    const seen: number[] = [];
    const [binary, large] = [Buffer.from([0xff, 0xfe, 0]), 'x'.repeat(5000)];
    const { client } = world.redis;
    await world.emit('order', 1);
    if (world.mode === 'streams') await client.xadd('order', '*', 'redis-mq:1', '{"card":');
    else await client.lpush('order', 'redis-mq:1 {}\n{"card":');
    await world.writeForeign('order', binary);
    await world.writeForeign('order', large);
    await world.emit('order', 2);
    await world.serve([onEvent('order', (n) => seen.push(n))], { maxMessageBytes: 1000 });
    const letters = await deadOrders(world);
    expect(seen).toEqual([1, 2]);
    expect(letters.map(({ error }) => error.message)).toEqual(
      [/not valid JSON/, /not UTF-8/, /maxMessageBytes/].map((text) => expect.stringMatching(text)),
    );
    const bodies = await client.hvalsBuffer('mq:{order}:g:test:dead:letters');
    for (const raw of ['{"card":', binary, large]) {
      expect(bodies.filter((body) => body.includes(raw))).toHaveLength(1);
    }
    expect((await world.logs.count(3)).join()).not.toContain('card');
  });

  test('an entry in a newer format is a dead letter, not a foreign message', async () => {
    await world.serve([onEvent('order', () => {})]);
    if (world.mode === 'streams') await world.redis.client.xadd('order', '*', 'redis-mq:2', '{}');
    else await world.writeForeign('order', 'redis-mq:2 {}\n{}');
    expect((await deadOrders(world))[0].error.message).toContain('too old');
  });
});
