import { expect, test } from '@jest/globals';
import {
  BadRequestException,
  Catch,
  ForbiddenException,
  HttpException,
  NotFoundException,
  ParseIntPipe,
  UnauthorizedException,
  UnprocessableEntityException,
  UseFilters,
  UseGuards,
  UsePipes,
} from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { RedisMqRecordBuilder, RejectMessageException, RetryLaterException } from 'nestjs-redis-mq';
import type { RedisMqServerOptions } from 'nestjs-redis-mq';
import { of } from 'rxjs';
import {
  ALL_MODES,
  eventsOf,
  inModes,
  NO_BACKOFF,
  onEvent,
  onRequest,
  Recorder,
  STORED_MODES,
} from '../support/index.js';
import type { Method, World } from '../support/index.js';

const throwing = (error: unknown) => () => Promise.reject(error);
const failing = (error: unknown) => onEvent('order', throwing(error));
const guarded = (canActivate: () => any) =>
  onEvent('order', () => {}, {}, UseGuards({ canActivate }));

function filter(run: (error: unknown) => unknown) {
  @Catch()
  class Filter {
    catch = run;
  }
  return UseFilters(new Filter());
}

/** The attempt, of three, on which the message became a dead letter. */
async function lastAttempt(world: World, methods: Method[], retry?: RedisMqServerOptions['retry']) {
  const service = await world.serve(methods, { retry: { attempts: 3, ...NO_BACKOFF, ...retry } });
  const dead = eventsOf(service.server, 'deadLetter');
  await world.emit('order', 'text');
  return (await dead.count(1))[0].attempt;
}

