import { describe, expect, test } from '@jest/globals';
import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import {
  emit,
  emitAll,
  eventsOf,
  inModes,
  onEvent,
  range,
  record,
  Recorder,
  STORED_MODES,
  until,
  World,
  scriptsRun,
} from '../support/index.js';

describe.each(STORED_MODES)('delay on %s', (mode) => {
  const world = new World({ mode });

  test('a message is never early, and an earlier one overtakes a later one', async () => {
    const seen = new Recorder<{ dueAt: number; at: number }>();
    await world.serve([onEvent('job', (dueAt) => seen.push({ dueAt, at: Date.now() }))]);
    const client = world.client();
    await emit(client, 'job', record(Infinity.toString()).setDelay(3_600_000).build());
    const start = Date.now();
    await emitAll(client, 'job', [
      ...range(20).map((n) =>
        record(start + n * 15)
          .setDelay(n * 15)
          .build(),
      ),
      ...range(20).map((n) =>
        record(start + n * 15)
          .setDeliverAt(new Date(start + n * 15))
          .build(),
      ),
    ]);
    expect((await seen.count(40)).filter(({ dueAt, at }) => !(at >= dueAt))).toEqual([]);
  });

  test('it arrives with its id, key and headers after its producer has gone', async () => {
    const client = world.client();
    const id = await emit(
      client,
      'job',
      record('x').setKey('k').setHeaders({ h: 'v' }).setDelay(50).build(),
    );
    await client.close();
    const seen = new Recorder();
    const handle = (_: string, context: RedisMqContext) =>
      seen.push([context.getId(), context.getKey(), context.getHeaders()]);
    await world.serve([onEvent('job', handle)]);
    expect(await seen.count(1)).toEqual([[id, 'k', { h: 'v' }]]);
  });

  test('messages that are due together keep their publish order', async () => {
    const dueAt = Date.now() + 100;
    const records = range(1500).map((n) =>
      record(n)
        .setId(`id-${1500 - n}`)
        .setDeliverAt(dueAt)
        .build(),
    );
    await emitAll(world.client(), 'job', records);
    const seen = new Recorder();
    await world.serve([onEvent('job', (n) => seen.push(n), { ordered: true })]);
    expect(await seen.count(1500)).toEqual(range(1500));
  });

  test('cancel removes a waiting message once, and frees its id', async () => {
    const seen = new Recorder();
    await world.serve([onEvent('job', (name) => seen.push(name))]);
    const client = world.client();
    // Not awaited: cancel must not overtake the emit before it.
    client.emit('job', record('cancelled').setId('a').setDelay(3_600_000).build());
    expect(await client.cancel('job', 'a')).toBe(true);
    expect(await client.cancel('job', 'a')).toBe(false);
    expect(await world.redis.client.keys('*delayed*')).toEqual([]);
    await emit(client, 'job', record('rescheduled').setId('a').setDelay(10).build());
    expect(await seen.count(1)).toEqual(['rescheduled']);
    expect(await client.cancel('job', 'a')).toBe(false);
  });

  test('cancel takes the id that emit gave', async () => {
    const client = world.client();
    const id = await emit(client, 'job', record(1).setDelay(3_600_000).build());
    expect(await world.client().cancel('job', id)).toBe(true);
  });

  test('a consumer does not poll while a message waits', async () => {
    const seen = new Recorder();
    await world.serve([onEvent('job', (n) => seen.push(n))]);
    await emit(world.client(), 'job', record(1).setDelay(1500).build());
    const before = await scriptsRun(world.redis);
    await seen.count(1);
    expect((await scriptsRun(world.redis)) - before).toBeLessThan(12);
  });

  test('a promotion that fails is tried again', async () => {
    const seen = new Recorder();
    const { server } = await world.serve([onEvent('job', (n) => seen.push(n))]);
    const errors = eventsOf(server, 'error');
    const command = mode === 'list' ? 'lpush' : 'xadd';
    await world.redis.client.call(
      'ACL',
      'SETUSER',
      'producer',
      'on',
      'nopass',
      '~*',
      '&*',
      '+@all',
    );
    await world.redis.client.call('ACL', 'SETUSER', 'default', `-${command}`);
    world.defer(() => world.redis.client.call('ACL', 'SETUSER', 'default', `+${command}`));
    const connection = world.redis.url.replace('//', '//producer:x@');
    await emit(world.client({ connection }), 'job', record(1).setDelay(50).build());
    await errors.count(1);
    await world.redis.client.call('ACL', 'SETUSER', 'default', `+${command}`);
    expect(await seen.count(1)).toEqual([1]);
  });

  test('a message past its TTL is skipped and counted, and a TTL starts when it is due', async () => {
    const client = world.client();
    const id = await emit(client, 'job', record('stale').setTtl(1).build());
    const storedAt = Date.now();
    await emit(client, 'job', record('fresh').setTtl(60_000).build());
    await until(() => Date.now() > storedAt + 100);
    const seen = new Recorder();
    const { app, server } = await world.create([onEvent('job', (name) => seen.push(name))]);
    const expired = eventsOf(server, 'expired');
    await app.listen();
    await emit(client, 'job', record('late').setDelay(2500).setTtl(2400).build());
    expect(await expired.count(1)).toEqual([{ pattern: 'job', group: 'test', id }]);
    expect(await seen.count(2)).toEqual(['fresh', 'late']);
    expect(await world.redis.client.hget('mq:{job}:g:test:state', 'expired')).toBe('1');
  });

  test('a request cannot be delayed', async () => {
    const reply = lastValueFrom(world.client().send('job', record(1).setDelay(5).build()));
    await expect(reply).rejects.toThrow(/cannot be delayed/);
  });
});

inModes(STORED_MODES, (world) => {
  test('a delayed message still arrives after one attempt to queue it has failed', async () => {
    const seen = new Recorder();
    const errors = eventsOf(
      (await world.serve([onEvent('order', (n) => seen.push(n))])).server,
      'error',
    );
    const { client } = world.redis;
    await world.emit('order', new RedisMqRecordBuilder(1).setDelay(500).build());
    await client.set('order', 'in the way');
    await errors.count(1);
    await client.del('order');
    expect(await seen.count(1)).toEqual([1]);
  });
});
