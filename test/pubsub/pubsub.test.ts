import { describe, expect, test } from '@jest/globals';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, RpcException, Transport } from '@nestjs/microservices';
import { RetryLaterException } from 'nestjs-redis-mq';
import { from, lastValueFrom, of } from 'rxjs';
import {
  ascending,
  eventsOf,
  failureOf,
  inModes,
  moduleWith,
  onEvent,
  onRequest,
  range,
  Recorder,
  sum,
  until,
} from '../support/index.js';
import type { Method } from '../support/index.js';

inModes(['pubsub'], (world) => {
  test('each matching glob runs once, and the context gives the real channel', async () => {
    const seen: string[] = [];
    const service = await world.serve(
      ['h?llo', 'h*llo', 'h[ae]llo', 'hello'].map((pattern) =>
        onEvent(pattern, (_, context) =>
          seen.push(`${context.getChannel()} ${context.getPattern()}`),
        ),
      ),
      { group: undefined },
    );
    for (const channel of ['hello', 'hxllo', 'heeello', 'world']) await world.emit(channel, 1);
    await world.finish('', service);
    expect(seen.sort()).toEqual([
      'heeello h*llo',
      ...['hello h*llo', 'hello h?llo', 'hello h[ae]llo', 'hello hello'],
      ...['hxllo h*llo', 'hxllo h?llo'],
    ]);
  });

  test('object patterns and prefixes are never globs', async () => {
    const seen: string[] = [];
    const note = (name: string) => seen.push(name);
    const service = await world.serve([onEvent({ cmd: '*' }, note), onEvent('a.*', note)], {
      prefix: '[ab]*:',
    });
    const emit = (prefix: string, pattern: unknown, name: string) =>
      lastValueFrom(world.client({ prefix }).emit(pattern, name));
    await emit('[ab]*:', { cmd: 'sum' }, 'other object');
    await emit('a:', 'a.b', 'other prefix');
    await emit('[ab]*:', { cmd: '*' }, 'object');
    await emit('[ab]*:', 'a.b', 'glob');
    await world.finish('', service);
    expect(seen.sort()).toEqual(['glob', 'object']);
  });

  test('a glob answers a request on the real channel, and does not hear the reply', async () => {
    const seen: unknown[] = [];
    const service = await world.serve([onRequest('stock.*', (_, c) => seen.push(c.getChannel()))]);
    expect(await world.send('stock.left')).toEqual([1]);
    await world.finish('', service);
    expect(seen).toEqual(['stock.left']);
  });

  test('values of two overlapping globs are never mixed', async () => {
    const gate = world.gate();
    async function* slow() {
      yield 'slow 1';
      await gate.promise;
      yield 'slow 2';
    }
    const ended = new Recorder();
    const late = () => until(() => seen.items.length > 0).then(() => of('late 1', 'late 2'));
    const { server } = await world.serve([
      onRequest('a*', () => from(slow())),
      onRequest('*b', late),
    ]);
    server.setOnProcessingEndHook(() => ended.push(1));
    const seen = new Recorder<string>();
    const done = world.bus.send('ab', {}).forEach((value) => seen.push(value));
    await ended.count(1);
    await world.emit('other', 1);
    gate.resolve();
    await done;
    expect(seen.items).toEqual(['slow 1', 'slow 2']);
  });

  test('a request that nobody hears fails at once', async () => {
    expect(await failureOf(world.send('ask'))).toMatchObject({ code: 'NO_SUBSCRIBER' });
  });

  test('nothing is kept for later, and a failed message does not come again', async () => {
    const seen: string[] = [];
    const run = (name: string) => {
      seen.push(name);
      throw name === 'later' ? new RetryLaterException(0) : new Error('down');
    };
    await world.emit('order', 'early');
    const service = await world.serve([onEvent('order', run)]);
    await world.emit('order', 'failing', 'later');
    const dropped = expect.stringContaining('dropped');
    expect(await world.logs.count(2)).toEqual([dropped, dropped]);
    await world.finish('order', service);
    expect(seen).toEqual(['failing', 'later']);
  });

  test('channels, globs and replies are subscribed again after a reconnect', async () => {
    const { client } = world.redis;
    await world.serve([onRequest('exact', () => 1), onRequest('glob.*', () => 2)]);
    const ask = () => Promise.all([world.send('exact'), world.send('glob.a')]);
    await ask();
    await client.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
    const subscribed = async () =>
      (await client.pubsub('CHANNELS')).length + Number(await client.pubsub('NUMPAT'));
    await until(async () => (await subscribed()) === 4);
    expect(await ask()).toEqual([[1], [2]]);
  });

  test('a subscription that Redis cut is logged, since messages may have been missed', async () => {
    await world.serve([onEvent('order', () => {})]);
    await world.redis.client.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
    expect((await world.logs.count(1))[0]).toMatch(/subscri|missed/i);
  });

  test("a slow subscriber's buffer is bounded, and what it drops is counted and logged", async () => {
    const gate = world.gate();
    let handled = 0;
    const service = await world.serve([
      onEvent('order', () => (handled++, gate.promise), { concurrency: 1 }),
      onRequest('ping', () => 1),
    ]);
    const drops = eventsOf(service.server, 'dropped');
    for (let sent = 0; sent < 50; sent++) {
      await world.writeForeign('order', Buffer.alloc(1024 * 1024, 'x'));
      await world.send('ping');
    }
    gate.resolve();
    await world.finish('order', service);
    expect(handled).toBeLessThan(45);
    expect(sum(drops.items.map(({ count }) => count))).toBe(50 - handled);
    expect(world.logs.items[0]).toMatch(/Dropped \d+ messages of "order"/);
  });

  const stockOptions = (options = {}) => ({
    transport: Transport.REDIS as const,
    options: { ...world.redis.connection, ...options } as object,
  });
  async function stockServer(methods: Method[], options = {}) {
    const app = await NestFactory.createMicroservice(moduleWith(methods), {
      ...stockOptions(options),
      logger: false,
    });
    world.defer(() => app.close());
    await app.listen();
    // Nest's server does not wait for its subscriptions.
    await until(async () => (await world.redis.client.pubsub('CHANNELS')).length >= methods.length);
  }
  function stockClient(options = {}) {
    const client = ClientProxyFactory.create(stockOptions(options));
    world.defer(() => client.close());
    return client;
  }

  describe.each([
    ["Nest's client and our server", world.serve.bind(world), stockClient],
    ["our client and Nest's server", stockServer, world.client.bind(world)],
  ])('%s', (_, serve, connect) => {
    test('exchange events', async () => {
      const seen = new Recorder();
      const patterns = ['order', 7, { role: 'user', cmd: 'add' }];
      const payloads = [{ name: '订单🙂', lines: [] }, 'text', 0, false];
      await serve(patterns.map((pattern) => onEvent(pattern, (data) => seen.push(data))));
      const client = connect();
      for (const [index, pattern] of patterns.entries()) {
        for (const data of payloads) await lastValueFrom(client.emit(pattern, data));
        expect((await seen.count((index + 1) * 4)).slice(-4)).toEqual(payloads);
      }
    });

    test('exchange requests, streams of replies and errors', async () => {
      const answers = [undefined, null, 0, '', { a: [] }, of(1, 2, 3)];
      await serve([
        onRequest({ cmd: 'ask' }, (index) => answers[index]),
        onRequest('fail', () => Promise.reject(new RpcException({ code: 409 }))),
      ]);
      const client = connect();
      const replies = await Promise.all(range(6).map((n) => world.send({ cmd: 'ask' }, n, client)));
      expect(replies).toEqual([[], [null], [0], [''], [{ a: [] }], [1, 2, 3]]);
      expect(await failureOf(world.send('fail', {}, client))).toEqual({ code: 409 });
    });

    test("exchange the dispatch hook's metadata", async () => {
      await serve([onRequest('ask', (_, context) => context.getMetadata())]);
      const client = connect();
      client.setOnDispatchHook((packet) => void (packet.metadata = { trace: 'a' }));
      expect(await world.send('ask', {}, client)).toEqual([{ trace: 'a' }]);
    });

    test('share a custom serializer and deserializer', async () => {
      const options = {
        serializer: { serialize: (packet: unknown) => ({ wrapped: packet }) },
        deserializer: { deserialize: (value: any) => value.wrapped },
      };
      await serve([onRequest('ask', (n) => of(n, n + 1))], options);
      expect(await world.send('ask', 1, connect(options))).toEqual([1, 2]);
    });
  });

  test("a replica on Nest's transport and one on ours both get each event", async () => {
    const seen = new Recorder<number>();
    const methods = [onEvent('order', (n) => seen.push(n))];
    await stockServer(methods);
    await world.serve(methods);
    await world.emit('order', 1);
    await lastValueFrom(stockClient().emit('order', 2));
    expect(ascending(await seen.count(4))).toEqual([1, 1, 2, 2]);
  });
});
