import { describe, expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { toBody } from '../../lib/core/message.js';
import { retryDelayMs } from '../../lib/features/retry/backoff.js';
import { decodeFields, looksLikeEnvelope, MARKER, toListElement } from '../../lib/wire/envelope.js';
import { Keys } from '../../lib/wire/keys.js';
import { PackedReader, toField } from '../../lib/wire/packed-reader.js';
import { startRedis, World } from '../support/index.js';

const SEEDED = { seed: 20270102, numRuns: 300 };
const text = fc.string({ unit: 'grapheme' });
const awkward = fc.string({
  unit: fc.constantFrom('{', '}', ':', '%', 'g', 'a', '3A', '中'),
  minLength: 1,
  maxLength: 6,
});
const bytes = fc.uint8Array().map((array) => Buffer.from(array));
/** As a value comes back from Redis. */
const stored = (field: string | Buffer) => toField(Buffer.from(field));

describe('the envelope', () => {
  test('any payload and meta come back as they went in, from a stream and from a list', async () => {
    const meta = fc.record({
      id: text,
      key: text,
      headers: fc.dictionary(text, text, { noNullPrototype: true }),
    });
    const property = fc.property(fc.oneof(fc.jsonValue(), bytes), meta, (data, { ...given }) => {
      const body = toBody(data);
      const full = { ...given, bytes: Buffer.isBuffer(body) || undefined };
      const expected = Buffer.isBuffer(data) ? data : JSON.parse(JSON.stringify(data));
      for (const fields of [
        [MARKER, body, 'meta', JSON.stringify(full)],
        [toListElement(body, full)],
      ]) {
        const message = decodeFields('ref', fields.map(stored));
        expect(message.data).toEqual(expected);
        expect([message.id, message.key, JSON.stringify(message.headers)]).toEqual([
          given.id,
          given.key,
          JSON.stringify(given.headers),
        ]);
      }
    });
    await fc.assert(property, SEEDED);
  });

  test('any foreign entry is an object of exactly its fields', async () => {
    const name = fc.oneof(text, fc.constantFrom('data', 'id', 'meta', '__proto__', 'constructor'));
    const entries = fc.uniqueArray(fc.tuple(name, text), {
      minLength: 1,
      selector: ([key]) => key,
    });
    const property = fc.property(entries, (pairs) => {
      fc.pre(!looksLikeEnvelope(pairs[0]![0]));
      const { data } = decodeFields('ref', pairs.flat());
      expect(new Map(Object.entries(data as object))).toEqual(new Map(pairs));
      expect(Object.getPrototypeOf(data)).toBe(Object.prototype);
    });
    await fc.assert(property, SEEDED);
  });
});

describe('replies that scripts pack', () => {
  const world = new World();

  test('any bytes and counts are read back exactly', async () => {
    const sized = fc
      .constantFrom(0, 31, 32, 255, 256, 65_535, 65_536)
      .map((size) => Buffer.alloc(size, 'x'));
    const values = fc.array(
      fc.oneof(
        bytes,
        sized,
        text.map((value) => Buffer.from(`${value}\uFFFD`)),
      ),
      { maxLength: 20, size: 'max' },
    );
    const count = fc.oneof(fc.nat(300), fc.nat(), fc.integer({ min: 2 ** 32, max: 2 ** 45 }));
    const lua = 'local count = tonumber(table.remove(ARGV)) return cmsgpack.pack(ARGV, count)';
    const property = fc.property(values, count, async (given, number) => {
      const packed = await world.redis.client.callBuffer('EVAL', lua, 0, ...given, number);
      const reader = new PackedReader(packed as Buffer);
      const read = Array.from({ length: reader.arrayLength() }, () =>
        Buffer.from(reader.field()).toString('hex'),
      );
      expect(read).toEqual(given.map((value) => value.toString('hex')));
      expect(reader.count()).toBe(number);
    });
    await fc.assert(property, { ...SEEDED, numRuns: 60 });
  });
});

describe('key names', () => {
  test("a pattern's helper keys are in the slot of its queue, by Redis's own count", async () => {
    const redis = await startRedis({ args: ['--cluster-enabled', 'yes'] });
    const slotOf = (key: string) => redis.client.cluster('KEYSLOT', key);
    const property = fc.property(
      fc.constantFrom('', 'app:', '{app}:', 'a}'),
      awkward,
      awkward,
      async (prefix, pattern, group) => {
        const keys = new Keys(prefix, 0);
        expect(await slotOf(`${keys.groupBase(pattern, group)}:line:${group}`)).toBe(
          await slotOf(keys.queue(pattern)),
        );
      },
    );
    await fc.assert(property, SEEDED).finally(() => redis.stop());
  });

  test('no pattern or group can spell a key of another', async () => {
    const keys = new Keys('', 0);
    const queues = fc.uniqueArray(fc.tuple(awkward, awkward), {
      minLength: 40,
      maxLength: 40,
      selector: (pair) => JSON.stringify(pair),
    });
    const property = fc.property(queues, (pairs) => {
      const bases = pairs.map(([pattern, group]) => `${keys.groupBase(pattern, group)}:`);
      expect(
        bases.filter((base, index) =>
          bases.some((other, place) => place !== index && other.startsWith(base)),
        ),
      ).toEqual([]);
    });
    await fc.assert(property, SEEDED);
  });
});

test('a retry delay is within a quarter of the doubled time, and never above maxMs', async () => {
  const random = fc.double({ min: 0, max: 1, maxExcluded: true, noNaN: true });
  const property = fc.property(
    fc.nat(10_000),
    fc.nat(1e7),
    fc.integer({ min: 1, max: 5000 }),
    random,
    (initialMs, extra, failures, chance) => {
      const maxMs = initialMs + extra;
      let doubled = initialMs;
      for (let count = 1; count < failures; count++) doubled = Math.min(doubled * 2, maxMs);
      const delay = retryDelayMs({ attempts: 1, initialMs, maxMs }, failures, chance);
      expect(delay).toBeGreaterThanOrEqual(Math.floor(doubled * 0.75));
      expect(delay).toBeLessThanOrEqual(Math.min(Math.ceil(doubled * 1.25), maxMs));
    },
  );
  await fc.assert(property, SEEDED);
});
