import { setImmediate } from 'node:timers/promises';
import { UseInterceptors } from '@nestjs/common';
import type { CallHandler } from '@nestjs/common';
import { expect } from '@jest/globals';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { NEVER } from 'rxjs';
import { NO_BACKOFF, onEvent, record, Recorder, scenario } from '../support/index.js';

const intercepted = UseInterceptors({
  intercept: (_: unknown, next: CallHandler) => next.handle(),
});

for (const [option, extras] of [
  ['ordered', { ordered: true }],
  ['idempotent', { idempotent: true }],
] as const) {
  for (const decorators of [[], [intercepted]]) {
    const behind = decorators.length > 0 ? ', behind an interceptor' : '';
    scenario(
      `${option}: a handler past timeoutMs keeps its key but not its slot${behind}`,
      async (world) => {
        const [gate, log] = [world.gate(), new Recorder<string>()];
        const handle = async (name: string) => {
          const isSlow = log.items.length === 0;
          log.push(`start ${name}`);
          if (isSlow) await gate.promise;
          log.push(`end ${name}`);
        };
        await world.serve([onEvent('job', handle, { ...extras, timeoutMs: 50 }, ...decorators)], {
          retry: NO_BACKOFF,
          concurrency: 1,
        });
        await world.emitJobs(['slow', record('other').setKey('other').build()]);
        await log.count(3);
        await world.emitJobs([record('last').setKey('other').build()]);
        await log.count(5);
        gate.resolve();

        await world.drained();
        expect(log.items.join()).toBe(
          'start slow,start other,end other,start last,end last,end slow,start slow,end slow',
        );
      },
      { modes: option === 'ordered' ? ['streams'] : ['streams', 'list'] },
    );
  }
}

scenario('a handler that never ends keeps its key for one more lease', async (world) => {
  const runs = new Recorder<number>();
  const handle = (n: number) => (runs.push(n), runs.items.length === 1 && world.gate().promise);
  await world.serve([onEvent('job', handle, { ordered: true, timeoutMs: 50 })], {
    retry: NO_BACKOFF,
    leaseMs: 1000,
  });
  await world.emitJobs([1, 2]);
  expect(await runs.count(3)).toEqual([1, 1, 2]);
});

scenario(
  'an Observable past timeoutMs is unsubscribed, and frees its key at once',
  async (world) => {
    const runs = new Recorder<number>();
    const handle = (n: number) => (runs.push(n), runs.items.length === 1 ? NEVER : undefined);
    await world.serve([onEvent('job', handle, { ordered: true, timeoutMs: 50 }, intercepted)], {
      retry: NO_BACKOFF,
      leaseMs: 600_000,
    });
    await world.emitJobs([1, 2]);
    expect(await runs.count(3)).toEqual([1, 1, 2]);
  },
);

scenario('a timeout before the server closes uses its attempt', async (world) => {
  const [gate, timedOut] = [world.gate(), world.gate()];
  const handle = (_: unknown, context: RedisMqContext) => {
    context.getSignal().addEventListener('abort', () => timedOut.resolve());
    return gate.promise;
  };
  const { app, server } = await world.serve(
    [onEvent('job', handle, { ordered: true, timeoutMs: 50 })],
    { retry: NO_BACKOFF },
  );
  await world.emitJobs(['slow']);
  await timedOut.promise;
  const closed = server.close();
  await setImmediate();
  gate.resolve();
  await closed.then(() => app.close());

  const attempts = new Recorder<number>();
  const note = (_: unknown, context: RedisMqContext) => attempts.push(context.getAttempt());
  await world.serve([onEvent('job', note, { ordered: true })]);
  expect(await attempts.count(1)).toEqual([2]);
});
