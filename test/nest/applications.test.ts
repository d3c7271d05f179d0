import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, test } from '@jest/globals';
import { Inject, Injectable, Module } from '@nestjs/common';
import type { CallHandler } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  ClientProxyFactory,
  ClientsModule,
  MessagePattern,
  Transport,
} from '@nestjs/microservices';
import { Redis } from 'ioredis';
import { REDIS_MQ, RedisMqClient, RedisMqServer } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { map } from 'rxjs';
import {
  ALL_MODES,
  eventsOf,
  failureOf,
  HOST,
  inModes,
  moduleWith,
  onEvent,
  onRequest,
  range,
  Recorder,
  reservePort,
} from '../support/index.js';
import type { Method, World } from '../support/index.js';

async function hybrid(world: World, ...args: Parameters<typeof moduleWith>) {
  const app = await NestFactory.create(moduleWith(...args), { logger: world.logger });
  world.defer(() => app.close());
  const connect = (options = {}, inheritAppConfig = false) => {
    const { mode, redis } = world;
    const strategy = new RedisMqServer({ connection: redis.url, mode, group: 'test', ...options });
    app.connectMicroservice({ strategy }, { inheritAppConfig });
    return strategy;
  };
  return { app, connect };
}

inModes(ALL_MODES, (world) => {
  test('two servers and TCP share a hybrid app, each with its own handlers', async () => {
    const only = (transport: symbol | Transport, pattern: string): Method => ({
      run: () => pattern,
      decorators: [MessagePattern(pattern, transport)],
    });
    const { app, connect } = await hybrid(world, [
      onRequest('any', (_, context) => context.getGroup?.() ?? 'tcp'),
      only(REDIS_MQ, 'redis'),
      only(Transport.TCP, 'tcp?'),
    ]);
    const reserved = await reservePort();
    const tcpOptions = {
      transport: Transport.TCP as const,
      options: { host: HOST, port: reserved.port },
    };
    const tcp = ClientProxyFactory.create(tcpOptions);
    world.defer(() => (reserved.release(), tcp.close()));
    const servers = ['a', 'b'].map((group) => connect({ group, prefix: `${group}:` }));
    app.connectMicroservice(tcpOptions);
    await (await app.init()).startAllMicroservices();

    const [a, b] = ['a:', 'b:'].map((prefix) => world.client({ prefix }));
    const replies = await Promise.all([a, b, tcp].map((client) => world.send('any', {}, client)));
    expect(replies.flat()).toEqual(['a', 'b', 'tcp']);
    expect([await world.send('redis', {}, a), await world.send('tcp?', {}, tcp)]).toEqual([
      ['redis'],
      ['tcp?'],
    ]);
    expect(await failureOf(world.send('redis', {}, tcp))).toMatch(/no matching message handler/);
    for (const server of servers) {
      expect(server.getState().queues.map(({ pattern }) => pattern)).toEqual(['any', 'redis']);
    }
  });

  test('two servers of one app each run every handler of a pattern once', async () => {
    const seen = new Recorder<string>();
    const methods = ['x', 'y'].map((name) =>
      onEvent('order', (_, c) => seen.push(c.getGroup() + name)),
    );
    const { app, connect } = await hybrid(world, methods);
    for (const group of ['a', 'b']) connect({ group, prefix: `${group}:` });
    await (await app.init()).startAllMicroservices();
    await Promise.all([world.emit('a:order', 1), world.emit('b:order', 1)]);
    await seen.count(4);
    await app.close();
    expect(seen.items.sort()).toEqual(['ax', 'ay', 'bx', 'by']);
  });

  test.each(['register', 'registerAsync'])(
    '%s gives a client that the app flushes',
    async (way) => {
      const seen: string[] = [];
      const service = await world.serve([onEvent('order', (name) => seen.push(name))]);
      const options = { connection: world.redis.url, mode: world.mode };
      const client = { customClass: RedisMqClient, options };
      const clients =
        way === 'register'
          ? ClientsModule.register([{ name: 'BUS', ...client }])
          : ClientsModule.registerAsync([{ name: 'BUS', useFactory: async () => client }]);
      @Injectable()
      class Shop {
        constructor(@Inject('BUS') readonly bus: RedisMqClient) {}
        onModuleDestroy() {
          this.bus.emit('order', 'last');
        }
      }
      @Module({ imports: [clients], providers: [Shop] })
      class ShopModule {}
      const app = await NestFactory.createApplicationContext(ShopModule, { logger: world.logger });
      const { bus } = app.get(Shop);
      world.defer(() => bus.close());
      bus.emit('order', 'first');
      await app.close();
      expect(() => bus.unwrap()).toThrow('no connection');
      await world.finish('order', service);
      expect(seen).toEqual(['first', 'last']);
    },
  );

  test('status and on() follow the connection, for a server and a client', async () => {
    const proxy = await world.proxy();
    const { app, server } = await world.create([onRequest('ask', () => 1)], {
      connection: proxy.url,
    });
    const client = world.client({ connection: proxy.url });
    const watched = [server, client as unknown as RedisMqServer].map((side) => {
      const [statuses, events] = [new Recorder<string>(), new Recorder<string>()];
      side.status.subscribe((status) => statuses.push(status));
      for (const name of ['connect', 'disconnect', 'error', 'reconnect'] as const) {
        side.on(name, () => events.push(name));
      }
      return { statuses, events };
    });
    await Promise.all([app.listen(), client.connect()]);
    expect(await app.unwrap<Redis>().ping()).toBe('PONG');
    expect(client.unwrap()).toBeInstanceOf(Redis);
    proxy.cut();
    await Promise.all(watched.map(({ events }) => events.count(4)));
    await Promise.all([app.close(), client.close()]);
    for (const { statuses, events } of watched) {
      expect(statuses.items).toEqual(['connected', 'reconnecting', 'connected', 'disconnected']);
      expect(events.items).toEqual(['connect', 'disconnect', 'error', 'reconnect']);
    }
    expect(() => server.unwrap()).toThrow('listen()');
  });

  test('processing hooks wrap each handler call, however it ends', async () => {
    const storage = new AsyncLocalStorage<string>();
    const steps = new Recorder<string>();
    const run = async (name: string) => {
      await new Promise(setImmediate);
      steps.push(`${name} sees ${storage.getStore()}`);
      if (name === 'bad') throw new Error('down');
    };
    const { app, server } = await world.create([onRequest('ask', run)]);
    server.setOnProcessingStartHook((id, context, done) => {
      steps.push(`start ${String(id === REDIS_MQ)}`);
      return storage.run(context.getPattern(), done);
    });
    server.setOnProcessingEndHook((_, context) => steps.push(`end ${context.getPattern()}`));
    await app.listen();
    await world.send('ask', 'good');
    await failureOf(world.send('ask', 'bad'));
    expect(steps.items).toEqual(
      ['good', 'bad'].flatMap((name) => ['start true', `${name} sees ask`, 'end ask']),
    );
  });

  test("one message's async context does not leak into the next", async () => {
    const storage = new AsyncLocalStorage<number>();
    const run = () => new Promise(setImmediate);
    const { server } = await world.serve([onEvent('order', run, { concurrency: 1 })]);
    const outer = new Recorder();
    server.setOnProcessingStartHook((_id, _context, done) => {
      outer.push(storage.getStore());
      return storage.run(outer.items.length, done);
    });
    await world.emit('order', ...range(50));
    expect((await outer.count(50)).filter((store) => store !== undefined)).toEqual([]);
  });

  test("the dispatch hook's metadata reaches the context, beside the record's headers", async () => {
    const contexts = new Recorder<RedisMqContext>();
    await world.serve([onRequest('order', (_, context) => contexts.push(context))]);
    world.bus.setOnDispatchHook(
      (packet) => void (packet.metadata = { trace: String(packet.data) }),
    );
    await world.emit('order', 'event');
    await world.send('order', 'request');
    const metadata = (await contexts.count(2)).map((context) => context.getMetadata());
    expect(metadata).toEqual([{ trace: 'event' }, { trace: 'request' }]);
  });
});

