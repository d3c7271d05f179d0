import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import type { RedisMqClientOptions, RedisMqHandlerOptions } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import { onEvent, onRequest } from './app.js';
import type { Harness } from './harness.js';
import { emitAll } from './messages.js';
import { ascending, range } from './values.js';
import { until } from './wait.js';

const BURST = 20;
const MAX_BACKLOG = 100;

/** Each has a Cluster slot of its own. The last is an object, whose braces look like a hash tag. */
const LANES: { pattern: unknown; name: string; extras?: RedisMqHandlerOptions }[] = [
  { pattern: 'job', name: 'job' },
  { pattern: 'ordered', name: 'ordered', extras: { ordered: true } },
  { pattern: 'only-once', name: 'only-once', extras: { idempotent: true } },
  { pattern: 'empty{}tag', name: 'empty{}tag' },
  { pattern: { cmd: { do: 'sum' } }, name: '{"cmd":{"do":"sum"}}' },
];
export const QUEUES = LANES.map(({ name }) => name);

/** Two replicas, and a client that keeps emitting to every lane and sending requests. */
export async function startTraffic(world: Harness, options: RedisMqClientOptions = {}) {
  const handled = LANES.map((): number[] => []);
  const methods = LANES.map(({ pattern, extras }, lane) =>
    onEvent(
      pattern,
      async (n, context) => {
        if (n % 97 === 0 && context.getAttempt() === 1) throw new Error('Once more.');
        if (n % 10 === 0) await sleep(1);
        handled[lane]!.push(n);
      },
      extras,
    ),
  );
  const serving = { retry: { initialMs: 20 } };
  for (let replica = 0; replica < 2; replica++) {
    await world.serve([...methods, onRequest({ ask: 'double' }, (n) => n * 2)], serving);
  }

  const client = world.client({ timeoutMs: 60_000, ...options });
  let sent = 0;
  let isRunning = true;
  const producing = (async () => {
    while (isRunning) {
      const numbers = range(BURST).map((n) => sent + n);
      const [reply] = await Promise.all([
        lastValueFrom(client.send({ ask: 'double' }, sent)),
        ...LANES.map(({ pattern }) => emitAll(client, pattern, numbers)),
      ]);
      expect(reply).toBe(sent * 2);
      sent += BURST;
      // On a busy machine the ordered lane would otherwise fall further and further behind.
      do await sleep(30);
      while (isRunning && handled.some(({ length }) => length < sent - MAX_BACKLOG));
    }
  })();
  world.defer(() => (isRunning = false));
  producing.catch(() => {});

  const faultLogs = () => world.serverLogs.items.filter((line) => !line.includes('Once more'));

  /** Resolves when messages that are emitted from now on have been handled on every lane. */
  const flows = async () => {
    const goal = sent + 3 * BURST;
    const counts = () => handled.map(({ length }) => length).join(', ');
    // The deadline is for each step, which tells a stalled lane from a slow machine.
    while (!handled.every((numbers) => numbers.includes(goal))) {
      const before = counts();
      await Promise.race([producing, until(() => counts() !== before)]).catch((cause: Error) => {
        const logs = [...faultLogs(), ...world.clientLogs.items].join('\n');
        throw new Error(`${cause.message}\nSent ${sent}, handled ${counts()}.\n${logs}`, { cause });
      });
    }
  };
  await flows();

  /** Stops, and checks that nothing is lost. Without `mayRepeat`, also that nothing ran twice. */
  const finish = async ({ mayRepeat = false } = {}) => {
    await flows();
    isRunning = false;
    await producing;
    for (const [lane, { name, extras }] of LANES.entries()) {
      await world.drained({ pattern: name, group: 'test' });
      const numbers = mayRepeat ? [...new Set(handled[lane])] : handled[lane]!;
      expect({ [name]: extras?.ordered ? numbers : ascending(numbers) }).toEqual({
        [name]: range(sent),
      });
    }
    expect(faultLogs().length).toBeLessThan(10);
  };
  return { flows, finish };
}