inModes(STORED_MODES, (world) => {
  test.each<[string, Method]>([
    ["a pipe's 400", onEvent('order', () => {}, {}, UsePipes(new ParseIntPipe()))],
    ["a handler's 400", failing(new HttpException('bad', 400))],
    ['a 422', failing(new UnprocessableEntityException())],
    ['a 400 inside an RpcException', failing(new RpcException(new BadRequestException()))],
    ["a 400's response inside an RpcException", failing(new RpcException({ statusCode: 400 }))],
    [
      'a 400 that a filter swallows',
      onEvent(
        'order',
        throwing(new BadRequestException()),
        {},
        filter(async () => {}),
      ),
    ],
    ['a `status` of 400 inside an RpcException', failing(new RpcException({ status: 400 }))],
    [
      "a pipe's RpcException",
      onEvent('order', () => {}, {}, UsePipes({ transform: throwing(new RpcException([])) })),
    ],
    ['a guard that says no', guarded(() => false)],
    ["a guard's 401", guarded(throwing(new UnauthorizedException()))],
    ["a guard's 403", guarded(throwing(new ForbiddenException()))],
    ["a guard's RpcException", guarded(throwing(new RpcException('Unknown tenant')))],
  ])('%s is a dead letter at once', async (_, method) => {
    expect(await lastAttempt(world, [method])).toBe(1);
  });

  test.each<[string, Method]>([
    ['a 404', failing(new NotFoundException())],
    ["a handler's 401", failing(new UnauthorizedException())],
    ['a 503', failing(new HttpException('busy', 503))],
    ["a handler's RpcException", failing(new RpcException('no'))],
    [
      'a pipe that breaks',
      onEvent('order', () => {}, {}, UsePipes({ transform: throwing(new Error('down')) })),
    ],
    ['a guard that breaks', guarded(throwing(new Error('The database is down')))],
    ["a guard's 429", guarded(throwing(new HttpException('slow down', 429)))],
  ])('%s is retried', async (_, method) => {
    expect(await lastAttempt(world, [method])).toBe(3);
  });

  test('a refused message does not hold up its ordered key', async () => {
    const seen = new Recorder();
    const method = onEvent(
      'order',
      (n) => seen.push(n),
      { ordered: true },
      UseGuards({ canActivate: (host) => host.switchToRpc().getData() === 2 }),
    );
    await world.serve([method], { retry: { initialMs: 3_600_000 } });
    await world.emit('order', 1, 2);
    expect(await seen.count(1)).toEqual([2]);
  });

  test('retry.when replaces the rule, and gets the error as it was thrown', async () => {
    const error = new BadRequestException();
    const asked: unknown[] = [];
    const when = (thrown: unknown) => asked.push(thrown) < 2;
    expect(await lastAttempt(world, [failing(error)], { when })).toBe(2);
    expect(asked).toHaveLength(2);
    expect(asked[0]).toBe(error);
  });

  test("a handler's retry.when goes before the server's, and is not its sibling's", async () => {
    const errors = [new Error('passing'), new RejectMessageException()];
    const methods = [
      onEvent('order', () => {}, { retry: { when: () => false } }),
      onEvent('order', () => Promise.reject(errors.shift()), { retry: { when: () => true } }),
    ];
    expect(await lastAttempt(world, methods, { when: () => false })).toBe(2);
  });

  test("an RpcException's code is kept", async () => {
    const service = await world.serve([
      failing(new RpcException({ code: 'E_STOCK', message: 'Sold out' })),
    ]);
    const retries = eventsOf(service.server, 'retry');
    await world.emit('order', 1);
    expect(await retries.count(1)).toMatchObject([
      { error: { code: 'E_STOCK', message: 'Sold out' } },
    ]);
  });

  test('a message that was put off until after its TTL is a dead letter', async () => {
    const dead = eventsOf(
      (await world.serve([failing(new RetryLaterException(2100))])).server,
      'deadLetter',
    );
    await world.emit('order', new RedisMqRecordBuilder(1).setTtl(2000).build());
    expect(await dead.count(1)).toMatchObject([{ error: { name: 'RetryLaterException' } }]);
  });

  test('retry.when judges a timeout too', async () => {
    const method = onEvent('order', () => world.gate().promise, { timeoutMs: 10 });
    expect(
      await lastAttempt(world, [method], { when: (error: any) => error.code !== 'TIMEOUT' }),
    ).toBe(1);
  });

  test('retry.when does not overrule RetryLaterException', async () => {
    const errors = [new RetryLaterException(1), new Error('final')];
    const method = onEvent('order', () => Promise.reject(errors.shift()));
    expect(await lastAttempt(world, [method], { when: () => false })).toBe(1);
    expect(errors).toEqual([]);
  });

  test.each<[string, () => any]>([
    ['throws', () => JSON.parse('{')],
    ['is async', async () => JSON.parse('{')],
  ])('a retry.when that %s is logged, and the message is retried', async (_, when) => {
    expect(await lastAttempt(world, [failing(new Error('down'))], { when })).toBe(3);
    expect(world.logs.items.filter((line) => line.includes('retry.when'))).toHaveLength(1);
  });

  test('a message that fails and then passes its TTL is a dead letter with its last error', async () => {
    const run = (_: unknown, context: any) =>
      Promise.reject(new RangeError(`try ${context.getAttempt()}`));
    const service = await world.serve([onEvent('order', run, { retry: { initialMs: 3000 } })]);
    const [dead, expired] = [
      eventsOf(service.server, 'deadLetter'),
      eventsOf(service.server, 'expired'),
    ];
    await world.emit('order', new RedisMqRecordBuilder(1).setTtl(2000).build());
    expect(await dead.count(1)).toMatchObject([
      { attempt: 1, error: { name: 'RangeError', message: 'try 1' } },
    ]);
    expect(expired.items).toEqual([]);
  });
});

inModes(ALL_MODES, (world) => {
  test("a request's reply is what its filter returns, and its forwards are not sent", async () => {
    const forwarded = new Recorder();
    const run = (fails: boolean, context: any) => {
      context.forward('next', fails);
      return fails ? Promise.reject(new Error('down')) : 'fine';
    };
    await world.serve([
      onRequest(
        'ask',
        run,
        {},
        filter((error) => of({ ok: false, error })),
      ),
      onEvent('next', (fails) => forwarded.push(fails)),
    ]);
    expect(await world.send('ask', true)).toEqual([{ ok: false, error: {} }]);
    expect(await world.send('ask', false)).toEqual(['fine']);
    expect(await forwarded.count(1)).toEqual([false]);
  });
});
