import { describe, expect, test } from '@jest/globals';
import { RedisMqAdmin, RetryLaterException } from 'nestjs-redis-mq';
import type { RedisMqTailRequest } from 'nestjs-redis-mq';
import {
  abandon,
  deferred,
  expectStats,
  onEvent,
  poison,
  QUEUE,
  range,
  Recorder,
  World,
} from '../support/index.js';

const world = new World();

async function record(options = {}) {
  const seen = new Recorder();
  await world.serve([onEvent('job', (data) => seen.push(data))], options);
  return seen;
}

async function stored(request: Partial<RedisMqTailRequest>) {
  const found = [];
  const messages = world.admin().tail({ pattern: 'job', follow: false, ...request });
  for await (const { data } of messages) found.push(data);
  return found;
}

describe.each(['streams', 'list'] as const)('on %s', (mode) => {
  test('a pause holds running and new replicas until the resume', async () => {
    const admin = world.admin();
    const first = await record({ mode });
    await admin.pause(QUEUE);
    const second = await record({ mode });
    await world.emitJobs(range(10), world.client({ mode }));
    await expectStats(world, { paused: true, waiting: 10, running: 0, consumers: 2 });
    expect([...first.items, ...second.items]).toEqual([]);
    await admin.resume(QUEUE);
    await admin.drained(QUEUE);
    expect([...first.items, ...second.items].sort()).toEqual(range(10));
  });

  test('removeGroup refuses live consumers and owed messages, then leaves no key', async () => {
    const run = (data: number) => {
      if (data === 0) poison(data);
      if (data > 5) throw new RetryLaterException(600_000);
    };
    const { app } = await world.serve([onEvent('job', run, { idempotent: true })], { mode });
    await world.emitJobs(range(706), world.client({ mode }));
    await expectStats(world, { retrying: 700, dead: 1, running: 0 });
    const admin = world.admin();
    await expect(admin.removeGroup({ ...QUEUE, force: true })).rejects.toThrow(/live consumers/);
    await app.close();
    await expect(admin.removeGroup(QUEUE)).rejects.toThrow(/700 retrying.*1 dead.*"force"/);
    await admin.replay(QUEUE);
    await admin.removeGroup({ ...QUEUE, force: true });
    expect(await world.redis.client.keys('*:g:*')).toEqual([]);
    expect(await admin.stats()).toMatchObject([{ group: null }]);
  });

  test.each([false, true])(
    'what a cut-off consumer held (ordered: %p) is counted, and removed with its group',
    async (ordered) => {
      const proxy = await world.proxy();
      const [release, seen] = [deferred(), new Recorder()];
      const hold = onEvent('job', (data) => (seen.push(data), release.promise), { ordered });
      await world.serve([hold], { mode, connection: proxy.url });
      world.defer(() => (release.resolve(), proxy.heal()));
      await world.emitJobs([1], world.client({ mode }));
      await seen.count(1);
      proxy.refuse();
      proxy.cut();
      await expectStats(world, { running: 1, waiting: 0, consumers: 0 });
      await world.admin().removeGroup({ ...QUEUE, force: true });
      expect(await world.redis.client.keys('*:g:*')).toEqual([]);
    },
  );

  test('tail shows the newest messages and takes none', async () => {
    await world.emitJobs(range(5), world.client({ mode }));
    expect(await stored({ last: 2 })).toEqual([3, 4]);
    expect(await stored({ last: 50 })).toEqual(range(5));
    expect(await stored({ last: 0 })).toEqual([]);
    expect(await (await record({ mode })).count(5)).toEqual(range(5));
  });
});

test("a list's group is renamed by removing it, and what waits goes to the new one", async () => {
  await abandon(world, [], { mode: 'list' });
  await world.emitJobs([1], world.client({ mode: 'list' }));
  await expect(world.admin().removeGroup(QUEUE)).rejects.toThrow(/stays for the next group/);
  await world.admin().removeGroup({ ...QUEUE, force: true });
  expect(await (await record({ mode: 'list', group: 'new' })).count(1)).toEqual([1]);
});

test('removing a group spares one whose name starts alike', async () => {
  const options = { idempotent: true };
  const { app } = await world.serve([onEvent('job', () => {}, options)], { group: 't*' });
  await world.serve([onEvent('job', () => {}, options)]);
  await world.emitJobs([1], world.client());
  const admin = world.admin();
  await Promise.all([admin.drained(QUEUE), admin.drained({ ...QUEUE, group: 't*' })]);
  await app.close();
  await admin.removeGroup({ ...QUEUE, group: 't*' });
  expect(await world.redis.client.keys('*:done:*')).toEqual([expect.stringContaining(':test:')]);
});

