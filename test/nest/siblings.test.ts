import { expect, test } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { EventPattern } from '@nestjs/microservices';
import { RejectMessageException, RetryLaterException } from 'nestjs-redis-mq';
import type { RedisMqContext, RedisMqHandlerOptions } from 'nestjs-redis-mq';
import {
  ascending,
  eventsOf,
  inModes,
  NO_BACKOFF,
  onEvent,
  range,
  Recorder,
  STORED_MODES,
} from '../support/index.js';

const ORDER = { pattern: 'order', group: 'test' };
const retry = { attempts: 3, ...NO_BACKOFF };

/** A controller class of this name, as another release would compile it. */
function controller(name: string, run: () => unknown) {
  @Controller()
  class Named {
    @EventPattern('order') handle() {
      return run();
    }
  }
  return Object.defineProperty(Named, 'name', { value: name });
}

inModes(STORED_MODES, (world) => {
  function admin() {
    const made = world.admin();
    return made;
  }

  test.each<[string, () => unknown, RedisMqHandlerOptions]>([
    ['throws', () => Promise.reject(new Error('down')), {}],
    ['throws in an ordered queue', () => Promise.reject(new Error('down')), { ordered: true }],
    [
      'throws in an idempotent queue',
      () => Promise.reject(new Error('down')),
      { idempotent: true },
    ],
    ['puts the message off', () => Promise.reject(new RetryLaterException(1)), {}],
    ['times out', () => world.gate().promise, { timeoutMs: 200 }],
  ])('a handler that succeeded is not run again when its sibling %s', async (_, fail, extras) => {
    const runs: string[] = [];
    const mail = () => (runs.push('mail') < 4 ? fail() : undefined);
    const methods = [onEvent('order', () => runs.push('pay'), extras), onEvent('order', mail)];
    const service = await world.serve(methods, { retry });
    await world.emit('order', 1);
    await world.finish('order', service);
    expect(runs).toEqual(['pay', 'mail', 'mail', 'mail']);
  });

  test("each handler's forwards are sent once, when that handler succeeds", async () => {
    const seen = new Recorder<string>();
    const route = (name: string, succeedsOn: number) => (_: unknown, context: RedisMqContext) => {
      context.forward('next', name);
      if (context.getAttempt() < succeedsOn) throw new Error('down');
    };
    const service = await world.serve(
      [
        onEvent('order', route('first', 1)),
        onEvent('order', route('second', 3)),
        onEvent('next', (name) => seen.push(name)),
      ],
      { retry },
    );
    await world.emit('order', 1);
    await world.owes('order', 0);
    await world.finish('next', service);
    expect(seen.items).toEqual(['first', 'second']);
  });

  test('a handler whose forward cannot be stored has not succeeded', async () => {
    await world.redis.client.set('blocked', 'in the way');
    const runs: string[] = [];
    const service = await world.serve(
      [
        onEvent('order', (_, context) => (runs.push('route'), context.forward('blocked', 1))),
        onEvent('order', () => runs.push('pay')),
      ],
      { retry },
    );
    await world.emit('order', 1);
    await world.finish('order', service);
    expect(runs).toEqual(['route', 'pay', 'route', 'route']);
  });

  test.each([false, true])(
    'a batch handler gets only the items that it has not finished; ordered: %p',
    async (ordered) => {
      const [paid, mailed]: number[][] = [[], []];
      const extras = { batch: { size: 16, waitMs: 20 }, ordered };
      const mail = (items: number[], context: RedisMqContext) => {
        if (items.includes(5) && context.getBatch()[items.indexOf(5)].getAttempt() < 3)
          throw new Error('bad');
        mailed.push(...items);
      };
      await world.emit('order', ...range(16));
      const methods = [
        onEvent('order', (items) => paid.push(...items.splice(0)), extras),
        onEvent('order', mail, extras),
      ];
      await world.finish('order', await world.serve(methods, { retry }));
      expect([ascending(paid), ascending(mailed)]).toEqual([range(16), range(16)]);
    },
  );

  test.each([{}, { ordered: true }])(
    'nor when its sibling outlasts a shutdown, with %j',
    async (extras) => {
      const runs = new Recorder<string>();
      const pay = onEvent('order', () => runs.push('pay'), extras);
      const hang = onEvent('order', () => (runs.push('mail'), world.gate().promise));
      const { app } = await world.serve([pay, hang], { gracePeriod: 10 });
      await world.emit('order', 1);
      await runs.count(2);
      await app.close();
      await world.finish(
        'order',
        await world.serve([pay, onEvent('order', () => runs.push('mail'))]),
      );
      expect(runs.items).toEqual(['pay', 'mail', 'mail']);
    },
  );

  test('nor for a copy of the message, if it is idempotent', async () => {
    const runs: string[] = [];
    const mail = () =>
      runs.push('mail') < 3 ? Promise.reject(new RejectMessageException()) : undefined;
    await world.serve([
      onEvent('order', () => runs.push('pay'), { idempotent: { by: 'id' } }),
      onEvent('order', mail),
    ]);
    for (const copy of range(3)) {
      await world.emit('order', { id: 1, copy });
      await world.owes('order', 0);
    }
    expect(runs).toEqual(['pay', 'mail', 'mail']);
  });

  test('one that has rejected is not run again either, and the dead letter has both errors', async () => {
    let payments = 0;
    const pay = () => Promise.reject(new RejectMessageException(`stolen ${++payments}`));
    const service = await world.serve(
      [onEvent('order', pay), onEvent('order', () => Promise.reject(new Error('down')))],
      { retry },
    );
    const dead = eventsOf(service.server, 'deadLetter');
    await world.emit('order', 1);
    expect(await dead.count(1)).toMatchObject([
      { attempt: 3, error: { message: 'down', errors: [{ message: 'stolen 1' }] } },
    ]);
    expect(payments).toBe(1);
    await admin().replay(ORDER);
    expect((await dead.count(2))[1].error.errors).toMatchObject([{ message: 'stolen 2' }]);
  });

  /** Leaves a dead letter on which the last of `before` failed, and replays it to `after`. */
  async function runsAfterDeploy(before: string[], after: string[]) {
    const reject = () => Promise.reject(new RejectMessageException());
    const old = before.map((name, index) =>
      controller(name, index < before.length - 1 ? () => {} : reject),
    );
    const service = await world.serve([], {}, { controllers: old });
    const dead = eventsOf(service.server, 'deadLetter');
    await world.emit('order', 1);
    await dead.count(1);
    await service.app.close();

    const runs: string[] = [];
    const controllers = after.map((name) => controller(name, () => runs.push(name)));
    const deployed = await world.serve([], {}, { controllers });
    expect(await admin().replay(ORDER)).toBe(1);
    await world.finish('order', deployed);
    return runs;
  }

  test.each([
    ['changes nothing', ['Payments', 'Mail'], ['Payments', 'Mail'], ['Mail']],
    [
      'reorders and adds handlers',
      ['Payments', 'Mail'],
      ['Mail', 'Audit', 'Payments'],
      ['Mail', 'Audit'],
    ],
    ['removes the one that failed', ['Payments', 'Mail'], ['Payments'], []],
    ['removes the one that succeeded', ['Payments', 'Mail'], ['Mail'], ['Mail']],
    ['renames them', ['Payments', 'Mail'], ['Post', 'Billing'], ['Post', 'Billing']],
    ['keeps two of one name', ['Orders', 'Orders'], ['Orders', 'Orders'], ['Orders']],
    [
      'adds a third of that name',
      ['Orders', 'Orders'],
      ['Orders', 'Orders', 'Orders'],
      ['Orders', 'Orders', 'Orders'],
    ],
    ['makes a bundler renumber them', ['Orders', 'Orders2'], ['Orders'], ['Orders']],
  ])(
    'a replay after a deploy that %s runs what may not have succeeded',
    async (_, before, after, runs) => {
      expect(await runsAfterDeploy(before, after)).toEqual(runs);
    },
  );
});
