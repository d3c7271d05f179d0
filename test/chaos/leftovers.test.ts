import { expect, test } from '@jest/globals';
import { World } from '../support/index.js';
import { leftoversIn } from './leftovers.js';

const world = new World();

test('a finished queue leaves only bookkeeping, and all else is found', async () => {
  const { client } = world.redis;
  const { app } = await world.consume({}, { ordered: true, idempotent: true });
  await world.emitJobs([1]);
  await world.drained();
  await app.close();
  expect(await leftoversIn(client)).toEqual([]);

  const [, unread] = await world.emitJobs([2, 3]);
  await client.xreadgroup('GROUP', 'test', 'gone', 'COUNT', 1, 'STREAMS', 'job', '>');
  await client.rpush('mq:{job}:g:test:line:kdead', 'record');
  await client.set('mq:{job}:unheard-of', 1);
  expect(await leftoversIn(client)).toEqual([
    'job, group test: 1 pending',
    `job, group test: unread from ${unread}`,
    'mq:{job}:g:test:line:kdead: list of 1',
    'mq:{job}:unheard-of: string',
  ]);
});
