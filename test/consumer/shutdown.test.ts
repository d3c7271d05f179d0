import { expect } from '@jest/globals';
import { lastValueFrom } from 'rxjs';
import {
  ascending,
  deferred,
  onEvent,
  onRequest,
  range,
  Recorder,
  scenario,
  until,
} from '../support/index.js';

for (const [signal, setup] of [
  ['SIGTERM', {}],
  ['SIGTERM', { hybrid: true }],
  ['SIGTERM', { signals: 'nobody' }],
  ['SIGINT', { signals: 'nobody', hybrid: true }],
] as const) {
  scenario(
    `${signal} under load, with ${JSON.stringify(setup)}, loses nothing and repeats nothing`,
    async (world) => {
      const child = await world.spawn({ ...setup, workMs: 30 });
      await world.emitJobs(range(8000));
      await child.seen('end').count(200);
      expect(await child.end(signal)).toBe(signal);

      const finished = child.payloads('end');
      expect(finished.length).toBeLessThan(8000);
      expect(child.payloads('fail')).toEqual([]);
      expect(child.seen('destroyed').items.length > 0).toBe(!('signals' in setup));
      expect(ascending(child.payloads('start'))).toEqual(ascending(finished));
      expect(await world.operator.stats()).toMatchObject([{ running: 0, consumers: 0 }]);

      const { seen } = await world.consume();
      await world.drained();
      expect(ascending([...finished, ...seen.items])).toEqual(range(8000));
    },
  );
}

scenario(
  'a handler that fails during shutdown, or never started, uses no attempt',
  async (world) => {
    const gate = deferred();
    const started = new Recorder();
    const options = { retry: { attempts: 1 }, concurrency: 4 };
    // The first fifty are quick, so that more are fetched than can start.
    const failing = onEvent('job', (n) => (n < 50 ? undefined : (started.push(n), gate.promise)));
    const { app } = await world.serve([failing], options);
    await world.emitJobs(range(100));
    await started.count(4);
    const closed = app.close();
    await until(async () => (await world.operator.stats())[0]?.running === 4);
    gate.reject(new Error('The database is closed.'));
    await closed;

    const runs = new Recorder<[number, number]>();
    await world.serve(
      [onEvent('job', (n, context) => runs.push([n, context.getAttempt()]))],
      options,
    );
    await world.drained();
    expect(runs.items.toSorted(([a], [b]) => a - b)).toEqual(range(50).map((n) => [n + 50, 1]));
    expect(await world.deadLetters()).toEqual([]);
  },
);

scenario(
  'a handler that outlasts the grace period is aborted, and its message runs elsewhere',
  async (world) => {
    const child = await world.spawn({ hang: true, options: { gracePeriod: 300 } });
    await world.emitJobs(['only']);
    await child.seen('start').count(1);
    await child.end('SIGTERM');
    expect(child.seen('abort').items).toMatchObject([{ code: 'CLOSED' }]);

    const attempts = new Recorder<number>();
    await world.serve([onEvent('job', (_, context) => attempts.push(context.getAttempt()))]);
    expect(await attempts.count(1)).toEqual([1]);
    expect(world.serverLogs.items).toEqual([]);
  },
);

for (const fault of ['kill', 'freeze'] as const) {
  scenario(`close() ends and lets the process exit after a ${fault} of Redis`, async (world) => {
    const child = await world.spawn({ workMs: 1000, options: { gracePeriod: 2000 } });
    await world.emitJobs(range(3));
    await child.seen('start').count(3);
    await world.redis[fault]();

    child.askToClose();
    await child.seen('closed').count(1, { timeoutMs: 20_000 });
    expect(await child.exited).toBe(0);
    expect(child.stderr).toBe('');
  });
}

scenario(
  'ACKs that an outage held up still land if Redis returns during close()',
  async (world) => {
    const gate = deferred();
    const started = new Recorder();
    const { app } = await world.serve([onEvent('job', (n) => (started.push(n), gate.promise))]);
    await world.emitJobs(range(3));
    await started.count(3);
    await world.redis.shutdown();

    const closed = app.close();
    gate.resolve();
    await world.redis.start();
    await closed;
    expect(await world.operator.stats()).toMatchObject([{ waiting: 0, running: 0, retrying: 0 }]);
  },
);

const STREAMS = { modes: ['streams' as const] };

scenario(
  'a second signal ends a process that is draining at once',
  async (world) => {
    const child = await world.spawn({
      signals: 'nobody',
      hang: true,
      options: { gracePeriod: 3_600_000 },
    });
    await world.emitJobs(['only']);
    await child.seen('start').count(1);
    // Draining closes the connection that blocks, which shows that the first signal has arrived.
    await until(async () => (await world.redis.info('blocked_clients')) === '1');
    child.signal('SIGTERM');
    await until(async () => (await world.redis.info('blocked_clients')) === '0');
    expect(await child.end('SIGINT')).toBe('SIGINT');
  },
  STREAMS,
);

scenario(
  'an app that handles the signal decides when to stop',
  async (world) => {
    const child = await world.spawn({ signals: 'app' });
    child.signal('SIGTERM');
    await child.seen('signal').count(1);
    await world.emitJobs(['later']);
    await child.seen('end').count(1);
    child.askToClose();
    expect(await child.exited).toBe(0);
  },
  STREAMS,
);

scenario(
  'a library that only watches for the exit does not count as handling it',
  async (world) => {
    const child = await world.spawn({ signals: 'signal-exit', workMs: 500 });
    await world.emitJobs(['only']);
    await child.seen('start').count(1);
    expect(await child.end('SIGTERM')).toBe('SIGTERM');
    expect([child.payloads('end'), child.seen('signal').items.length]).toEqual([['only'], 1]);
  },
  STREAMS,
);

scenario(
  'what a handler emitted without waiting is stored before the signal ends the process',
  async (world) => {
    const child = await world.spawn({ signals: 'nobody', emits: true, workMs: 500 });
    await world.emitJobs(['only']);
    await child.seen('start').count(1);
    await child.end('SIGTERM');
    expect(await world.operator.stats({ pattern: 'next' })).toMatchObject([{ waiting: 1 }]);
  },
);

scenario(
  'a handler that asks its own service is answered while that drains',
  async (world) => {
    const [gate, steps, client] = [deferred(), new Recorder(), world.client()];
    const run = async () => {
      steps.push('started');
      await gate.promise;
      steps.push(await lastValueFrom(client.send('stock', 1)));
    };
    const { app } = await world.serve([onEvent('job', run), onRequest('stock', () => 'answered')]);
    await world.emitJobs([1]);
    await steps.count(1);
    const closed = app.close();
    await world.emitJobs([2]);
    gate.resolve();
    await closed;
    expect(steps.items).toEqual(['started', 'answered']);
  },
  { modes: ['streams', 'list', 'pubsub'] },
);
