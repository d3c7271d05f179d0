import { setTimeout as sleep } from 'node:timers/promises';
import { deserialize, serialize } from 'node:v8';
import { expect, test } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import { lastValueFrom, of } from 'rxjs';
import {
  ALL_MODES,
  failureOf,
  inModes,
  onEvent,
  onRequest,
  Recorder,
  STORED_MODES,
} from '../support/index.js';

const codec = (write: (packet: any) => unknown, read: (value: any) => unknown) => ({
  serializer: { serialize: write },
  deserializer: { deserialize: read },
});

function readBytes(value: unknown) {
  if (!Buffer.isBuffer(value)) throw new TypeError(`Got a ${typeof value}, not a Buffer`);
  return JSON.parse(value.toString());
}

let pauses = 0;
const CODECS = {
  'a packet with more fields': codec(
    (packet) => ({ ...packet, version: 2 }),
    (value) => value,
  ),
  'an object of its own shape': codec(
    (packet) => ({ wrapped: packet }),
    (value) => value.wrapped,
  ),
  'a Buffer': codec(serialize, deserialize),
  'a string': codec(
    (packet) => btoa(JSON.stringify(packet)),
    (value) => JSON.parse(atob(value)),
  ),
  'what an async deserializer reads': codec(serialize, (value) =>
    sleep(++pauses % 2 ? 10 : 0, deserialize(value)),
  ),
};

inModes(ALL_MODES, (world) => {
  test.each(Object.entries(CODECS))('a serializer may give %s', async (_, options) => {
    const seen = new Recorder();
    await world.serve(
      [
        onEvent('order', (data, context) => seen.push(data, context.getHeaders().tenant)),
        onRequest('ask', (n) => (n > 0 ? of(n, n + 1, n + 2) : Promise.reject(new Error()))),
      ],
      options,
    );
    const client = world.client(options);
    const record = new RedisMqRecordBuilder({ total: 1 }).setHeaders({ tenant: 'a' }).build();
    await lastValueFrom(client.emit('order', record));
    expect(await seen.count(2)).toEqual([{ total: 1 }, 'a']);
    expect(await world.send('ask', 1, client)).toEqual([1, 2, 3]);
    expect((await failureOf(world.send('ask', 0, client))).message).toBe('Internal server error');
  });

  test("a deserializer alone gets Nest's packet", async () => {
    const deserializer = {
      deserialize: (packet: any) => ({ ...packet, data: [packet.pattern, packet.data] }),
    };
    await world.serve([onRequest('ask', (data) => data)], { deserializer });
    expect(await world.send('ask', 1)).toEqual([['ask', 1]]);
  });

  test("a serializer alone may change Nest's packet", async () => {
    await world.serve([onRequest('ask', (data) => data)]);
    const serializer = { serialize: (packet: any) => ({ ...packet, data: String(packet.data) }) };
    expect(await world.send('ask', 5n, world.client({ serializer }))).toEqual(['5']);
  });

  test("a deserializer can read another program's bytes", async () => {
    const seen = new Recorder();
    const deserializer = { deserialize: (raw: any) => ({ data: [...(raw.value ?? raw)] }) };
    await world.serve([onEvent('order', (data) => seen.push(data))], { deserializer });
    await world.writeForeign('order', Buffer.from([255, 0, 254]));
    expect(await seen.count(1)).toEqual([[255, 0, 254]]);
  });

  test('a serializer that throws, or is async, fails that call', async () => {
    const emitWith = (write: () => unknown) =>
      failureOf(lastValueFrom(world.client({ serializer: { serialize: write } }).emit('order', 1)));
    expect((await emitWith(() => readBytes(1))).message).toContain('not a Buffer');
    expect((await emitWith(async () => ({}))).message).toContain('Promise');
  });

  test("a deserializer that throws fails the caller's request", async () => {
    const deserializer = { deserialize: readBytes };
    await world.serve([onRequest('good', () => 1)]);
    await world.serve([onRequest('bad', () => 1)], { deserializer });
    expect(await failureOf(world.send('bad'))).toMatchObject({ status: 'error' });
    const error = await failureOf(world.send('good', {}, world.client({ deserializer })));
    expect(error.message).toContain('not a Buffer');
  });
});

inModes(STORED_MODES, (world) => {
  test('bytes reach the deserializer as a Buffer even if they are valid text', async () => {
    const options = codec((packet) => Buffer.from(JSON.stringify(packet)), readBytes);
    await world.serve([onRequest('ask', (data) => data)], options);
    expect(await world.send('ask', '订单', world.client(options))).toEqual(['订单']);
  });

  test('an event that the deserializer cannot read is a dead letter', async () => {
    const service = await world.serve([onEvent('order', () => {})], {
      deserializer: { deserialize: readBytes },
    });
    await world.emit('order', 1);
    await world.finish('order', service);
    expect(world.logs.items).toEqual([expect.stringMatching(/dead letter.*not a Buffer/)]);
  });
});
