import { Cluster, type Redis } from 'ioredis';
import { RedisMqClient, RedisMqRecordBuilder, RedisMqServer } from 'nestjs-redis-mq';
import type { Message } from '../message.js';
import { forwardedPattern, groupsOf, patternsOf, type Setup } from '../scenario.js';
import { createMicroservice, nestProducer } from './nest-app.js';
import { routesFor } from './ours-routes.js';
import { nothingPending, type Subject } from './subject.js';

type Mode = 'streams' | 'list' | 'pubsub';

export function connectionFor({ host, port, redis }: Setup): Cluster | string {
  return redis === 'cluster'
    ? new Cluster([{ host, port }], { lazyConnect: true })
    : `redis://${host}:${port}`;
}

async function optionsFor(mode: Mode, setup: Setup): Promise<object> {
  const instrumentation = setup.traced
    ? (await import('./telemetry.js')).instrumentation
    : undefined;
  return { connection: connectionFor(setup), mode, instrumentation };
}

function recordFactory({ delayMs, copies, flat }: Setup): (message: Message) => unknown {
  if (delayMs) return (message) => new RedisMqRecordBuilder(message).setDelay(delayMs).build();
  if (copies) {
    // Sequence numbers start again in each round of the warm-up, so the ids are counted apart.
    let calls = 0;
    return (message) =>
      new RedisMqRecordBuilder(message).setId(`id-${Math.floor(calls++ / copies)}`).build();
  }
  if (flat) return (message) => new RedisMqRecordBuilder(message).setFlat().build();
  return (message) => message;
}

async function isSettled(mode: Mode, setup: Setup, redis: Redis | Cluster): Promise<boolean> {
  if (mode === 'pubsub') return true;
  if (mode === 'list' || setup.orderedKeys || setup.handler === 'fail-once') {
    // These messages stand in a consumer's own hashes until they are finished.
    const [, keys] = await redis.scan(0, 'COUNT', 1_000_000, 'TYPE', 'hash');
    const holdings = keys.filter((key) => /:(held|elements):/.test(key));
    const sizes = await Promise.all(holdings.map((key) => redis.hlen(key)));
    return sizes.reduce((sum, size) => sum + size, 0) <= (setup.heldMessages ?? 0);
  }
  const forwarded = setup.handler === 'forward' ? [forwardedPattern(setup)] : [];
  return nothingPending(redis, [...patternsOf(setup), ...forwarded], groupsOf(setup));
}

export function ours(mode: Mode): Subject {
  return {
    producer: async (setup) =>
      nestProducer(
        setup,
        { customClass: RedisMqClient, options: await optionsFor(mode, setup) },
        recordFactory(setup),
      ),

    async consumer(setup, onMessage) {
      let beginClosing!: () => void;
      const closing = new Promise<void>((resolve) => (beginClosing = resolve));
      const apps = await Promise.all(
        groupsOf(setup).flatMap((group, groupIndex) =>
          Array.from({ length: setup.servers ?? 1 }, async () =>
            createMicroservice(
              setup,
              { strategy: new RedisMqServer({ ...(await optionsFor(mode, setup)), group }) },
              await routesFor(setup, (message) => onMessage(message, groupIndex), closing),
            ),
          ),
        ),
      );
      return {
        start: () => Promise.all(apps.map((app) => app.listen())),
        isSettled: (redis) => isSettled(mode, setup, redis),
        close: () => (beginClosing(), Promise.all(apps.map((app) => app.close()))),
      };
    },
  };
}
