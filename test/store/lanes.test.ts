import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { LAYOUT } from '../../lib/wire/layout.js';
import { linked, range, World } from '../support/index.js';

const world = new World();
let groups = 0;

/** A new group, and a way to run Lua in which `lanes`, `group` and the JSON `given` are at hand. */
function openGroup() {
  const groupBase = `lanes:${++groups}`;
  const { client } = world.redis;
  const run = (body: string, given: unknown = {}) => {
    const script = linked(`return function(keys, args)
      local lanes, given = require('store/lanes'), cjson.decode(args[2])
      local group = require('store/group').open(keys, args[1])
      ${body}
    end`);
    return client.eval(
      script,
      2,
      'queue',
      'base',
      JSON.stringify({ groupBase }),
      JSON.stringify(given),
    ) as Promise<any>;
  };
  return {
    run,
    laneKey: (name: string) => groupBase + LAYOUT.lane + name,
    ready: () => client.lrange(groupBase + LAYOUT.ready, 0, -1),
    count: async () => Number(await client.hget(groupBase + LAYOUT.state, 'lined')),
    append: (records: { lane: string; ref: string }[]) =>
      run(
        `for _, one in ipairs(given) do
          lanes.append(group, one.lane, lanes.packRecord(one.ref, 0, 0, 'payload'))
        end
        lanes.commit(group)`,
        records,
      ),
    /** Each record's ref and note. */
    read: (name: string): Promise<string[][]> =>
      run(
        `local found = {}
        for index, record in ipairs(redis.call('LRANGE', group.lanePrefix .. given, 0, -1)) do
          local ref, _, _, _, note = lanes.unpackRecord(record)
          found[index] = { ref, note }
        end
        return found`,
        name,
      ),
  };
}

test('however appends are spread over scripts, each lane keeps its order and is named once', async () => {
  const append = fc.record({ lane: fc.constantFrom('ka', 'kb', 'kc') });
  await fc.assert(
    fc.property(fc.array(fc.array(append), { maxLength: 4 }), async (scripts) => {
      const group = openGroup();
      let refs = 0;
      const numbered = scripts.map((script) =>
        script.map((one) => ({ ...one, ref: `${++refs}-0` })),
      );
      for (const script of numbered) await group.append(script);

      const all = numbered.flat();
      const firsts = all.filter((one) => all.find(({ lane }) => lane === one.lane) === one);
      for (const { lane } of firsts) {
        expect(await group.read(lane)).toEqual(
          all.filter((one) => one.lane === lane).map(({ ref }) => [ref]),
        );
      }
      expect(await group.ready()).toEqual(firsts.map(({ lane }) => lane));
      expect(await group.count()).toBe(all.length);
    }),
    { seed: 13, numRuns: 60 },
  );
});

test('a record keeps its counts, its note and every byte of its fields', async () => {
  const body = `local record = lanes.packRecord('1-2', 3, 4, { 'name', '\\0\\255[]' }, '{"a":1}')
    local ref, failures, crashes, fields, note = lanes.unpackRecord(record)
    return { ref, failures, crashes, fields[1], { string.byte(fields[2], 1, -1) }, note }`;
  expect(await openGroup().run(body)).toEqual(['1-2', 3, 4, 'name', [0, 255, 91, 93], '{"a":1}']);
});

test('removing records counts them off, and the last takes the lane with it', async () => {
  const group = openGroup();
  await group.append(['1-0', '2-0', '3-0'].map((ref) => ({ lane: 'ka', ref })));
  const remove = `local isUsedUp = lanes.remove(group, 'ka', lanes.firstRecords(group, 'ka', given), 0)
    lanes.commit(group)
    return isUsedUp and 'used up' or 'has more'`;
  expect(await group.run(remove, 2)).toBe('has more');
  expect(await group.read('ka')).toEqual([['3-0']]);
  expect(await group.count()).toBe(1);
  expect(await group.run(remove, 1)).toBe('used up');
  expect(await group.count()).toBe(0);
});

test.each(['+lrem', '-lrem'])(
  'with %s, a list changes at its front as an array does',
  async (rule) => {
    const { client } = world.redis;
    await client.acl('SETUSER', 'default', rule);
    world.defer(() => client.acl('SETUSER', 'default', '+lrem'));
    const change = fc.record({
      length: fc.integer({ min: 1, max: 12 }),
      skipped: fc.nat(4),
      changed: fc.array(fc.boolean(), { minLength: 1, maxLength: 12 }),
    });
    await fc.assert(
      fc.property(change, async ({ length, skipped, changed }) => {
        const [group, key] = [openGroup(), `list:${groups}`];
        const items = range(length + skipped).map(String);
        const old = items.slice(0, changed.length);
        const given = old.map((item, index) => (changed[index] ? `${item}'` : item));
        const expected = items.toSpliced(0, old.length, ...given);
        const removed = expected.slice(skipped, skipped + changed.length);
        await client.rpush(key, ...items);

        const call = `return require('store/items')[given[1]](group, given[2], given[3], given[4])`;
        await group.run(call, ['replaceFirst', key, old, given]);
        expect(await client.lrange(key, 0, -1)).toEqual(expected);
        await group.run(call, ['remove', key, removed, skipped]);
        expect(await client.lrange(key, 0, -1)).toEqual(
          expected.toSpliced(skipped, removed.length),
        );
      }),
      { seed: 14, numRuns: 60 },
    );
  },
);

test('only the retries that are due get a lane, and no more than enough', async () => {
  const group = openGroup();
  await group.run(`for number = 1, 4 do
      local record = lanes.packRecord(number .. '-0', 1, 0, 'payload')
      redis.call('ZADD', group.retriesKey, number == 1 and 9e12 or number, record)
    end
    require('store/wake')(group, 2, 1000)`);
  expect([await group.ready(), await group.read('m2-0')]).toEqual([['m2-0', 'm3-0'], [['2-0']]]);
});

test('when Redis refuses one lane, those before it are still named and counted', async () => {
  const group = openGroup();
  await world.redis.client.set(group.laneKey('kb'), 'not a list');
  await expect(group.append(['ka', 'kb'].map((lane) => ({ lane, ref: '1-0' })))).rejects.toThrow(
    'WRONGTYPE',
  );
  expect([await group.ready(), await group.count()]).toEqual([['ka'], 1]);
});
