import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { LAYOUT } from '../../lib/wire/layout.js';
import { linked, World } from '../support/index.js';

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
    retries: () => client.zrange(groupBase + LAYOUT.retries, '0', '-1'),
    count: async () => Number(await client.hget(groupBase + LAYOUT.state, 'lined')),
    append: (records: { lane: string; ref: string; delayMs?: number }[]) =>
      run(
        `for _, one in ipairs(given) do
          lanes.append(one.lane, lanes.packRecord(one.ref, 0, 0, 'payload'), one.delayMs or 0)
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
  const append = fc.record({
    lane: fc.constantFrom('ka', 'kb', 'kc'),
    delayMs: fc.constantFrom(0, 60_000),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(fc.array(append), { maxLength: 4 }), async (scripts) => {
      const group = openGroup();
      let refs = 0;
      const numbered = scripts.map((script) =>
        script.map((one) => ({ ...one, ref: `${++refs}-0` })),
      );
      for (const script of numbered) await group.append(script);

      const all = numbered.flat();
      const firsts = all.filter((one) => all.find(({ lane }) => lane === one.lane) === one);
      const namesOf = (delayMs: number) =>
        firsts.filter((one) => one.delayMs === delayMs).map(({ lane }) => lane);
      for (const { lane } of firsts) {
        expect(await group.read(lane)).toEqual(
          all.filter((one) => one.lane === lane).map(({ ref }) => [ref]),
        );
      }
      expect(await group.ready()).toEqual(namesOf(0));
      expect((await group.retries()).sort()).toEqual(namesOf(60_000).sort());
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
  const remove = `local isUsedUp = lanes.removeFirst(group, 'ka', given)
    lanes.commit(group)
    return { isUsedUp and 'used up' or 'has more', (lanes.headRef(group, 'ka')) }`;
  expect(await group.run(remove, 2)).toEqual(['has more', '3-0']);
  expect(await group.count()).toBe(1);
  expect(await group.run(remove, 1)).toEqual(['used up', null]);
  expect(await group.count()).toBe(0);
});

test('a note reaches its own follower, past one that has none', async () => {
  const group = openGroup();
  await group.append(['1-0', '2-0', '3-0'].map((ref) => ({ lane: 'ka', ref })));
  await group.run(`lanes.annotateFollowers(group, 'ka', 2, given)`, { '3-0': 'noted' });
  expect(await group.read('ka')).toEqual([['1-0'], ['2-0'], ['3-0', 'noted']]);
});

test('only the lanes that are due wake', async () => {
  const group = openGroup();
  await group.append(['ma', 'mb'].map((lane) => ({ lane, ref: '1-0', delayMs: 60_000 })));
  await group.run(`redis.call('ZADD', group.retriesKey, 1, 'mb') lanes.wakeDue(group)`);
  expect([await group.ready(), await group.retries()]).toEqual([['mb'], ['ma']]);
});

test('when Redis refuses one lane, those before it are still named and counted', async () => {
  const group = openGroup();
  await world.redis.client.set(group.laneKey('kb'), 'not a list');
  await expect(group.append(['ka', 'kb'].map((lane) => ({ lane, ref: '1-0' })))).rejects.toThrow(
    'WRONGTYPE',
  );
  expect([await group.ready(), await group.count()]).toEqual([['ka'], 1]);
});
