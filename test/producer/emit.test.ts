import { describe, expect, test } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  ALL_MODES,
  emit,
  failureOf,
  inModes,
  onEvent,
  Recorder,
  STORED_MODES,
  World,
} from '../support/index.js';

describe.each(STORED_MODES)('patterns on %s', (mode) => {
  const world = new World({ mode });

  test('a pattern that no handler could have is refused by emit', async () => {
    await expect(emit(world.client(), 'job.*', 1)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
    await emit(world.client(), { question: 'why?' } as never, 1);
  });
});

inModes(ALL_MODES, (world) => {
  test('a payload is taken when emit() is called, not when it is written', async () => {
    const seen = new Recorder();
    await world.serve([onEvent('order', (data) => seen.push(data))]);
    const [order, bytes] = [{ total: 1 }, Buffer.from([1])];
    const confirmed = world.emit('order', order, bytes);
    order.total = bytes[0] = 2;
    await confirmed;
    expect(await seen.count(2)).toEqual([{ total: 1 }, Buffer.from([1])]);
  });

  test('a late subscriber of emit() gets the id, and nothing is sent again', async () => {
    const seen: unknown[] = [];
    const service = await world.serve([onEvent('order', (data) => seen.push(data))]);
    const emission = world.bus.emit('order', 1);
    await world.emit('order', 2);
    expect(await lastValueFrom(emission)).toBe(await lastValueFrom(emission));
    await world.finish('order', service);
    expect(seen).toEqual([1, 2]);
  });

  test('a failed emit() is logged only if nobody subscribed to it', async () => {
    await failureOf(world.emit('order', { total: 1n }));
    const unobserved = world.bus.emit('order', undefined);
    expect(await world.logs.count(1)).toEqual([expect.stringMatching(/unobserved.*undefined/)]);
    expect(await failureOf(lastValueFrom(unobserved))).toMatchObject({ code: 'INVALID_MESSAGE' });
  });

  test('a payload that cannot be sent fails alone, and says why', async () => {
    const seen: unknown[] = [];
    const service = await world.serve([onEvent('order', (data) => seen.push(data))]);
    const client = world.client({ maxMessageBytes: 100 });
    const cycle: Record<string, unknown> = {};
    cycle.self = cycle;
    const results = await Promise.all(
      ['before', { id: 1n }, cycle, Promise.resolve(1), () => 1, '订'.repeat(40), 'after'].map(
        (data) =>
          lastValueFrom(client.emit('order', data)).catch(({ code, message }) => [code, message]),
      ),
    );
    expect(results.slice(1, -1)).toEqual([
      ['INVALID_MESSAGE', expect.stringContaining('BigInt')],
      ['INVALID_MESSAGE', expect.stringContaining('circular')],
      ['INVALID_MESSAGE', expect.stringContaining('Promise')],
      ['INVALID_MESSAGE', expect.stringContaining('Function')],
      ['MESSAGE_TOO_LARGE', expect.stringMatching(/122 bytes.*"maxMessageBytes" is 100/)],
    ]);
    await world.finish('order', service);
    expect(seen).toEqual(['before', 'after']);
  });
});

inModes(STORED_MODES, (world) => {
  test('setId() gives the id that emit() returns and the handler sees', async () => {
    const ids = new Recorder<string>();
    await world.serve([onEvent('order', (_, context) => ids.push(context.getId()))]);
    const record = new RedisMqRecordBuilder({}).setId(79297921056506055n).build();
    expect(await world.emit('order', record)).toEqual(['79297921056506055']);
    expect(await ids.count(1)).toEqual(['79297921056506055']);
  });
});