inModes(['streams'], (world) => {
  test('global enhancers apply in a hybrid app with inheritAppConfig', async () => {
    const { app, connect } = await hybrid(world, [onRequest('ask', (n) => n + 1)]);
    app.useGlobalPipes({ transform: (value) => (typeof value === 'number' ? value * 10 : value) });
    app.useGlobalInterceptors({
      intercept: (_, next: CallHandler) => next.handle().pipe(map((result) => ({ result }))),
    });
    connect({}, true);
    await (await app.init()).startAllMicroservices();
    expect(await world.send('ask', 2)).toEqual([{ result: 21 }]);
  });

  test("a hybrid app reports a handler's real error without inheritAppConfig", async () => {
    const run = () => Promise.reject(new TypeError('real'));
    const { app, connect } = await hybrid(world, [onEvent('order', run)]);
    const errors = new Recorder();
    connect({ retry: { attempts: 1 } }).on('deadLetter', ({ error }) => errors.push(error));
    await (await app.init()).startAllMicroservices();
    await world.emit('order', 1);
    expect(await errors.count(1)).toMatchObject([{ name: 'TypeError', message: 'real' }]);
  });

  test('a hybrid app that starts its microservices first handles nothing before onModuleInit', async () => {
    const steps = new Recorder<string>();
    const onModuleInit = () =>
      world
        .emit('order', 2)
        .then(() => world.emit('order', 3))
        .then(() => steps.push('initialised'));
    const providers = [{ provide: 'DB', useValue: { onModuleInit } }];
    const { app, connect } = await hybrid(world, [onEvent('order', () => steps.push('handled'))], {
      providers,
    });
    await world.emit('order', 1);
    connect();
    await app.startAllMicroservices();
    await app.init();
    expect(await steps.count(4)).toEqual(['initialised', 'handled', 'handled', 'handled']);
  });

  test('a hybrid app that is never initialised still consumes', async () => {
    const { app, connect } = await hybrid(world, [onRequest('ask', () => 'answer')]);
    connect();
    await app.startAllMicroservices();
    expect(await world.send('ask')).toEqual(['answer']);
  });

  test.each([false, true])(
    'handlers finish before providers are destroyed; drainBeforeShutdown called: %p',
    async (isCalled) => {
      const [gate, steps] = [world.gate(), new Recorder<string>()];
      const run = () => (steps.push('started'), gate.promise.then(() => steps.push('finished')));
      const providers = [
        { provide: 'DB', useValue: { onModuleDestroy: () => steps.push('destroyed') } },
      ];
      const { app, connect } = await hybrid(world, [onEvent('order', run)], { providers });
      const server = connect();
      if (isCalled) server.drainBeforeShutdown(app);
      await (await app.init()).startAllMicroservices();
      await world.emit('order', 1);
      await steps.count(1);
      const closed = app.close();
      await world.emit('other', 1);
      gate.resolve();
      await closed;
      expect(steps.items.slice(0, 3)).toEqual(['started', 'finished', 'destroyed']);
    },
  );

  test('a start hook that throws fails the message, and an end hook that throws does not', async () => {
    const seen: number[] = [];
    const service = await world.serve([onEvent('order', (n) => seen.push(n))], {
      retry: { initialMs: 0 },
    });
    const retries = eventsOf(service.server, 'retry');
    service.server.setOnProcessingStartHook((_, context, done) => {
      if (context.getAttempt() === 1) throw new Error('start hook');
      return done();
    });
    service.server.setOnProcessingEndHook(() => {
      throw new Error('end hook');
    });
    await world.emit('order', 1);
    await world.finish('order', service);
    expect([seen, retries.items]).toMatchObject([[1], [{ error: { message: 'start hook' } }]]);
    expect(world.logs.items).toContainEqual(expect.stringContaining('end hook failed'));
  });

  test('a listener that throws is logged, and the others still hear the event', async () => {
    const service = await world.serve([onEvent('order', () => Promise.reject(new Error('down')))]);
    service.server.on('retry', () => Promise.reject(new Error('listener')));
    const retries = eventsOf(service.server, 'retry');
    await world.emit('order', 1);
    await retries.count(1);
    expect(await world.logs.count(2)).toContainEqual(expect.stringContaining('"retry" event'));
  });

  test('a decorator with several patterns consumes each', async () => {
    const seen = new Recorder<string>();
    await world.serve([onEvent(['a', 'b'], (_, context) => seen.push(context.getPattern()))]);
    await Promise.all([world.emit('a', 1), world.emit('b', 1)]);
    expect((await seen.count(2)).sort()).toEqual(['a', 'b']);
  });
});
