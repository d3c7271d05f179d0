import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { UseInterceptors } from '@nestjs/common';
import type { CallHandler } from '@nestjs/common';
import {
  ALL_MODES,
  ascending,
  failureOf,
  inModes,
  onEvent,
  onRequest,
  range,
  Recorder,
  STORED_MODES,
  until,
} from '../support/index.js';

const passThrough = UseInterceptors({
  intercept: (_: unknown, next: CallHandler) => next.handle(),
});

inModes(ALL_MODES, (world) => {
  test('close() lets a running handler finish and answer', async () => {
    const [gate, steps] = [world.gate(), new Recorder<string>()];
    const run = async () => {
      steps.push('started');
      await gate.promise;
      steps.push('finished');
      return 'answer';
    };
    const { app } = await world.serve([onRequest('ask', run, {}, passThrough)]);
    const reply = world.send('ask');
    await steps.count(1);
    const closed = app.close().then(() => steps.push('closed'));
    await world.emit('other', 1);
    expect(await world.owed('ask')).toBe(world.isStored ? 1 : 0);
    gate.resolve();
    await closed;
    expect([steps.items, await reply]).toEqual([['started', 'finished', 'closed'], ['answer']]);
    expect(await world.owed('ask')).toBe(0);
  });

  test('close() can be called at any time, and again, and ends every connection', async () => {
    const proxy = await world.proxy();
    const options = { connection: proxy.url };
    const { app, server } = await world.create([onRequest('ask', () => 1)], options);
    const client = world.client(options);
    await Promise.all([server.close(), client.close()]);
    await app.listen();
    await world.send('ask', {}, client);
    await Promise.all([server.close(), server.close(), client.close(), client.close()]);
    await app.close();
    await until(() => proxy.connectionCount === 0);
    expect(world.logs.items).toEqual([]);
  });

  test('a server that is closed while it starts runs nothing and keeps no connection', async () => {
    const proxy = await world.proxy();
    const seen: unknown[] = [];
    await world.emit('order', 1);
    const methods = [onEvent('order', (n) => seen.push(n))];
    const { app, server } = await world.create(methods, { connection: proxy.url });
    server.on('connect', () => void server.close());
    await failureOf(app.listen());
    await until(() => proxy.connectionCount === 0);
    expect([seen, await world.owed('order')]).toEqual([[], world.isStored ? 1 : 0]);
  });

  test('close() gives up on a handler after gracePeriod, and aborts its signal', async () => {
    const [gate, signals] = [world.gate(), new Recorder<AbortSignal>()];
    const methods = [onEvent('order', (_, c) => (signals.push(c.getSignal()), gate.promise))];
    const { app } = await world.serve(methods, { gracePeriod: 20 });
    await world.emit('order', 1);
    const [signal] = await signals.count(1);
    await app.close();
    expect(signal.reason).toMatchObject({ code: 'CLOSED' });
    expect(world.logs.items).toEqual([expect.stringContaining('"gracePeriod"')]);
    expect([await world.held('order'), await world.owed('order')]).toEqual([[], +world.isStored]);
  });

  test('close() returns when Redis cannot be reached', async () => {
    const proxy = await world.proxy();
    const { app, server } = await world.serve([onEvent('order', () => {})], {
      connection: proxy.url,
    });
    const lost = new Promise((resolve) => server.on('disconnect', resolve));
    proxy.refuse();
    proxy.cut();
    await lost;
    await app.close();
    expect(server.getState().status).toBe('disconnected');
  });
});

inModes(STORED_MODES, (world) => {
  test('close() hands back what it had fetched and not started, in order', async () => {
    const [gate, seen] = [world.gate(), new Recorder<number[]>()];
    const methods = [
      onEvent('order', (n, c) => (seen.push([n, c.getAttempt()]), n === 300 && gate.promise)),
    ];
    await world.emit('order', ...range(600));
    const { app } = await world.serve(methods, { concurrency: 1 });
    await seen.count(301);
    const closed = app.close();
    await until(async () => (await world.held('order')).join() === '1');
    gate.resolve();
    await closed;
    expect([seen.items.length, await world.owed('order')]).toEqual([301, 299]);
    await world.finish('order', await world.serve(methods, { concurrency: 1 }));
    expect(seen.items).toEqual(range(600).map((n) => [n, 1]));
  });

  test('a message that fails during shutdown uses no attempt', async () => {
    const [gate, attempts] = [world.gate(), new Recorder<number>()];
    const options = { retry: { attempts: 1 } };
    const fail = () => (
      attempts.push(1),
      gate.promise.then(() => Promise.reject(new Error('gone')))
    );
    const { server } = await world.serve([onEvent('order', fail)], options);
    await world.emit('order', 1);
    await attempts.count(1);
    await Promise.all([server.close(), gate.resolve()]);
    await world.serve([onEvent('order', (_, c) => attempts.push(c.getAttempt()))], options);
    expect(await attempts.count(2)).toEqual([1, 1]);
  });

  test('a request that outlasts gracePeriod is answered by the next replica', async () => {
    const [gate, runs] = [world.gate(), new Recorder()];
    const stuck = [onRequest('ask', () => (runs.push(1), gate.promise))];
    const { app } = await world.serve(stuck, { gracePeriod: 0 });
    const reply = world.send('ask');
    await runs.count(1);
    await app.close();
    await world.serve([onRequest('ask', () => 'second')]);
    expect(await reply).toEqual(['second']);
  });

  test('a rolling deploy under load loses nothing and runs nothing twice', async () => {
    const seen = new Recorder<number>();
    const methods = [onEvent('order', (n) => (seen.push(n), new Promise(setImmediate)))];
    let replica = await world.serve(methods);
    for (const round of range(6)) {
      const next = await world.serve(methods);
      const emitted = world.emit('order', ...range(500).map((n) => round * 500 + n));
      await seen.count(round * 500 + 1);
      await Promise.all([emitted, replica.app.close()]);
      replica = next;
    }
    await world.finish('order', replica);
    expect([ascending(seen.items), world.logs.items]).toEqual([range(3000), []]);
  });
});

inModes(['streams'], (world) => {
  test('a closed consumer leaves its group', async () => {
    const service = await world.serve([onEvent('order', () => {})]);
    await world.emit('order', 1);
    await world.finish('order', service);
    expect(await world.redis.client.xinfo('CONSUMERS', 'order', 'test')).toEqual([]);
  });

  test('a process ends by itself after close() or a failed start, in every mode', async () => {
    const unreachable = await world.proxy();
    unreachable.refuse();
    const script = fileURLToPath(new URL('exiting-app.ts', import.meta.url));
    const args = ['--import', '@swc-node/register/esm-register', script];
    const { stdout } = await promisify(execFile)(
      process.execPath,
      [...args, world.redis.url, unreachable.url],
      { timeout: 40_000 },
    );
    expect(stdout).toBe('streams\nlist\npubsub\n');
  });
});
