import { expect, test } from '@jest/globals';
import {
  hostedProxy,
  onEvent,
  onRequest,
  range,
  record,
  Recorder,
  until,
  World,
} from '../support/index.js';

const world = new World();
const LIMIT = 1024;

test('flat messages with many fields are sent in small commands', async () => {
  const host = await hostedProxy(world);
  const fields = Object.fromEntries(range(40).map((index) => [`f${index}`, index]));
  await world.emitJobs(range(500).map(() => record(fields).setFlat().build()));
  expect(await world.redis.client.xlen('job')).toBe(500);
  expect(host.mostArguments).toBeLessThan(LIMIT);
});

test('many patterns are read with small commands', async () => {
  const host = await hostedProxy(world);
  const seen = new Recorder();
  await world.serve(range(600).map((index) => onEvent(`p${index}`, (data) => seen.push(data))));
  await until(() => host.mostArguments > 900);
  await Promise.all([world.emit('p0', 0), world.emit('p599', 599)]);
  await seen.count(2);
  expect(host.mostArguments).toBeLessThan(LIMIT);
});

test("another program's requests are listed for removal with small commands", async () => {
  const host = await hostedProxy(world);
  const count = 900;
  const writes = range(count).map((index) => {
    const meta = JSON.stringify({ replyTo: 'other', requestId: String(index) });
    return world.redis.client.xadd('ask', '*', 'redis-mq:1', '1', 'meta', meta);
  });
  await Promise.all(writes);
  const [started, gate] = [new Recorder(), world.gate()];
  const answer = () => (started.push(1), gate.promise);
  await world.serve([onRequest('ask', answer)], { concurrency: count });
  await started.count(count);
  gate.resolve();
  await until(async () => (await world.redis.client.xlen('ask')) === 0);
  expect(host.mostArguments).toBeLessThan(LIMIT);
});
