import { expect } from '@jest/globals';
import { lastValueFrom } from 'rxjs';
import { onEvent, onRequest } from '../support/app.js';
import { deferred, Recorder, until } from '../support/wait.js';
import { range } from '../support/world.js';
import { failureOf, scenario } from './support/scene.js';
import type { Scene } from './support/scene.js';

/** The payloads that Redis holds for the pattern "job", oldest first. */
async function stored({ redis: { client }, mode }: Scene) {
  if (mode === 'list')
    return (await client.lrange('job', 0, -1))
      .reverse()
      .map((text) => JSON.parse(text.split('\n')[1]));
  return (await client.xrange('job', '-', '+')).map(([, fields]) => JSON.parse(fields[1]));
}

async function expectLeft(scene: Scene, payloads: unknown[]) {
  await until(async () => (await stored(scene)).length <= payloads.length, { timeoutMs: 60_000 });
  expect(await stored(scene)).toEqual(payloads);
}

const STREAMS = { modes: ['streams' as const] };

scenario(
  'answered requests are removed long before their deadline, and leave no keys',
  async (scene) => {
    await scene.serve([onRequest('job', (n) => n)]);
    const client = scene.client({ timeoutMs: 3_600_000 });
    await Promise.all(range(3000).map((n) => lastValueFrom(client.send('job', n))));
    await expectLeft(scene, []);
    await until(async () => (await scene.redis.client.keys('*request*')).length === 0);
  },
  STREAMS,
);

scenario(
  'events among them stay, and so does a request that some group has yet to answer',
  async (scene) => {
    const gate = deferred();
    scene.defer(gate.resolve);
    await scene.serve([onRequest('job', (data) => data)]);
    await scene.serve([onRequest('job', (data) => (data === 'slow' ? gate.promise : data))], {
      group: 'slow',
      gracePeriod: 0,
    });
    const client = scene.client({ timeoutMs: 3_600_000 });
    const send = (data: string) => lastValueFrom(client.send('job', data));
    await Promise.all([
      send('a'),
      scene.emit(['event'], client),
      send('b'),
      send('slow'),
      send('c'),
    ]);
    await client.close();
    await expectLeft(scene, ['event', 'slow']);
    gate.resolve();
    await expectLeft(scene, ['event']);
  },
  STREAMS,
);

scenario(
  'so do events between requests that come one at a time',
  async (scene) => {
    await scene.serve([onRequest('job', (data) => data)]);
    const client = scene.client();
    for (const n of range(300)) {
      await lastValueFrom(client.send('job', 'secret'));
      if (n % 10 === 0) await scene.emit([n / 10]);
    }
    await expectLeft(scene, range(30));
  },
  STREAMS,
);

scenario(
  "another program's request is removed once it is answered",
  async (scene) => {
    await scene.serve([onRequest('job', (data) => data)]);
    await scene.redis.client.xadd(
      'job',
      '*',
      'redis-mq:1',
      '1',
      'meta',
      '{"replyTo":"java","requestId":"7"}',
    );
    await expectLeft(scene, []);
    expect(await scene.redis.client.llen('mq:inbox:java')).toBe(1);
  },
  STREAMS,
);

scenario(
  'requests that nobody answers are removed after their deadline, and no sooner',
  async (scene) => {
    const [hasty, patient] = [
      scene.client({ timeoutMs: 3000 }),
      scene.client({ timeoutMs: 3_600_000 }),
    ];
    await scene.emit(range(2000));
    patient.send('job', 'patient').subscribe({ error: () => {} });
    await until(async () => (await stored(scene)).length > 2000);
    await Promise.all(range(2000).map(() => failureOf(lastValueFrom(hasty.send('job', 'secret')))));
    await expectLeft(scene, [...range(2000), 'patient']);
  },
);

scenario(
  'if their caller has gone, the next process removes them, whatever its patterns',
  async (scene) => {
    const client = scene.client({ timeoutMs: 2000 });
    await failureOf(lastValueFrom(client.send('job', 'secret')));
    await client.close();
    expect(await stored(scene)).toEqual(['secret']);
    await scene.serve([onEvent('other', () => {})]);
    await expectLeft(scene, []);
  },
);

scenario('a request outlives the sweeps that pass while it waits', async (scene) => {
  const client = scene.client({ timeoutMs: 3_600_000 });
  const replies = new Recorder();
  client.send('job', 21).subscribe((reply) => replies.push(reply));
  await until(async () => (await scene.redis.client.zcount('mq:{job}:requests', 1, '+inf')) === 1);
  await scene.serve([onRequest('job', (n) => n * 2)]);
  expect(await replies.count(1)).toEqual([42]);
});

for (const ordered of [false, true]) {
  scenario(
    `copies that a service left behind lose their payload; ordered: ${ordered}`,
    async (scene) => {
      const child = await scene.spawn({
        hang: true,
        isRequestHandler: true,
        extras: { ordered },
        options: { gracePeriod: 0 },
      });
      const client = scene.client({ timeoutMs: 4000 });
      for (const n of range(20)) client.send('job', `secret ${n}`).subscribe({ error: () => {} });
      await child.seen('start').count(1);
      await child.end(ordered ? 'SIGKILL' : 'SIGTERM');
      const { client: redis } = scene.redis;
      const copies = async () => {
        const keys = [...(await redis.keys('*:line:*')), ...(await redis.keys('*:backup:*'))];
        return (await Promise.all(keys.map((key) => redis.lrange(key, 0, -1)))).join();
      };
      expect(await copies()).toContain('secret');
      await until(async () => !(await copies()).includes('secret'), { timeoutMs: 60_000 });
      await scene.serve([onRequest('job', () => {}, { ordered })]);
      await scene.drained();
      expect(await scene.deadLetters()).toEqual([]);
    },
  );
}
