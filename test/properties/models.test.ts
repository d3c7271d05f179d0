import { describe, expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { RejectMessageException, RetryLaterException } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { Roster } from '../../lib/producer/roster.js';
import {
  emit,
  emitAll,
  onEvent,
  range,
  record,
  Recorder,
  STORED_MODES,
  until,
  World,
} from '../support/index.js';

const ATTEMPTS = 3;
const retry = { attempts: ATTEMPTS, initialMs: 1, maxMs: 4 };
const turns = async (count: number) => {
  for (let turn = 0; turn < count; turn++) await new Promise(setImmediate);
};

/** What a message does on each of its runs; after the last, it succeeds. */
const script = fc.array(fc.constantFrom('fail', 'fail', 'later', 'reject'), { maxLength: 4 });
const quietScript = fc.oneof(
  { weight: 4, arbitrary: fc.constant([]) },
  { weight: 1, arbitrary: script },
);

function act(step: string | undefined) {
  if (step === 'fail') throw new Error('scripted');
  if (step === 'later') throw new RetryLaterException(1);
  if (step === 'reject') throw new RejectMessageException('scripted');
}

test('a roster holds what a Map would, in order of serial number', async () => {
  const step = fc.record({ gap: fc.constantFrom(0, 1, 1, 1, 100, 600), remove: fc.nat(8) });
  const property = fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
    const [roster, model] = [new Roster<string>(), new Map<number, string>()];
    let serial = 0;
    for (const { gap, remove } of steps) {
      if (gap > 0) {
        roster.add((serial += gap), `item ${serial}`);
        model.set(serial, `item ${serial}`);
      }
      const chosen = [...model.keys()][remove] ?? serial - remove;
      expect(roster.get(chosen)).toBe(model.get(chosen));
      expect(roster.delete(chosen)).toBe(model.delete(chosen));
    }
    expect([...roster]).toEqual([...model.values()]);
    expect(roster.get(NaN)).toBeUndefined();
  });
  await fc.assert(property, { seed: 20270102, numRuns: 100 });
});

