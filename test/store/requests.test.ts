import { expect } from '@jest/globals';
import { lastValueFrom } from 'rxjs';
import {
  deferred,
  failureOf,
  onEvent,
  onRequest,
  range,
  Recorder,
  scenario,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

/** The payloads that Redis holds for the pattern "job", oldest first. */
async function stored({ redis: { client }, mode }: Harness) {
  if (mode === 'list')
    return (await client.lrange('job', 0, -1))
      .reverse()
      .map((text) => JSON.parse(text.split('\n')[1]));
  return (await client.xrange('job', '-', '+')).map(([, fields]) => JSON.parse(fields[1]));
}

async function expectLeft(world: Harness, payloads: unknown[]) {
  await until(async () => (await stored(world)).length <= payloads.length, { timeoutMs: 60_000 });
  expect(await stored(world)).toEqual(payloads);
}

const STREAMS = { modes: ['streams' as const] };

scenario(
  'answered requests are removed long before their deadline, and leave no keys',
  async (world) => {
    await world.serve([onRequest('job', (n) => n)]);
    const client = world.client({ timeoutMs: 3_600_000 });
    await Promise.all(range(3000).map((n) => lastValueFrom(client.send('job', n))));
    await expectLeft(world, []);
    await until(async () => (await world.redis.client.keys('*request*')).length === 0);
  },
  STREAMS,
);

scenario(
  'events among them stay, and so does a request that some group has yet to answer',
  async (world) => {
    const gate = deferred();
    world.defer(gate.resolve);
    await world.serve([onRequest('job', (data) => data)]);
    await world.serve([onRequest('job', (data) => (data === 'slow' ? gate.promise : data))], {
      group: 'slow',
      gracePeriod: 0,
    });
    const client = world.client({ timeoutMs: 3_600_000 });
    const send = (data: string) => lastValueFrom(client.send('job', data));
    await Promise.all([
      send('a'),
      world.emitJobs(['event'], client),
      send('b'),
      send('slow'),
      send('c'),
    ]);
    await client.close();
    await expectLeft(world, ['event', 'slow']);
    gate.resolve();
    await expectLeft(world, ['event']);
  },
  STREAMS,
);

scenario(
  'so do events between requests that come one at a time',
  async (world) => {
    await world.serve([onRequest('job', (data) => data)]);
    const client = world.client();
    for (const n of range(300)) {
      await lastValueFrom(client.send('job', 'secret'));
      if (n % 10 === 0) await world.emitJobs([n / 10]);
    }
    await expectLeft(world, range(30));
  },
  STREAMS,
);

scenario(
  "another program's request is removed once it is answered",
  async (world) => {
    await world.serve([onRequest('job', (data) => data)]);
    await world.redis.client.xadd(
      'job',
      '*',
      'redis-mq:1',
      '1',
      'meta',
      '{"replyTo":"java","requestId":"7"}',
    );
    await expectLeft(world, []);
    expect(await world.redis.client.llen('mq:inbox:java')).toBe(1);
  },
  STREAMS,
);

scenario(
  'requests that nobody answers are removed after their deadline, and no sooner',
  async (world) => {
    const [hasty, patient] = [
      world.client({ timeoutMs: 3000 }),
      world.client({ timeoutMs: 3_600_000 }),
    ];
    await world.emitJobs(range(2000));
    patient.send('job', 'patient').subscribe({ error: () => {} });
    await until(async () => (await stored(world)).length > 2000);
    await Promise.all(range(2000).map(() => failureOf(lastValueFrom(hasty.send('job', 'secret')))));
    await expectLeft(world, [...range(2000), 'patient']);
  },
);

scenario(
  'if their caller has gone, the next process removes them, whatever its patterns',
  async (world) => {
    const client = world.client({ timeoutMs: 2000 });
    await failureOf(lastValueFrom(client.send('job', 'secret')));
    await client.close();
    expect(await stored(world)).toEqual(['secret']);
    await world.serve([onEvent('other', () => {})]);
    await expectLeft(world, []);
  },
);

scenario('a request outlives the sweeps that pass while it waits', async (world) => {
  const client = world.client({ timeoutMs: 3_600_000 });
  const replies = new Recorder();
  client.send('job', 21).subscribe((reply) => replies.push(reply));
  await until(async () => (await world.redis.client.zcount('mq:{job}:requests', 1, '+inf')) === 1);
  await world.serve([onRequest('job', (n) => n * 2)]);
  expect(await replies.count(1)).toEqual([42]);
});

for (const ordered of [false, true]) {
  scenario(
    `copies that a service left behind lose their payload; ordered: ${ordered}`,
    async (world) => {
      const child = await world.spawn({
        hang: true,
        isRequestHandler: true,
        extras: { ordered },
        options: { gracePeriod: 0 },
      });
      const client = world.client({ timeoutMs: 4000 });
      for (const n of range(20)) client.send('job', `secret ${n}`).subscribe({ error: () => {} });
      await child.seen('start').count(1);
      await child.end(ordered ? 'SIGKILL' : 'SIGTERM');
      const { client: redis } = world.redis;
      const copies = async () => {
        const keys = await redis.keys('*:line:*');
        const lines = keys.map((key) => redis.lrange(key, 0, -1));
        const held = (await redis.keys('*:elements:*')).map((key) => redis.hvals(key));
        return (await Promise.all([...lines, ...held])).join();
      };
      expect(await copies()).toContain('secret');
      await until(async () => !(await copies()).includes('secret'), { timeoutMs: 60_000 });
      await world.serve([onRequest('job', () => {}, { ordered })]);
      await world.drained();
      expect(await world.deadLetters()).toEqual([]);
    },
  );
}
