import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { RpcException } from '@nestjs/microservices';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import {
  concat,
  EMPTY,
  finalize,
  firstValueFrom,
  from,
  interval,
  map,
  NEVER,
  of,
  Subject,
  take,
  throwError,
} from 'rxjs';
import {
  ALL_MODES,
  ascending,
  CLOCK_SLACK_MS,
  eventsOf,
  failureOf,
  HOST,
  inModes,
  onEvent,
  onRequest,
  range,
  Recorder,
  STORED_MODES,
  until,
} from '../support/index.js';

const BYTES = Buffer.from(range(256));
const ANSWERS: [returned: unknown, received: unknown[]][] = [
  [undefined, []],
  [EMPTY, []],
  ...[null, 0, false, '', [], {}, { err: 'data' }, BYTES].map((value): any => [value, [value]]),
  [Promise.resolve('later'), ['later']],
  [of(1, 2, 3), [1, 2, 3]],
  [of(0, null, undefined, '', false), [0, null, undefined, '', false]],
  [of(BYTES, 'text', Buffer.alloc(0)), [BYTES, 'text', Buffer.alloc(0)]],
  [from(range(3000)), range(3000)],
];

inModes(ALL_MODES, (world) => {
  test('the caller gets just what the handler gives', async () => {
    await world.serve([onRequest('ask', (index) => ANSWERS[index][0])]);
    const replies = await Promise.all(ANSWERS.map((_, index) => world.send('ask', index)));
    expect(replies).toEqual(ANSWERS.map(([, received]) => received));
  });

  test('concurrent callers each get their own replies', async () => {
    await world.serve([onRequest('echo', (data) => sleep(data % 3, data))]);
    const clients = [world.client(), world.client()];
    const replies = range(600).map((n) => world.send('echo', n, clients[n % 2]));
    expect((await Promise.all(replies)).flat()).toEqual(range(600));
  });

  test('a request carries a Buffer, a key and headers', async () => {
    await world.serve([onRequest('ask', (data, c) => of(data, c.getKey(), c.getHeaders()))]);
    const record = new RedisMqRecordBuilder(BYTES).setKey('k').setHeaders({ a: 'b' }).build();
    expect(await world.send('ask', record)).toEqual([BYTES, 'k', { a: 'b' }]);
  });

  test('send() does nothing until it is subscribed, and asks again each time', async () => {
    let runs = 0;
    await world.serve([onRequest('ask', () => ++runs)]);
    world.bus.send('ask', {});
    const request = world.bus.send('ask', {});
    expect([await firstValueFrom(request), await firstValueFrom(request)]).toEqual([1, 2]);
  });

  test('an error is the reply, as Nest would show it, and is not retried', async () => {
    const structured = { code: 409, fields: [{ name: 'sku' }] };
    const errors = [new RpcException(structured), new RpcException('no'), new Error('private')];
    const runs: number[] = [];
    const service = await world.serve([
      onRequest('ask', (index) => (runs.push(index), Promise.reject(errors[index]))),
    ]);
    expect(await Promise.all(range(3).map((n) => failureOf(world.send('ask', n))))).toEqual([
      structured,
      { status: 'error', message: 'no' },
      { status: 'error', message: 'Internal server error' },
    ]);
    await world.finish('ask', service);
    expect(runs).toEqual([0, 1, 2]);
  });

  test('values before an error still arrive', async () => {
    const failure = throwError(() => new RpcException('no'));
    await world.serve([onRequest('ask', () => concat(of(1, 2), failure))]);
    const seen: number[] = [];
    const error = await failureOf(world.bus.send('ask', {}).forEach((n) => seen.push(n)));
    expect([seen, error.message]).toEqual([[1, 2], 'no']);
  });

  test('a reply that cannot be sent is an error for the caller', async () => {
    const answers = [{ id: 1n }, 'x'.repeat(2000)];
    await world.serve([onRequest('ask', (index) => answers[index])], { maxMessageBytes: 1000 });
    expect((await failureOf(world.send('ask', 0))).message).toContain('BigInt');
    expect((await failureOf(world.send('ask', 1))).message).toContain('maxMessageBytes');
  });

  test('an endless reply that cannot be sent is stopped', async () => {
    const stopped = new Recorder();
    const endless = concat(of(1n), NEVER).pipe(finalize(() => stopped.push(1)));
    await world.serve([onRequest('ask', () => endless)], { gracePeriod: 0 });
    expect((await failureOf(world.send('ask'))).message).toContain('BigInt');
    await stopped.count(1, { timeoutMs: 15_000 });
  });

  test('a request that is too large for the server fails without waiting for its deadline', async () => {
    await world.serve([onRequest('ask', () => 'ran')], { maxMessageBytes: 100 });
    const error = await failureOf(world.send('ask', 'x'.repeat(5000)));
    expect(error.message).toContain('maxMessageBytes');
  });

  test('a request goes to @MessagePattern and an event to @EventPattern of one pattern', async () => {
    const seen: string[] = [];
    const service = await world.serve([
      onEvent('order', (data) => seen.push(`event ${data}`)),
      onRequest('order', (data) => seen.push(`request ${data}`)),
    ]);
    await world.send('order', 'a');
    await world.emit('order', 'b');
    await world.finish('order', service);
    expect(seen).toEqual(['request a', 'event b']);
  });

  test('with three replicas the caller sees each value of one of them, once', async () => {
    const runs: number[] = [];
    const replicas = await Promise.all(
      range(3).map((replica) => {
        const values = interval(1).pipe(
          take(3),
          map((step) => ({ replica, step })),
        );
        return world.serve([onRequest('ask', (n) => (runs.push(n), values))]);
      }),
    );
    for (const values of await Promise.all(range(30).map((n) => world.send('ask', n)))) {
      expect(values).toEqual(range(3).map((step) => ({ replica: values[0].replica, step })));
    }
    await world.finish('ask', ...replicas);
    expect(ascending(runs)).toEqual(range(30).flatMap((n) => (world.isStored ? [n] : [n, n, n])));
  });

  test('an unanswered request fails at its deadline', async () => {
    await world.serve([onRequest('ask', () => NEVER)], { gracePeriod: 0 });
    const client = world.client({ timeoutMs: 100 });
    // On a busy machine the first may not even be sent in time, which is another error.
    const error = await until(async () => {
      const failure = await failureOf(world.send('ask', {}, client));
      return failure.message.includes('got no reply') && failure;
    });
    expect(error).toMatchObject({
      code: 'TIMEOUT',
      message: expect.stringMatching(/100 ms.*"ask"/),
    });
  });

  test("a handler's timeoutMs is an error for the caller", async () => {
    await world.serve([onRequest('ask', () => NEVER, { timeoutMs: 20 })]);
    expect((await failureOf(world.send('ask'))).message).toContain('"timeoutMs" of 20');
  });

  test('a request that is unsubscribed at once is never sent', async () => {
    const seen: string[] = [];
    await world.serve([onRequest('ask', (name) => seen.push(name))]);
    world.bus.send('ask', 'dropped').subscribe().unsubscribe();
    await world.send('ask', 'kept');
    expect(seen).toEqual(['kept']);
  });

  test('a handler can ask another pattern of its own server', async () => {
    await world.serve([
      onRequest('outer', (n) => world.bus.send('inner', n + 1), { concurrency: 1 }),
      onRequest('inner', (n) => of(n, n * 2)),
    ]);
    expect(await world.send('outer', 1)).toEqual([2, 4]);
  });
});

