import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { parseExactly } from '../../lib/core/json.js';
import { linked, World } from '../support/index.js';

const world = new World();
const SEEDED = { seed: 12, numRuns: 3000 };

/** JSON text, and what JSON.parse would make of it if integers of any size were exact. */
interface Sample {
  text: string;
  value: any;
}

const NAMES = ['id', 'a', 'id.a', '0', 'é', '"id":', 'x\\'];
const space = fc.constantFrom('', '', '', '', ' ', '\n\t');
const escapeAll = (text: string) =>
  `"${text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)}"`;
const spelt = (texts: fc.Arbitrary<string>) =>
  fc
    .tuple(texts, fc.nat(5))
    .map(([value, way]) => ({ value, text: way === 0 ? escapeAll(value) : JSON.stringify(value) }));

const pieces = fc.constantFrom(
  '"',
  '\\',
  '{',
  ',"id":1,',
  '😀',
  '\ud800',
  '\udfff',
  '\0',
  'é',
  '\\ud800',
  ':12345678901234567890',
  'a',
);
const scalar: fc.Arbitrary<Sample> = fc.oneof(
  spelt(fc.array(pieces, { maxLength: 3 }).map((parts) => parts.join(''))),
  fc
    .oneof(fc.bigInt(-200n, 200n), fc.bigInt(-(2n ** 70n), 2n ** 70n))
    .map((value) => ({ value, text: String(value) })),
  fc
    .constantFrom(
      'true',
      'false',
      'null',
      '150.0',
      '1.5e2',
      '-0.25',
      '0.1',
      '1e30',
      '1E+30',
      '0.12345678901234567890',
    )
    .map((text) => ({ text, value: JSON.parse(text) })),
);

const { object } = fc.letrec<{ any: Sample; array: Sample; object: Sample }>((tie) => ({
  any: fc.oneof(
    { maxDepth: 3 },
    { arbitrary: scalar, weight: 3 },
    { arbitrary: tie('object'), weight: 2 },
    tie('array'),
  ),
  array: fc.array(tie('any'), { maxLength: 2 }).map((items) => ({
    text: `[${items.map(({ text }) => text).join()}]`,
    value: items.map(({ value }) => value),
  })),
  object: fc
    .array(fc.tuple(spelt(fc.constantFrom('id', 'id', ...NAMES)), space, space, tie('any')), {
      maxLength: 4,
    })
    .map((members) => ({
      text: `{${members.map(([name, before, after, { text }]) => `${name.text}${before}:${after}${text}${before}`).join()}}`,
      value: Object.fromEntries(members.map(([name, , , { value }]) => [name.value, value])),
    })),
}));

function mapIntegers(value: any, change: (integer: bigint) => unknown): unknown {
  if (typeof value === 'bigint') return change(value);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => mapIntegers(item, change));
  return Object.fromEntries(
    Object.entries(value).map(([name, member]) => [name, mapIntegers(member, change)]),
  );
}

function follow(value: any, path: string): unknown {
  if (typeof value !== 'object' || value === null) return undefined;
  const [name, ...rest] = path.split('.');
  return path in value || rest.length === 0 ? value[path] : follow(value[name], rest.join('.'));
}

test('parseExactly differs from JSON.parse only in integers whose digits would change', async () => {
  const exactly = (integer: bigint) =>
    String(Number(integer)) === String(integer) ? Number(integer) : String(integer);
  await fc.assert(
    fc.property(fc.oneof(object, scalar), ({ text, value }) => {
      expect(mapIntegers(value, Number)).toEqual(JSON.parse(text));
      expect(parseExactly(text)).toEqual(mapIntegers(value, exactly));
    }),
    SEEDED,
  );
});

test('the Lua field reader finds what JSON.parse finds', async () => {
  const script = linked(
    `return function(_, args) return require('wire/json').member(args[1], args[2]) end`,
  );
  const sha = (await world.redis.client.script('LOAD', script)) as string;
  const paths = fc.constantFrom('id', 'id', 'id.id', 'a.id', 'a.0', 'id.a.id', ...NAMES);
  // A lone surrogate has no UTF-8 form, and is kept apart by a byte that UTF-8 lacks.
  const bytesOf = (text: string) =>
    Buffer.concat(
      [...text].map((unit) =>
        unit.isWellFormed()
          ? Buffer.from(unit)
          : Buffer.from(`\xff${unit.charCodeAt(0).toString(16)}`, 'latin1'),
      ),
    );
  await fc.assert(
    fc.property(object, paths, async ({ text, value }, path) => {
      const found = (await world.redis.client.callBuffer(
        'EVALSHA',
        sha,
        0,
        text,
        path,
      )) as Buffer | null;
      const expected = follow(value, path);
      if (typeof expected === 'object' || expected === undefined) expect(found).toBeNull();
      else if (typeof expected === 'number' && !Number.isSafeInteger(expected))
        expect(Number(found)).toBe(expected);
      else expect(found).toEqual(bytesOf(String(expected)));
    }),
    SEEDED,
  );
});
