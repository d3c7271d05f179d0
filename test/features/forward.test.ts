import { describe, expect, test } from '@jest/globals';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  emit,
  eventsOf,
  inModes,
  onEvent,
  onRequest,
  QUEUE,
  record,
  Recorder,
  STORED_MODES,
  until,
  World,
} from '../support/index.js';

const retry = { initialMs: 10, maxMs: 50, attempts: 1000 };

describe.each(STORED_MODES)('forward on %s', (mode) => {
  const world = new World({ mode });
  const length = (key: string) => world.redis.client[mode === 'list' ? 'llen' : 'xlen'](key);

  test('it carries the key and headers, which a record can replace', async () => {
    const seen = new Recorder();
    const route = (_: unknown, context: RedisMqContext) => {
      context.forward({ to: 'next' }, 'plain');
      context.forward(
        { to: 'next' },
        record('record').setKey('own').setHeaders({ b: '3' }).build(),
      );
    };
    const next = (name: string, context: RedisMqContext) =>
      seen.push([name, context.getKey(), context.getHeaders()]);
    await world.serve([onEvent('job', route), onEvent({ to: 'next' }, next)]);
    await emit(world.client(), 'job', record(1).setKey('k').setHeaders({ a: '1', b: '2' }).build());
    expect(await seen.count(2)).toEqual([
      ['plain', 'k', { a: '1', b: '2' }],
      ['record', 'own', { a: '1', b: '3' }],
    ]);
  });

  test('only the attempt that succeeds forwards', async () => {
    const seen = new Recorder();
    const route = (_: unknown, context: RedisMqContext) => {
      context.forward('next', context.getAttempt());
      if (context.getAttempt() < 3) throw new Error('not yet');
    };
    await world.serve([onEvent('job', route, { retry }), onEvent('next', (n) => seen.push(n))]);
    await emit(world.client(), 'job', 1);
    expect(await seen.count(1)).toEqual([3]);
  });

  test('the message stays owed until all forwards are stored, and each is stored once', async () => {
    await world.redis.client.set('blocked', 'in the way');
    const route = (_: unknown, context: RedisMqContext) => {
      context.forward('open', 1);
      context.forward('open', 1);
      context.forward('blocked', 1);
    };
    const { server } = await world.serve([onEvent('job', route, { retry })]);
    const retries = eventsOf(server, 'retry');
    await emit(world.client(), 'job', 1);
    expect((await retries.count(3))[0]?.error.message).toMatch(/"blocked"/);
    await world.redis.client.del('blocked');
    await until(() => length('blocked'));
    expect(await length('open')).toBe(2);

    // After the ACK, the ids are kept only briefly.
    const keys = await world.redis.client.keys('*:seen:*');
    expect(keys).toHaveLength(3);
    for (const key of keys) await until(async () => (await world.redis.client.pttl(key)) <= 60_000);
  });

  test('a request is answered after its forwards are stored', async () => {
    await world.serve([onRequest('job', (_, context) => (context.forward('next', 1), 'ok'))]);
    expect(await lastValueFrom(world.client().send('job', 1))).toBe('ok');
    expect(await length('next')).toBe(1);
  });

  test('a payload that cannot be sent fails the handler', async () => {
    const route = (_: unknown, context: RedisMqContext) => context.forward('next', { n: 1n });
    const { server } = await world.serve([onEvent('job', route, { retry: { attempts: 1 } })]);
    const dead = eventsOf(server, 'deadLetter');
    await emit(world.client(), 'job', 1);
    expect((await dead.count(1))[0]?.error.message).toMatch(/BigInt/);
  });
});

describe('on streams', () => {
  const world = new World();

  async function routeTwice(
    rerun: (restart: () => Promise<unknown>, stop: () => Promise<void>) => Promise<unknown>,
  ) {
    const seen = new Recorder();
    let release = 'bad';
    await world.serve([onEvent('next', (data) => seen.push(data), { idempotent: true })], {
      group: 'other',
    });
    const start = () =>
      world.serve([onEvent('job', (n, context) => context.forward('next', `${release} ${n}`))]);
    const { app } = await start();
    await world.emitJobs([1, 2], world.client());
    await seen.count(2);
    await world.admin().drained(QUEUE);
    release = 'good';
    await rerun(start, () => app.close());
    expect(await seen.count(4)).toEqual(['bad 1', 'bad 2', 'good 1', 'good 2']);
  }

  test('forwards arrive again after a seek, even at an idempotent handler', () =>
    routeTwice(() => world.admin().seek({ ...QUEUE, to: 'oldest' })));

  test('and after the group was removed and made anew', () =>
    routeTwice(async (restart, stop) => {
      await stop();
      await world.admin().removeGroup(QUEUE);
      await restart();
    }));
});

inModes(STORED_MODES, (world) => {
  test('a forward waits for `confirm`', async () => {
    const service = await world.serve(
      [onEvent('job', (_, context) => context.forward('next', 1))],
      { confirm: { fsync: true } },
    );
    const retries = eventsOf(service.server, 'retry');
    await world.emit('job', 1);
    // This Redis has no append-only file.
    expect(await retries.count(1)).toMatchObject([{ error: { code: 'UNCONFIRMED' } }]);
  });
});
