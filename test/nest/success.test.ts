import { expect, test } from '@jest/globals';
import {
  Catch,
  Controller,
  Inject,
  ParseIntPipe,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common';
import type { CallHandler } from '@nestjs/common';
import { CONTEXT, EventPattern, Payload, RpcException } from '@nestjs/microservices';
import type { RequestContext } from '@nestjs/microservices';
import { RejectMessageException } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { concat, EMPTY, from, ignoreElements, of, retry, switchMap, throwError, timer } from 'rxjs';
import {
  ALL_MODES,
  eventsOf,
  inModes,
  NO_BACKOFF,
  onEvent,
  Recorder,
  STORED_MODES,
} from '../support/index.js';
import type { Method } from '../support/index.js';

const boom = (): never => {
  throw new RangeError('boom');
};
const nothing = () => {};
const handler = (run: Method['run'], ...decorators: MethodDecorator[]) =>
  onEvent('order', run, {}, ...decorators);
const intercept = (run: (next: CallHandler) => any) =>
  UseInterceptors({ intercept: (_: unknown, next: CallHandler) => run(next) });
const passThrough = intercept((next) => next.handle());
const later = (run: () => any) => timer(5).pipe(switchMap(run));

function filter(run: (error: unknown) => unknown) {
  @Catch()
  class Filter {
    catch = run;
  }
  return UseFilters(new Filter());
}

/** Each with the error that is to be reported. */
const FAILURES: Record<string, [methods: Method[], error: string]> = {
  'a throw': [[handler(boom)], 'RangeError: boom'],
  'a rejected promise': [[handler(async () => boom())], 'RangeError: boom'],
  'a rejection with no reason': [[handler(() => Promise.reject())], 'Error: undefined'],
  'a thrown string': [[handler(() => Promise.reject('text'))], 'Error: text'],
  'an RpcException': [[handler(() => Promise.reject(new RpcException('no')))], 'RpcException: no'],
  'an Observable that fails after a value': [
    [handler(() => concat(of(1), later(boom)))],
    'RangeError: boom',
  ],
  'a promise of a failing Observable': [[handler(async () => later(boom))], 'RangeError: boom'],
  'a guard that says no': [
    [handler(nothing, UseGuards({ canActivate: async () => false }))],
    'RpcException: Forbidden resource',
  ],
  'a guard that throws': [[handler(nothing, UseGuards({ canActivate: boom }))], 'RangeError: boom'],
  'a pipe that refuses': [
    [handler(nothing, UsePipes(new ParseIntPipe()))],
    'BadRequestException: Validation failed (numeric string is expected)',
  ],
  'a throw behind an interceptor': [[handler(boom, passThrough)], 'RangeError: boom'],
  'an interceptor that fails after the handler': [
    [
      handler(
        nothing,
        intercept((next) => concat(next.handle(), later(boom))),
      ),
    ],
    'RangeError: boom',
  ],
  'a filter that passes the error on': [
    [
      handler(
        boom,
        filter((error) => throwError(() => error)),
      ),
    ],
    'RangeError: boom',
  ],
  'a filter that throws': [[handler(boom, filter(boom))], 'RangeError: boom'],
  'an async filter that throws': [
    [
      handler(
        boom,
        filter(async () => boom()),
      ),
    ],
    'RangeError: boom',
  ],
  'an async filter that passes the error on, behind an interceptor': [
    [
      handler(
        boom,
        passThrough,
        filter(async (error) => throwError(() => error)),
      ),
    ],
    'RangeError: boom',
  ],
  'a throw whose filter returns a value': [
    [
      handler(
        boom,
        filter(() => ({ ok: false })),
      ),
    ],
    'RangeError: boom',
  ],
  'a throw whose filter returns a stream of values': [
    [
      handler(
        boom,
        filter(() => of('handled')),
      ),
    ],
    'RangeError: boom',
  ],
  'a throw whose async filter returns nothing': [
    [
      handler(
        boom,
        filter(async () => {}),
      ),
    ],
    'RangeError: boom',
  ],
  'a throw whose async filter returns nothing, behind an interceptor': [
    [
      handler(
        boom,
        passThrough,
        filter(async () => {}),
      ),
    ],
    'RangeError: boom',
  ],
  'a throw whose filter only reports it': [
    [
      handler(
        boom,
        filter(() => timer(1).pipe(ignoreElements())),
      ),
    ],
    'RangeError: boom',
  ],
  'a failing Observable whose filter returns a value': [
    [
      handler(
        () => later(boom),
        filter(() => of(1)),
      ),
    ],
    'RangeError: boom',
  ],
  'the first of two handlers': [[handler(boom), handler(nothing)], 'RangeError: boom'],
  'a handler that fails after its sibling completed empty': [
    [handler(() => EMPTY), handler(() => later(boom))],
    'RangeError: boom',
  ],
};

const SUCCESSES: Record<string, Method[]> = {
  'returning nothing': [handler(nothing)],
  'returning false': [handler(() => false)],
  'returning an Error': [handler(() => new Error('only a value'))],
  'returning what has no JSON form': [handler(() => 1n)],
  'an empty Observable': [handler(() => EMPTY)],
  'an interceptor that skips the handler': [
    handler(
      boom,
      intercept(() => of('cached')),
    ),
  ],
  'a filter that returns EMPTY': [
    handler(
      boom,
      passThrough,
      filter(() => EMPTY),
    ),
  ],
  'an async filter that returns EMPTY': [
    handler(
      boom,
      filter(async () => EMPTY),
    ),
  ],
  'an async filter that returns EMPTY, behind an interceptor': [
    handler(
      boom,
      passThrough,
      filter(async () => EMPTY),
    ),
  ],
  'a filter that swallows a rejection': [
    handler(
      () => Promise.reject(new RejectMessageException()),
      filter(() => EMPTY),
    ),
  ],
};

inModes(ALL_MODES, (world) => {
  test.each(Object.entries(FAILURES))('%s is a failure', async (_, [methods, error]) => {
    const options = world.isStored
      ? { retry: { attempts: 2, when: () => true, ...NO_BACKOFF } }
      : {};
    const service = await world.serve(methods, options);
    await world.emit('order', 'text');
    await world.finish('order', service);
    const fates = world.isStored ? ['failed on attempt 1 of 2', 'dead letter'] : ['is dropped'];
    expect(world.logs.items).toEqual(fates.map((fate) => expect.stringContaining(fate)));
    for (const line of world.logs.items) expect(line).toContain(`. ${error}`);
  });

  test.each(Object.entries(SUCCESSES))('%s is a success', async (_, methods) => {
    const service = await world.serve(methods);
    const ended = new Recorder();
    service.server.setOnProcessingEndHook(() => ended.push(1));
    await world.emit('order', 'text');
    await world.finish('order', service);
    expect(ended.items).toHaveLength(1);
    expect(world.logs.items).toEqual([]);
  });

  test('an Observable behind an interceptor runs once for each of several handlers', async () => {
    const seen: string[] = [];
    const methods = ['a', 'b', 'c'].map((name) =>
      handler(() => later(() => of(seen.push(name))), passThrough),
    );
    const service = await world.serve(methods);
    await world.emit('order', 1);
    await world.finish('order', service);
    expect(seen.sort()).toEqual(['a', 'b', 'c']);
  });

  test('a request-scoped controller is made for each message, and its failure counts', async () => {
    const seen = new Recorder<{ self: object; data: string; id: string }>();
    @Controller({ scope: Scope.REQUEST })
    class Scoped {
      constructor(@Inject(CONTEXT) private readonly request: RequestContext) {}
      @EventPattern('order')
      place(@Payload() data: string) {
        seen.push({ self: this, data, id: (this.request.getContext() as RedisMqContext).getId() });
        if (data === 'bad') boom();
      }
    }
    const options = world.isStored ? { retry: { attempts: 1 } } : {};
    const service = await world.serve([], options, { controllers: [Scoped] });
    const ids = await world.emit('order', 'good', 'bad');
    await world.finish('order', service);
    expect(seen.items.map(({ id }) => id)).toEqual(ids);
    expect(seen.items[0].self).not.toBe(seen.items[1].self);
    expect(world.logs.items).toEqual([expect.stringContaining('RangeError: boom')]);
  });

  test('each request-scoped handler of a pattern runs once', async () => {
    const seen: string[] = [];
    @Controller({ scope: Scope.REQUEST })
    class Scoped {
      @EventPattern('order') first() {
        seen.push('first');
      }
      @EventPattern('order') second() {
        seen.push('second');
      }
    }
    const methods = [handler(() => seen.push('static'))];
    const service = await world.serve(methods, {}, { controllers: [Scoped] });
    await world.emit('order', 1);
    await world.finish('order', service);
    expect(seen.sort()).toEqual(['first', 'second', 'static']);
  });

  test('a request-scoped provider that cannot be made fails the message', async () => {
    @Controller()
    class Needy {
      constructor(@Inject('TENANT') readonly tenant: unknown) {}
      @EventPattern('order') place() {}
    }
    const providers = [{ provide: 'TENANT', scope: Scope.REQUEST, useFactory: boom }];
    await world.serve([], {}, { controllers: [Needy], providers });
    await world.emit('order', 1);
    expect((await world.logs.count(1))[0]).toContain('RangeError: boom');
  });
});

inModes(STORED_MODES, (world) => {
  test.each<[string, (work: () => Promise<void>) => Method[]]>([
    ['a promise', (work) => [handler(work)]],
    [
      'an Observable that has given a value',
      (work) => [handler(() => concat(of(1), from(work())))],
    ],
    ['a handler behind an interceptor', (work) => [handler(work, passThrough)]],
    ['the slower of two handlers', (work) => [handler(() => EMPTY), handler(work)]],
    [
      'an async filter',
      (work) => [
        handler(
          boom,
          filter(() => work().then(() => EMPTY)),
        ),
      ],
    ],
  ])('a message is held until %s ends', async (_, methodsFor) => {
    const gate = world.gate();
    const started = new Recorder();
    const work = () => (
      started.push(1),
      started.items.length === 1 ? gate.promise : Promise.resolve()
    );
    const service = await world.serve(methodsFor(work));
    await world.emit('order', 'slow');
    await started.count(1);
    // The ACK of a later message shows that any ACK of the first would have been written too.
    await world.emit('order', 'quick');
    await started.count(2);
    await world.owes('order', 1);
    expect(await world.held('order')).toEqual([1]);
    gate.resolve();
    await world.finish('order', service);
    expect(started.items).toHaveLength(2);
  });

  test('an error that an interceptor recovered from is not the one reported', async () => {
    const errors = [new Error('passing'), new TypeError('final')];
    const methods = [
      handler(
        () => Promise.reject(errors.shift()),
        intercept((next) => next.handle().pipe(retry(1))),
      ),
    ];
    const dead = eventsOf(
      (await world.serve(methods, { retry: { attempts: 1 } })).server,
      'deadLetter',
    );
    await world.emit('order', 1);
    expect(await dead.count(1)).toMatchObject([{ error: { name: 'TypeError', message: 'final' } }]);
  });

  test('a filter can turn an error into a rejection', async () => {
    const reject = filter(() => throwError(() => new RejectMessageException('malformed')));
    const dead = eventsOf((await world.serve([handler(boom, reject)])).server, 'deadLetter');
    await world.emit('order', 1);
    expect(await dead.count(1)).toMatchObject([{ attempt: 1 }]);
  });
});