inModes(STORED_MODES, (world) => {
  test('a request waits for a service that starts within its deadline', async () => {
    const reply = world.send('ask', 2);
    await world.owes('ask', 1);
    await world.serve([onRequest('ask', (n) => n * 2)]);
    expect(await reply).toEqual([4]);
  });

  test('a request whose deadline passed before a service started is not run', async () => {
    const client = world.client({ timeoutMs: 100 });
    await until(() => failureOf(world.send('ask', 'late', client)).then(() => world.owed('ask')));
    await client.close();
    const stored = await world.owed('ask');
    await sleep(CLOCK_SLACK_MS);
    const seen: string[] = [];
    const service = await world.create([onRequest('ask', (name) => seen.push(name))]);
    const expired = eventsOf(service.server, 'expired');
    await service.app.listen();
    await world.finish('ask', service);
    expect([seen, expired.items.length]).toEqual([[], stored]);
  });

  test('a request that was unsubscribed before a service started is not run', async () => {
    const subscription = world.bus.send('ask', 'gone').subscribe();
    await world.owes('ask', 1);
    subscription.unsubscribe();
    await world.bus.close();
    const seen: string[] = [];
    await world.finish('ask', await world.serve([onRequest('ask', (name) => seen.push(name))]));
    expect(seen).toEqual([]);
  });

  test("unsubscribing stops the handler's Observable and frees its slot", async () => {
    const stopped = new Recorder();
    const endless = interval(5).pipe(finalize(() => stopped.push(1)));
    await world.serve([onRequest('ask', () => endless, { concurrency: 1 })], { gracePeriod: 0 });
    expect(await firstValueFrom(world.bus.send('ask', {}))).toBe(0);
    await stopped.count(1, { timeoutMs: 15_000 });
    expect(await firstValueFrom(world.bus.send('ask', {}))).toBe(0);
  });

  test("unsubscribing aborts a running handler's signal", async () => {
    const signals = new Recorder<AbortSignal>();
    const gate = world.gate();
    await world.serve([onRequest('ask', (_, c) => (signals.push(c.getSignal()), gate.promise))]);
    const subscription = world.bus.send('ask', {}).subscribe();
    const [signal] = await signals.count(1);
    subscription.unsubscribe();
    await until(() => signal.aborted);
    expect(signal.reason.code).toBe('CANCELLED');
  });

  test('replies survive a dropped connection, each once and in order', async () => {
    const values = new Subject<number>();
    await world.serve([onRequest('ask', () => concat(of(0), values))]);
    const proxy = await world.proxy();
    const seen = new Recorder<number>();
    const client = world.client({ connection: proxy.url });
    const done = client.send('ask', {}).forEach((n) => seen.push(n));
    await seen.count(1);
    proxy.dropReplies();
    for (const n of [1, 2, 3]) await sleep(2, values.next(n));
    values.complete();
    await world.owes('ask', 0);
    proxy.cut();
    await proxy.heal();
    await done;
    expect(seen.items).toEqual([0, 1, 2, 3]);
  });

  test('a connection that died silently takes no replies from its successor', async () => {
    const values = new Subject<number>();
    await world.serve([onRequest('ask', () => concat(of(0), values))]);
    const proxy = await world.proxy();
    const seen = new Recorder<number>();
    const client = world.client({
      connection: { port: proxy.port, host: HOST, socketTimeout: 300 },
    });
    const done = client.send('ask', {}).forEach((n) => seen.push(n));
    const next = async () => {
      const count = seen.items.length;
      values.next(count);
      await seen.count(count + 1);
    };
    await seen.count(1);
    // By now the client keeps many reads waiting in Redis.
    while (seen.items.length < 35) await next();

    proxy.hidesCloses = true;
    proxy.dropReplies();
    const recovered = next();
    await until(() => proxy.droppedText.includes('"index":35'));
    await proxy.heal();
    await recovered;
    while (seen.items.length < 45) await next();
    values.complete();
    await done;
    expect(seen.items).toEqual(range(45));
  });

  test('a client leaves nothing in Redis that does not expire', async () => {
    await world.serve([onRequest('ask', () => 1)]);
    for (let count = 0; count < 40; count++) await world.send('ask');
    const keys = await world.redis.client.keys('*inbox*');
    expect(keys).toHaveLength(1);
    expect(await world.redis.client.pttl(keys[0]!)).toBeGreaterThan(0);
    expect(await world.redis.client.llen(keys[0]!)).toBeLessThan(34);
  });

  test('a reply waits for a server whose connection dropped, and the handler runs once', async () => {
    const [proxy, gate, runs] = [await world.proxy(), world.gate(), new Recorder()];
    const methods = [onRequest('ask', () => (runs.push(1), gate.promise.then(() => 'answer')))];
    const service = await world.serve(methods, { connection: proxy.url });
    const reply = world.send('ask');
    await runs.count(1);
    proxy.cut();
    gate.resolve();
    expect(await reply).toEqual(['answer']);
    await world.finish('ask', service);
    expect(runs.items).toHaveLength(1);
  });

  test('replies that nobody collects expire', async () => {
    const [gate, runs] = [world.gate(), new Recorder()];
    await world.serve([onRequest('ask', () => (runs.push(1), gate.promise))]);
    const proxy = await world.proxy();
    world
      .client({ connection: proxy.url })
      .send('ask', {})
      .subscribe({ error: () => {} });
    await runs.count(1);
    proxy.refuse();
    proxy.cut();
    gate.resolve();
    await world.owes('ask', 0);
    const [inbox] = await world.redis.client.keys('mq:inbox:*');
    const lifeMs = await world.redis.client.pttl(inbox);
    await proxy.heal();
    expect(lifeMs).toBeGreaterThan(0);
    expect(lifeMs).toBeLessThan(120_000);
  });
});

inModes(['streams'], (world) => {
  test('each group runs a request, and the caller follows the first to answer', async () => {
    const [quick, slow] = [new Subject<string>(), world.gate()];
    await world.serve([onRequest('ask', () => concat(of('quick 1'), quick))], { group: 'quick' });
    await world.serve([onRequest('ask', () => slow.promise.then(() => 'slow'))], { group: 'slow' });
    const seen = new Recorder<string>();
    const done = world.bus.send('ask', {}).forEach((value) => seen.push(value));
    await seen.count(1);
    slow.resolve();
    await world.owes('ask', 0, 'slow');
    quick.next('quick 2');
    quick.complete();
    await done;
    expect(seen.items).toEqual(['quick 1', 'quick 2']);
  });

  test('a group that only listens to a pattern does not answer its requests', async () => {
    const gate = world.gate();
    await world.serve([onEvent('ask', () => {})], { group: 'audit' });
    await world.serve([onRequest('ask', () => gate.promise.then(() => 'answer'))]);
    const reply = world.send('ask');
    await world.owes('ask', 1);
    await world.owes('ask', 0, 'audit');
    gate.resolve();
    expect(await reply).toEqual(['answer']);
  });
});
