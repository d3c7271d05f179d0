import { describe, expect, test } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { onEvent, onRequest, range, World } from '../support/index.js';

const methods = [onEvent('order', () => {}), onRequest({ cmd: 'sum' }, () => 1)];

/** Every line that a server logs until it is listening. */
async function linesOf(world: World, ...args: Parameters<World['create']>) {
  const { app } = await world.create(...args);
  const lines: string[] = [];
  const record = (line: string, source: string) => source === 'RedisMqServer' && lines.push(line);
  Logger.overrideLogger({ log: record, warn: record, error: record });
  await app.listen();
  await app.close();
  return lines;
}

describe.each(['streams', 'list', 'pubsub'] as const)('on %s', (mode) => {
  const world = new World({ mode }, { password: 's3cret' });

  test('one line gives the address, the group and the patterns', async () => {
    expect(await linesOf(world, methods)).toEqual([
      `Group "test" consumes "order", {"cmd":"sum"} from Redis at 127.0.0.1:${world.redis.port}.`,
    ]);
  });

  test('with very many patterns, it stays short', async () => {
    const many = range(60).map((n) => onEvent(`order.${n}`, () => {}));
    expect(await linesOf(world, many)).toEqual([
      expect.stringContaining('"order.49" and 10 more from'),
    ]);
  });

  test('one more says if Redis has no persistence, where that matters', async () => {
    const { client } = world.redis;
    const [, savePoints] = (await client.config('GET', 'save')) as string[];
    await client.config('SET', 'save', '');
    world.defer(() => client.config('SET', 'save', savePoints));
    expect((await linesOf(world, methods)).slice(1)).toEqual(
      mode === 'pubsub' ? [] : [expect.stringContaining('has no persistence')],
    );
  });

  if (mode === 'pubsub') return;

  test('one more says if a new group begins with old messages', async () => {
    const emit = () =>
      Promise.all(
        range(3).map((n) =>
          world
            .client()
            .emit('order', n)
            .forEach(() => {}),
        ),
      );
    await emit();
    expect(await linesOf(world, methods)).toContainEqual(
      expect.stringContaining('is new to "order", and begins with its 3 stored'),
    );
    await emit();
    expect(await linesOf(world, methods)).toHaveLength(1);
  });
});