test("another program's group can be removed, but not paused", async () => {
  await world.redis.client.xgroup('CREATE', 'job', 'test', '$', 'MKSTREAM');
  await expect(world.admin().pause(QUEUE)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  await world.admin().removeGroup(QUEUE);
  expect(await world.redis.client.xinfo('GROUPS', 'job')).toEqual([]);
});

describe('seek', () => {
  const DAY = Date.UTC(2020, 0, 2);

  test('runs history again from an id, a time or the start', async () => {
    for (const n of range(4)) await world.redis.client.xadd('job', `${DAY + n}-0`, 'n', n);
    const seen = await record();
    const admin = world.admin();
    const again = async (to: Date | number | string) => {
      await admin.drained(QUEUE);
      seen.items.length = 0;
      await admin.seek({ ...QUEUE, to });
      await admin.drained(QUEUE);
      return seen.items.map((data) => (data as { n: string }).n).join('');
    };
    expect(await again(`${DAY + 2}-0`)).toBe('23');
    expect(await again(`${DAY + 2}-1`)).toBe('3');
    expect(await again(new Date(DAY + 1))).toBe('123');
    expect(await again(DAY + 3)).toBe('3');
    expect(await again('2020-01-02T00:00:00.002Z')).toBe('23');
    expect(await again('oldest')).toBe('0123');
  });

  test.each(['newest', '2999-01-01'])('to %s skips the backlog and nothing later', async (to) => {
    await abandon(world);
    await world.emitJobs([1, 2], world.client());
    await world.admin().seek({ ...QUEUE, to });
    await world.emitJobs([3], world.client());
    expect(await (await record()).count(1)).toEqual([3]);
  });

  test('back over a running message leaves nothing stuck', async () => {
    const [release, seen] = [deferred(), new Recorder()];
    await world.serve([onEvent('job', (data) => (seen.push(data), data === 1 && release.promise))]);
    world.defer(release.resolve);
    await world.emitJobs([1, 2], world.client());
    await seen.count(2);
    await world.admin().seek({ ...QUEUE, to: 'oldest' });
    await seen.count(3);
    release.resolve();
    await world.admin().drained({ ...QUEUE, timeoutMs: 10_000 });
    expect(seen.items.filter((data) => data === 2)).toHaveLength(2);
  });

  test.each(['yesterday', '', '2027-02-30', -1, 1.5, new Date(NaN), `${2n ** 64n}-0`])(
    'refuses %p',
    async (to) => {
      await expect(world.admin().seek({ ...QUEUE, to })).rejects.toThrow(/"to" must be/);
    },
  );
});

test('a list refuses seek and a tail that follows, by name', async () => {
  await abandon(world, [], { mode: 'list' });
  const refusal = { code: 'UNSUPPORTED', message: expect.stringContaining('mode "list"') };
  await expect(world.admin().seek({ ...QUEUE, to: 'oldest' })).rejects.toMatchObject(refusal);
  await expect(stored({ follow: true })).rejects.toMatchObject(refusal);
});

test('tail follows a stream until its signal aborts', async () => {
  await world.emitJobs([-2, -1], world.client());
  const [stop, seen] = [new AbortController(), [] as unknown[]];
  for await (const { data } of world
    .admin()
    .tail({ pattern: 'job', last: 1, signal: stop.signal })) {
    if (seen.push(data) === 1) await world.emitJobs(range(600), world.client());
    if (data === 599) stop.abort();
  }
  expect(seen).toEqual([-1, ...range(600)]);
});

test('an unknown pattern or group is named, and nothing is created for it', async () => {
  await abandon(world);
  const before = await world.redis.client.dbsize();
  const admin = world.admin();
  await expect(admin.pause({ ...QUEUE, pattern: 'jbo' })).rejects.toThrow(/pattern "jbo"/);
  await expect(admin.replay({ ...QUEUE, group: 'tset' })).rejects.toMatchObject({
    code: 'NOT_FOUND',
    message: 'Pattern "job" has no group "tset". Its groups are "test".',
  });
  await expect(admin.resume({ pattern: 'job' } as never)).rejects.toThrow(/"group" is required/);
  expect(await world.redis.client.dbsize()).toBe(before);
});

test('options are checked, and a closed admin refuses calls', async () => {
  expect(() => new RedisMqAdmin({ host: 'a' } as never)).toThrow(/under `connection`/);
  expect(() => new RedisMqAdmin('redis://:secret@a' as never)).toThrow(/must be an object/);
  expect(() => new RedisMqAdmin({ timeoutMs: 0 })).toThrow(/"timeoutMs"/);
  const admin = world.admin();
  await admin.close();
  await expect(admin.stats()).rejects.toMatchObject({ code: 'CLOSED' });
});
