import { expect, test } from '@jest/globals';
import { RejectMessageException } from 'nestjs-redis-mq';
import type { RedisMqHandlerOptions } from 'nestjs-redis-mq';
import { lastValueFrom, of } from 'rxjs';
import {
  ALL_MODES,
  eventsOf,
  failureOf,
  inModes,
  onEvent,
  onRequest,
  Recorder,
  startCli,
  STORED_MODES,
} from '../support/index.js';

const reverse = (bytes: Buffer) => Buffer.from(bytes).reverse();
const SCRAMBLING = {
  serializer: {
    serialize: (packet: unknown) =>
      Buffer.concat([Buffer.of(0xff), reverse(Buffer.from(JSON.stringify(packet)))]),
  },
  deserializer: {
    deserialize: (bytes: Buffer) => JSON.parse(reverse(bytes.subarray(1)).toString()),
  },
};

inModes(ALL_MODES, (world) => {
  test.each<[string, unknown]>([
    ['Map at cart[0].items', { cart: [{ items: new Map([[1, 2]]) }] }],
    ['Set at [1]', [{}, new Set([1])]],
    ['Error at ["last error"]', { 'last error': new Error('down') }],
    ['Promise at a.b', { a: { b: Promise.resolve(1) } }],
    ['RegExp at match', { match: /a/ }],
    ['Observable at user', { user: of(1) }],
    ['Map at a.inner', { a: { toJSON: () => ({ inner: new Map() }) } }],
  ])('the %s is refused in an event, a request, a reply and a forward', async (where, payload) => {
    await world.serve([
      onRequest('reply', () => payload),
      onRequest('forward', (_, context) => {
        try {
          context.forward('next', payload);
        } catch (error: any) {
          return error.message;
        }
      }),
    ]);
    const refusal = { code: 'INVALID_MESSAGE', message: expect.stringContaining(where) };
    expect(await failureOf(world.emit('order', payload))).toMatchObject(refusal);
    expect(await failureOf(world.send('reply', payload))).toMatchObject(refusal);
    expect((await failureOf(world.send('reply'))).message).toContain(where);
    expect(await world.send('forward')).toEqual([refusal.message]);
  });

  test('what is really empty, or has a JSON form of its own, is sent', async () => {
    await world.serve([onRequest('echo', (data) => data)]);
    const listed = Object.assign(new Set([1]), { toJSON: () => [1] });
    const payload = {
      plain: {},
      dto: new (class Filter {})(),
      bare: Object.create(null),
      text: '{}',
      listed,
    };
    expect(await world.send('echo', payload)).toEqual([
      { plain: {}, dto: {}, bare: {}, text: '{}', listed: [1] },
    ]);
  });

  test("another language's 64-bit integers keep their digits", async () => {
    const json =
      '{"orderId":79297921056506055,"all":[-9007199254740993, 9007199254740991,1.5e300],"text":":79297921056506055"}';
    const exact = {
      orderId: '79297921056506055',
      all: ['-9007199254740993', 9007199254740991, 1.5e300],
      text: ':79297921056506055',
    };
    const seen = new Recorder();
    const service = await world.serve([
      onEvent('job', (data) => (seen.push(data), Promise.reject(new RejectMessageException()))),
    ]);
    const dead = eventsOf(service.server, 'deadLetter');
    const { client } = world.redis;
    if (world.mode === 'streams') await client.xadd('job', '*', 'redis-mq:1', json);
    if (world.mode === 'list') await client.lpush('job', `redis-mq:1 {}\n${json}`);
    if (world.mode === 'pubsub') await client.publish('job', `{"pattern":"job","data":${json}}`);
    expect(await seen.count(1)).toEqual([exact]);
    if (!world.isStored) return;
    await dead.count(1);
    const { out } = await startCli(world.redis.url, ['dead', 'list', 'job', 'test', '--json'])
      .ended;
    expect(JSON.parse(out).items[0].data).toEqual(exact);
  });

  test("a forward goes through the server's serializer", async () => {
    const seen = new Recorder();
    await world.serve(
      [
        onEvent('job', (secret, context) => context.forward('next', secret)),
        onEvent('next', (secret) => seen.push(secret)),
      ],
      SCRAMBLING,
    );
    await lastValueFrom(world.client(SCRAMBLING).emit('job', 'hunter2'));
    // The deserializer would fail on plain JSON.
    expect(await seen.count(1)).toEqual(['hunter2']);
  });

  test.each([/^order\./, { cmd: /a/ }, new Date(0)])(
    'the pattern %p is refused',
    async (pattern) => {
      expect(await failureOf(world.serve([onEvent(pattern, () => {})]))).toMatchObject({
        code: 'INVALID_OPTION',
        message: expect.stringMatching(/(RegExp|Date) cannot be a pattern/),
      });
      expect(await failureOf(world.emit(pattern, 1))).toMatchObject({ code: 'INVALID_MESSAGE' });
      expect(await world.redis.client.keys('*')).toEqual([]);
    },
  );
});

