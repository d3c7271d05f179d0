import { expect, test } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import {
  eventsOf,
  failureOf,
  inModes,
  NO_BACKOFF,
  onEvent,
  onRequest,
  range,
  Recorder,
  until,
} from '../support/index.js';

const flat = (data: unknown) => new RedisMqRecordBuilder(data).setFlat().build();

inModes(['streams'], (world) => {
  const command = (line: string) => world.redis.client.call(...(line.split(' ') as [string]));

  test('entries and a group made with redis-cli are consumed, with exact ids', async () => {
    await command('XADD order * voucherId 9 userId 150 orderId 79297921056506055');
    await command('XADD order * voucherId 9 userId 129 orderId 79297921056506083');
    await command('XADD order * voucherId 9 userId 111 orderId 79297921056506108');
    await command('XADD order * voucherId 9 userId 111 orderId 79297921056506101');
    await command('XGROUP CREATE order group_1 0');
    const seen: unknown[] = [];
    await world.serve([onEvent('order', (order) => seen.push(order))], { group: 'group_1' });
    await world.owes('order', 0, 'group_1');
    expect(seen).toEqual([
      { voucherId: '9', userId: '150', orderId: '79297921056506055' },
      { voucherId: '9', userId: '129', orderId: '79297921056506083' },
      { voucherId: '9', userId: '111', orderId: '79297921056506108' },
      { voucherId: '9', userId: '111', orderId: '79297921056506101' },
    ]);
    expect(await command('XPENDING order group_1')).toEqual([0, null, null, null]);
    expect(await command('XLEN order')).toBe(4);
  });

  test.each(['waiting', 'arriving'])(
    'odd fields of %s entries stay as they are, on a retry too',
    async (when) => {
      const entries = [
        [
          ['note', ''],
          ['', 'unnamed'],
        ],
        [
          ['data', '{"a":1}'],
          ['id', '18446744073709551615'],
          ['pattern', 'other'],
          ['meta', '{'],
        ],
        [
          ['__proto__', 'x'],
          ['constructor', 'y'],
          ['toString', 'z'],
        ],
        [
          ['名字', '\ufeff🙂\ufffd'],
          ['redis-mq:1', '1'],
        ],
        [['only', 'one']],
      ];
      const seen = new Recorder<[string, unknown]>();
      const run = (data: object, context: RedisMqContext) => {
        seen.push([context.getId(), Object.entries(data)]);
        if (context.getAttempt() === 1) throw new Error('again');
      };
      const { app } = await world.create([onEvent('order', run, { retry: NO_BACKOFF })]);
      if (when === 'arriving') await app.listen();
      const ids = await Promise.all(
        entries.map((fields) => world.redis.client.xadd('order', '*', ...fields.flat())),
      );
      if (when === 'waiting') await app.listen();
      const runs = await seen.count(entries.length * 2);
      expect(
        ids.map((id) => runs.filter(([own]) => own === id).map(([, fields]) => fields)),
      ).toEqual(entries.map((fields) => [fields, fields]));
    },
  );

  test('entry ids beyond 2^53 stay exact', async () => {
    const ids = ['18446744073709551614-0', '18446744073709551614-18446744073709551614'];
    for (const id of ids) await command(`XADD order ${id} a b`);
    const seen: string[] = [];
    await world.finish(
      'order',
      await world.serve([onEvent('order', (_, c) => seen.push(c.getId()))]),
    );
    expect([seen, world.logs.items]).toEqual([ids, []]);
  });

  test('a @MessagePattern handler takes a foreign entry as an event, and retries it', async () => {
    const run = () => Promise.reject(new Error('down'));
    const retries = eventsOf((await world.serve([onRequest('order', run)])).server, 'retry');
    const id = await command('XADD order * a b');
    expect(await retries.count(1)).toMatchObject([{ id }]);
  });

  test('a group that exists keeps its position, whatever startFrom says', async () => {
    await command('XADD order 1-0 n done');
    await command('XADD order 2-0 n owed');
    await command('XGROUP CREATE order test 1-0');
    const seen: string[] = [];
    const methods = [onEvent('order', ({ n }) => seen.push(n), { startFrom: 'newest' })];
    await world.finish('order', await world.serve(methods));
    expect(seen).toEqual(['owed']);
  });

  test("a silent consumer's entries are recovered before it is removed, and a deleted one is cleared", async () => {
    const ids = await Promise.all(range(11).map((n) => command(`XADD order * n ${n}`)));
    await command('XGROUP CREATE order test 0');
    await command('XREADGROUP GROUP test silent STREAMS order >');
    await command(`XDEL order ${ids[10]}`);
    const seen: number[] = [];
    await world.serve([onEvent('order', ({ n }) => seen.push(Number(n)))], { leaseMs: 1000 });
    await until(
      async () => !String(await command('XINFO CONSUMERS order test')).includes('silent'),
    );
    await world.owes('order', 0);
    expect(seen).toEqual(range(10));
    expect(world.logs.items.filter((line) => line.includes('deleted'))).toHaveLength(1);
  });

  test('an entry with thousands of fields is retried and buried', async () => {
    const sizes: number[] = [];
    const run = (data: object) => Promise.reject(sizes.push(Object.keys(data).length));
    await world.redis.client.xadd('order', '*', ...range(9000).flatMap((n) => [`f${n}`, n]));
    await world.finish(
      'order',
      await world.serve([onEvent('order', run, { retry: { attempts: 2, ...NO_BACKOFF } })]),
    );
    expect(sizes).toEqual([9000, 9000]);
  });

  test('setFlat() writes plain fields', async () => {
    const order = { id: 79297921056506055n, paid: false, at: new Date(0), note: '', no: undefined };
    const [id] = await world.emit('order', flat(order));
    expect(await command('XRANGE order - +')).toEqual([
      [
        id,
        ['id', '79297921056506055', 'paid', 'false', 'at', '1970-01-01T00:00:00.000Z', 'note', ''],
      ],
    ]);
    expect((await failureOf(world.emit('order', flat('text')))).message).toContain(
      'needs an object',
    );
    expect((await failureOf(world.emit('order', flat({ 'redis-mq:1': 1 })))).message).toContain(
      'envelope',
    );
  });

  test('a waiting message of 110 bytes costs Redis at most 150', async () => {
    await world.emit(
      'order',
      ...Array.from({ length: 5000 }, (_, n) => String(n).padEnd(108, 'x')),
    );
    expect(Number(await command('MEMORY USAGE order SAMPLES 0')) / 5000).toBeLessThanOrEqual(150);
  });
});

