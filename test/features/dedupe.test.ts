import { describe, expect, test } from '@jest/globals';
import {
  emit,
  emitAll,
  eventsOf,
  named,
  range,
  record,
  STORED_MODES,
  until,
  World,
} from '../support/index.js';

describe.each(STORED_MODES)('deduplication on %s', (mode) => {
  const world = new World({ mode });
  const length = () => world.redis.client[mode === 'list' ? 'llen' : 'xlen']('job');

  test('a repeated id stores nothing and confirms as usual, across producers', async () => {
    const copies = range(5).map(() =>
      emitAll(world.client(), 'job', [named('a', 1), named('a', 2)]),
    );
    expect((await Promise.all(copies)).flat()).toEqual(range(10).map(() => 'a'));
    expect(await length()).toBe(1);
  });

  test('an id is free again after the window, and on another pattern', async () => {
    const client = world.client({ dedupeWindowMs: 50 });
    await emit(client, 'job', named('a', 1));
    await emit(client, 'other', named('a', 1));
    expect(await world.redis.client.exists('other')).toBe(1);
    await until(async () => (await emit(client, 'job', named('a', 2))) && (await length()) === 2);
  });

  test('an emit that failed does not use up its id', async () => {
    const client = world.client();
    await emit(client, 'job', 'opens the pattern');
    await world.redis.client.set('job', 'in the way');
    await expect(emit(client, 'job', named('a', 1))).rejects.toMatchObject({ code: 'CONFLICT' });
    await world.redis.client.del('job');
    await emit(client, 'job', named('a', 1));
    expect(await length()).toBe(1);
  });
});

describe.each(STORED_MODES)('deduplication on %s', (mode) => {
  const world = new World({ mode });

  test('a repeated id is counted, and its client is told', async () => {
    const client = world.client();
    const repeats = eventsOf(client as any, 'duplicate');
    const emit = (builder: ReturnType<typeof record>) =>
      client.emit('job', builder.build()).forEach(() => {});
    await Promise.all([
      emit(record(1).setId('a')),
      emit(record(2).setId('a')),
      emit(record(3).setId('b')),
    ]);
    await emit(record(4).setId('later').setDelay(60_000));
    await emit(record(5).setId('later').setDelay(60_000));
    expect(repeats.items).toEqual(['a', 'later'].map((id) => ({ pattern: 'job', id })));
    expect(await world.admin().stats()).toMatchObject([{ duplicates: 2, waiting: 2, delayed: 1 }]);
  });
});
