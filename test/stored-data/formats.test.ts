import { readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { emit, onEvent, record, STORED_MODES, World } from '../support/index.js';

const CASES = [1, 2].flatMap((format) => STORED_MODES.map((mode) => ({ format, mode })));

describe.each(CASES)('what format $format left on $mode', ({ format, mode }) => {
  const dumps: Record<string, string> = JSON.parse(
    readFileSync(new URL(`format-${format}.json`, import.meta.url), 'utf8'),
  );
  const world = new World({ mode });

  test('is consumed whole', async () => {
    for (const [key, dump] of Object.entries(dumps)) {
      await world.redis.client.restore(key, 0, Buffer.from(dump, 'base64'));
    }
    const prefix = `${mode}:`;
    const admin = world.admin({ prefix });
    const plain = { pattern: 'plain', group: 'orders' };

    const { items } = await admin.deadLetters(plain);
    expect(items).toMatchObject([
      {
        id: 'dead',
        data: 'dead',
        headers: { tenant: 'eu' },
        attempts: 1,
        error: {
          name: 'RejectMessageException',
          message: 'Rejected for the fixture',
          stack: expect.stringMatching(/fixture\n +at /),
        },
      },
    ]);
    await admin.replay(plain);
    const client = world.client({ prefix });
    expect(await client.cancel('plain', 'far')).toBe(true);
    await emit(client, 'plain', record('stopped by the dedupe record').setId('dead').build());
    await world.redis.client.del(`${prefix}mq:{${prefix}plain}:seen:finished`);
    await emit(
      client,
      'plain',
      record('stopped by the idempotency record').setId('finished').build(),
    );

    const seen: Record<string, unknown[]> = { plain: [], ordered: [], 'ordered-held': [] };
    const handle = (data: unknown, context: RedisMqContext) => {
      const text = Buffer.isBuffer(data) ? `bytes ${data.toString('hex')}` : data;
      const parts = [text, context.getAttempt(), context.getKey(), context.getHeaders().tenant];
      seen[context.getPattern()]?.push(parts.filter(Boolean).join('/'));
    };
    await world.serve(
      [
        onEvent('plain', handle, { idempotent: true }),
        onEvent('ordered', handle, { ordered: true }),
        onEvent('ordered-held', handle, { ordered: true }),
      ],
      { prefix, group: 'orders' },
    );
    for (const pattern of Object.keys(seen))
      await admin.drained({ ...plain, pattern, includeDelayed: true });

    seen.plain?.sort();
    expect(seen).toEqual({
      plain: [
        'bytes ff00/1',
        'dead/1/eu',
        'delayed/1',
        'held/1',
        'retrying/2',
        'waiting 🎫/1/k/eu',
      ],
      ordered: ['first in line/1/k', 'second in line/1/k'],
      'ordered-held': ['held in line/1/k', 'behind held/1/k'],
    });
  });
});
