import { describe, expect, test } from '@jest/globals';
import type { RedisMqClient, RedisMqContext } from 'nestjs-redis-mq';
import {
  emitAll,
  onEvent,
  range,
  record,
  Recorder,
  startCluster,
  STORED_MODES,
  until,
  World,
} from '../support/index.js';

const COUNT = 300;

const LISTED_TO_EXPIRE = `local keys = {}
for _, expiries in ipairs(redis.call('KEYS', '*:expiries')) do
  for _, batch in ipairs(redis.call('ZRANGE', expiries, 0, -1)) do
    local prefix, names = cmsgpack.unpack(batch)
    for _, name in ipairs(type(names) == 'table' and names or { '' }) do keys[#keys + 1] = prefix .. name end
  end
end
return keys`;

/** A pipeline that uses every feature: delay and dedupe in, then order, forward, rate limit and batch. */
function pipeline() {
  const done = new Recorder<number>();
  const flaky = (next: string) => (n: number, context: RedisMqContext) => {
    if (n % 50 === 0 && context.getAttempt() === 1) throw new Error('once');
    context.forward(next, record(n).setId(`again-${n}`).build());
  };
  const retry = { initialMs: 5 };
  const methods = [
    onEvent('in', flaky('{"step":2}'), { ordered: true, idempotent: { windowMs: 200 }, retry }),
    onEvent({ step: 2 }, flaky('out'), { rateLimit: { max: 100, perMs: 50 }, retry }),
    onEvent('out', (items) => done.push(...items), { batch: { size: 16, waitMs: 10 } }),
  ];
  const run = async (client: RedisMqClient) => {
    const records = range(COUNT).map((n) =>
      record(n)
        .setId(n)
        .setKey(n % 100)
        .setDelay(n % 20)
        .build(),
    );
    await emitAll(client, 'in', [...records, ...records]);
    expect((await done.count(COUNT)).sort((a, b) => a - b)).toEqual(range(COUNT));
  };
  return { methods, run };
}

describe.each(STORED_MODES)('all features together on %s', (mode) => {
  const world = new World({ mode });

  test('no helper key outlives its window', async () => {
    const { methods, run } = pipeline();
    await world.serve(methods);
    await run(world.client());
    const { client } = world.redis;
    const lasting = async () => {
      const keys = await client.keys('*');
      const ttls = await Promise.all(keys.map((key) => client.pttl(key)));
      const listed = (await client.eval(LISTED_TO_EXPIRE, 0)) as string[];
      return keys.filter((key, index) => ttls[index] === -1 && !listed.includes(key));
    };
    const perPattern =
      /^(in|out|\{"step":2\}|mq:patterns)$|:(mode|info|groups|expiries|g:test:(consumers|presence|state))$/;
    await until(async () => (await lasting()).every((key) => perPattern.test(key)));
    expect((await lasting()).length).toBeLessThanOrEqual(3 * 8 + 1);
  });

  test('on Cluster', async () => {
    const cluster = await startCluster({ replicas: false });
    world.defer(() => cluster.stop());
    const { methods, run } = pipeline();
    await Promise.all(
      range(2).map(() => world.serve(methods, { connection: cluster.connection() })),
    );
    await run(world.client({ connection: cluster.connection() }));
    expect(world.logs.items.filter((line) => !line.includes('failed on attempt'))).toEqual([]);
  });
});