describe.each(STORED_MODES)('against a model, on %s', (mode) => {
  const world = new World({ mode });
  let run = 0;

  test('a key runs one message at a time in publish order, as replicas come and go', async () => {
    const message = fc.record({ key: fc.nat(5), turns: fc.nat(2), script: quietScript });
    const wave = fc.record({
      messages: fc.array(message, { minLength: 1, maxLength: 60, size: 'max' }),
      change: fc.constantFrom('join', 'leave', 'none'),
    });
    const property = fc.property(
      fc.array(wave, { minLength: 1, maxLength: 4 }),
      fc.integer({ min: 1, max: 8 }),
      async (waves, concurrency) => {
        const pattern = `job${run++}`;
        const all = waves.flatMap(({ messages }) => messages);
        const lineOf = (n: number) => (mode === 'list' ? 0 : all[n]!.key);
        const runs = all.map(() => 0);
        const started = new Map<number, number[]>();
        const busy = new Set<number>();
        const overlaps: number[] = [];
        const settled = new Set<number>();
        const handle = async (n: number) => {
          const line = lineOf(n);
          if (busy.has(line)) overlaps.push(n);
          busy.add(line);
          started.set(line, [...(started.get(line) ?? []), n]);
          await turns(all[n]!.turns);
          busy.delete(line);
          act(all[n]!.script[runs[n]!++]);
          settled.add(n);
        };
        const join = async () => {
          const { server } = await world.serve([
            onEvent(pattern, handle, { ordered: true, retry, concurrency }),
          ]);
          return server.on('deadLetter', ({ id }) => settled.add(Number(id)));
        };

        const replicas = [await join()];
        const client = world.client();
        let sent = 0;
        for (const { messages, change } of waves) {
          await emitAll(
            client,
            pattern,
            messages.map(({ key }) => record(sent).setId(sent++).setKey(key).build()),
          );
          if (change === 'join') replicas.push(await join());
          if (change === 'leave')
            await Promise.all([
              replicas.shift()?.close(),
              join().then((next) => replicas.push(next)),
            ]);
        }
        await until(() => settled.size === all.length);
        await Promise.all([client.close(), ...replicas.map((replica) => replica.close())]);

        expect(overlaps).toEqual([]);
        for (const [line, order] of started) {
          // The model: each message runs until it is settled, and only then does the next begin.
          const expected = range(all.length)
            .filter((n) => lineOf(n) === line)
            .flatMap((n) => range(runs[n]!).map(() => n));
          expect(order).toEqual(expected);
        }
        expect(runs.filter((count, n) => count > all[n]!.script.length + 1)).toEqual([]);
      },
    );
    await fc.assert(property, { seed: 20270102, numRuns: 12, endOnFailure: true });
  });

  test('a backlog of any mix of sizes and forms arrives whole, on a retry too', async () => {
    const message = fc.record({
      size: fc.oneof({ arbitrary: fc.nat(40), weight: 12 }, fc.constantFrom(1000, 3000, 400_000)),
      key: fc.constantFrom(undefined, 'k'),
      fails: fc.boolean(),
    });
    const property = fc.property(
      fc.array(message, { minLength: 1, maxLength: 120, size: 'max' }),
      fc.boolean(),
      async (messages, idempotent) => {
        const pattern = `job${run++}`;
        const payloads = messages.map(({ size }, n) => `${n} ${'é'.repeat(size)}`);
        const records = messages.map(({ key }, n) =>
          key ? record(payloads[n]).setKey(key).build() : payloads[n],
        );
        const client = world.client();
        await emitAll(client, pattern, records);
        const seen = new Recorder<[number, boolean, string | undefined]>();
        const handle = (data: string, context: RedisMqContext) => {
          const n = parseInt(data);
          if (messages[n]!.fails && context.getAttempt() === 1) throw new Error('Once more.');
          seen.push([n, data === payloads[n], context.getKey()]);
        };
        const { app } = await world.serve([onEvent(pattern, handle, { retry, idempotent })]);
        await seen.count(messages.length);
        await Promise.all([app.close(), client.close()]);
        expect(seen.items.sort(([left], [right]) => left - right)).toEqual(
          messages.map(({ key }, n) => [n, true, key]),
        );
      },
    );
    await fc.assert(property, { seed: 20270102, numRuns: 10, endOnFailure: true });
  });

  test('each id is stored once, as it was first emitted, unless it was cancelled', async () => {
    const step = fc.record({
      id: fc.nat(6),
      producer: fc.nat(1),
      action: fc.constantFrom('emit', 'emit', 'delay', 'cancel'),
    });
    const clients = [world.client(), world.client()];
    const property = fc.property(fc.array(step, { maxLength: 30, size: 'max' }), async (steps) => {
      const pattern = `job${run++}`;
      const model = new Map<number, { n: number; isDelayed: boolean }>();
      for (const [n, { id, producer, action }] of steps.entries()) {
        const client = clients[producer]!;
        if (action === 'cancel') {
          const isWaiting = model.get(id)?.isDelayed === true;
          expect(await client.cancel(pattern, id)).toBe(isWaiting);
          if (isWaiting) model.delete(id);
          continue;
        }
        const builder = record(n).setId(id);
        if (action === 'delay') builder.setDelay(3_600_000);
        expect(await emit(client, pattern, builder.build())).toBe(String(id));
        if (!model.has(id)) model.set(id, { n, isDelayed: action === 'delay' });
      }
      await emit(clients[0]!, pattern, 'end');
      const expected = [...model.values()].filter(({ isDelayed }) => !isDelayed).map(({ n }) => n);
      const seen = new Recorder();
      const { server } = await world.serve([onEvent(pattern, (n) => seen.push(n))]);
      expect(await seen.count(expected.length + 1)).toEqual([...expected, 'end']);
      await server.close();
    });
    await fc.assert(property, { seed: 20270102, numRuns: 15, endOnFailure: true });
  });

  test('an idempotent handler succeeds at most once per identity, and never overlaps a copy', async () => {
    const message = fc.record({ identity: fc.nat(7), turns: fc.nat(3), script: quietScript });
    const property = fc.property(
      fc.array(message, { minLength: 1, maxLength: 30, size: 'max' }),
      fc.boolean(),
      async (all, ordered) => {
        const pattern = `job${run++}`;
        const runs = all.map(() => 0);
        const busy = new Set<number>();
        const overlaps: number[] = [];
        const successes: number[] = [];
        const dead = new Set<number>();
        const handle = async ({ identity }: { identity: number }, context: RedisMqContext) => {
          const n = Number(context.getId());
          if (busy.has(identity) || successes.includes(identity)) overlaps.push(n);
          busy.add(identity);
          await turns(all[n]!.turns);
          busy.delete(identity);
          act(all[n]!.script[runs[n]!++]);
          successes.push(identity);
        };
        const extras = { idempotent: { by: 'identity' }, ordered, retry };
        const services = await Promise.all(
          range(2).map(() => world.serve([onEvent(pattern, handle, extras)])),
        );
        for (const { server } of services)
          server.on('deadLetter', ({ id }) => dead.add(Number(id)));
        const client = world.client();
        await emitAll(
          client,
          pattern,
          all.map(({ identity }, n) =>
            record({ identity })
              .setId(n)
              .setKey(n % 3)
              .build(),
          ),
        );
        // The model: a message ends as a dead letter, or its identity has succeeded.
        await until(() =>
          all.every(({ identity }, n) => dead.has(n) || successes.includes(identity)),
        );
        await until(
          async () => (await world.redis.client.keys(`mq:{${pattern}}:g:test:l*`)).length === 0,
        );
        await Promise.all([client.close(), ...services.map(({ server }) => server.close())]);
        expect(overlaps).toEqual([]);
        expect(new Set(successes).size).toBe(successes.length);
      },
    );
    await fc.assert(property, { seed: 20270102, numRuns: 8, endOnFailure: true });
  });
});