inModes(['list'], (world) => {
  test.each(['waiting', 'arriving'])(
    '%s elements from LPUSH are handled in order',
    async (when) => {
      const seen: string[] = [];
      const service = await world.create([onEvent('msg_queue', (text) => seen.push(text))]);
      if (when === 'arriving') {
        await service.app.listen();
        await until(async () => (await world.redis.info('blocked_clients')) === '1');
      }
      await world.redis.client.lpush('msg_queue', 'msg1', 'msg2', 'msg3');
      if (when === 'waiting') await service.app.listen();
      await world.finish('msg_queue', service);
      expect(seen).toEqual(['msg1', 'msg2', 'msg3']);
    },
  );

  test('identical elements are separate messages, each with its own attempts', async () => {
    const attempts = new Map<string, number[]>();
    const run = (_: string, context: RedisMqContext) => {
      const id = context.getId();
      attempts.set(id, [...(attempts.get(id) ?? []), context.getAttempt()]);
      if (context.getAttempt() <= [...attempts.keys()].indexOf(id)) throw new Error('again');
    };
    const service = await world.serve([
      onEvent('order', run, { retry: { attempts: 3, ...NO_BACKOFF } }),
    ]);
    const dead = eventsOf(service.server, 'deadLetter');
    await world.redis.client.lpush('order', 'same', 'same', 'same', 'same');
    await world.finish('order', service);
    expect([...attempts.values()]).toEqual([[1], [1, 2], [1, 2, 3], [1, 2, 3]]);
    expect(dead.items.map(({ id }) => id)).toEqual([...attempts.keys()].slice(3));
  });

  test('setFlat() pushes the bare string', async () => {
    await world.emit('order', flat('first'), flat('second'));
    expect(await world.redis.client.lrange('order', 0, -1)).toEqual(['second', 'first']);
  });
});

inModes(['list', 'pubsub'], (world) => {
  test('a bare value arrives as its string, even if it looks like JSON', async () => {
    const values = ['79297921056506055', '', 'null', '{"id":1,"data":2}', '{', 'redis-mq', '🙂\n'];
    const seen = new Recorder();
    await world.serve([onEvent('order', (text) => seen.push(text))]);
    for (const value of values) await world.writeForeign('order', value);
    await world.emit('order', flat('ours'));
    expect(await seen.count(values.length + 1)).toEqual([...values, 'ours']);
  });

  test('setFlat() refuses an object, since there are no fields', async () => {
    expect((await failureOf(world.emit('order', flat({ a: 1 })))).message).toContain(
      'needs a string',
    );
  });
});
