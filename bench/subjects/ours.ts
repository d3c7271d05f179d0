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
  if (mode === 'list' || setup.orderedKeys) {
    // These messages stand in lists until they are finished, and Redis removes an empty list.
    const [, lists] = await redis.scan(0, 'COUNT', 1_000_000, 'TYPE', 'list');
    return lists.every((key) => key.includes('mq:inbox:'));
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
      const apps = await Promise.all(
        groupsOf(setup).map(async (group, groupIndex) =>
          createMicroservice(
            setup,
            { strategy: new RedisMqServer({ ...(await optionsFor(mode, setup)), group }) },
            await routesFor(setup, (message) => onMessage(message, groupIndex)),
          ),
        ),
      );
      return {
        start: () => Promise.all(apps.map((app) => app.listen())),
        isSettled: (redis) => isSettled(mode, setup, redis),
        close: () => Promise.all(apps.map((app) => app.close())),
      };
    },
  };
}