inModes(STORED_MODES, (world) => {
  async function runsOf(extras: RedisMqHandlerOptions, write: () => Promise<unknown>) {
    const seen: unknown[] = [];
    await write();
    await world.finish(
      'job',
      await world.serve([onEvent('job', (data) => seen.push(data), extras)]),
    );
    return seen;
  }

  test('`by` is not fooled by a nested field of the same name', async () => {
    const ids = ['79297921056506055', '79297921056506056', '79297921056506057'];
    const { client } = world.redis;
    const write = async () => {
      for (const json of ids.map((id) => `{"user":{"id":7},"id":${id}}`)) {
        await (world.mode === 'list'
          ? client.lpush('job', `redis-mq:1 {}\n${json}`)
          : client.xadd('job', '*', 'redis-mq:1', json));
      }
    };
    expect(await runsOf({ idempotent: { by: 'id' } }, write)).toEqual(
      ids.map((id) => ({ user: { id: 7 }, id })),
    );
  });

  test.each([
    ['as JSON', {}],
    ["in a serializer's packet", { serializer: { serialize: (packet: unknown) => packet } }],
  ])('`by` follows a dotted path %s', async (_, options) => {
    const orders = [1, 1, 2].map((id) => ({ id: 9, order: { id } }));
    const write = () =>
      Promise.all(orders.map((order) => lastValueFrom(world.client(options).emit('job', order))));
    expect(await runsOf({ idempotent: { by: 'order.id' } }, write)).toHaveLength(2);
    expect(world.logs.items).toEqual([]);
  });

  test.each(world.mode === 'list' ? ['idempotent'] : ['idempotent', 'ordered'])(
    'a field that %s.by cannot find is logged once',
    async (option) => {
      const service = await world.serve([
        onEvent('job', () => {}, { [option]: { by: 'order.id' } }),
      ]);
      for (const payload of [{ order: {} }, { order: { id: {} } }, 'text']) {
        await world.emit('job', payload);
        await world.owes('job', 0);
      }
      await service.app.close();
      expect(world.logs.items).toEqual([
        expect.stringContaining(`"order.id", which "${option}.by" names`),
      ]);
    },
  );
});

inModes(ALL_MODES, (world) => {
  test('a corrupt message is logged without its content, and the next runs', async () => {
    const seen: unknown[] = [];
    const service = await world.serve([onEvent('order', (data) => seen.push(data))]);
    await world.writeForeign('order', Buffer.from('card 4111\xff', 'latin1'));
    await world.emit('order', 'good');
    await world.finish('order', service);
    expect(seen).toEqual(['good']);
    expect(world.logs.items).toEqual([expect.stringContaining('cannot be decoded')]);
    expect(world.logs.items[0]).not.toContain('card');
  });
});
