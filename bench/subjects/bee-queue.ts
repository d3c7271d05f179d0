import type { EventEmitter } from 'node:events';
import BeeQueue from 'bee-queue';
import type { Message } from '../message.js';
import { patternsOf, type Setup } from '../scenario.js';
import {
  areEmpty,
  concurrencyOfPeer,
  peerHandler,
  queueFor,
  retryDelayMsOf,
  type Subject,
} from './subject.js';

type Queue = BeeQueue<Message>;

/** Its default of a second would hold back every retry and delay for that long. */
const DELAYED_DEBOUNCE_MS = 10;

/** Queues share their connection for commands, which lets a tick's commands leave in one write. */
async function openQueues(setup: Setup, isWorker: boolean): Promise<Queue[]> {
  const { host, port, requests = false, delayMs } = setup;
  const queues: Queue[] = [];
  for (const name of patternsOf(setup)) {
    const shared = (queues[0] as { client?: object } | undefined)?.client;
    const queue = new BeeQueue<Message>(name, {
      redis: shared ?? { host, port },
      isWorker,
      getEvents: requests && !isWorker,
      sendEvents: requests,
      storeJobs: false,
      removeOnSuccess: true,
      removeOnFailure: true,
      activateDelayedJobs: isWorker && (delayMs ?? retryDelayMsOf(setup)) !== undefined,
      delayedDebounce: DELAYED_DEBOUNCE_MS,
    });
    queues.push(await queue.ready());
    (queue as unknown as { client: EventEmitter }).client.setMaxListeners(0);
  }
  return queues;
}

/** The first goes last, since it owns the shared connection. */
async function closeAll([first, ...others]: Queue[]): Promise<void> {
  await Promise.all(others.map((queue) => queue.close()));
  await first!.close();
}

export const beeQueue: Subject = {
  async producer(setup) {
    const queues = await openQueues(setup, false);
    const retryDelayMs = retryDelayMsOf(setup);
    function jobFor(message: Message): BeeQueue.Job<Message> {
      const job = queueFor(queues, message).createJob(message);
      if (setup.delayMs) job.delayUntil(Date.now() + setup.delayMs);
      return retryDelayMs ? job.retries(1).backoff('fixed', retryDelayMs) : job;
    }

    // A job's own events begin only once `save` has resolved, which may be too late.
    const waiting = new Map<string, (reply: unknown) => void>();
    queues[0]!.on('job succeeded', (id, reply) => {
      waiting.get(id)?.(reply);
      waiting.delete(id);
    });
    const request = (message: Message): Promise<unknown> =>
      new Promise((resolve, reject) => {
        const id = `r${message.seq}`;
        waiting.set(id, resolve);
        jobFor(message).setId(id).save().catch(reject);
      });

    return {
      call: setup.requests ? request : (message) => jobFor(message).save(),
      async bulk(messages) {
        const errors = await queues[0]!.saveAll(messages.map(jobFor));
        if (errors.size > 0) throw new AggregateError(errors.values(), 'bee-queue refused jobs');
      },
      close: () => closeAll(queues),
    };
  },

  async consumer(setup, onMessage) {
    const queues = await openQueues(setup, true);
    const handle = peerHandler(setup, onMessage);
    const active = patternsOf(setup).map((name) => `bq:${name}:active`);
    return {
      async start() {
        for (const queue of queues) {
          queue.process(concurrencyOfPeer(setup), async ({ data, options }) =>
            handle(data, options.retries === 0),
          );
        }
      },
      isSettled: (redis) => areEmpty(redis, active),
      close: () => closeAll(queues),
    };
  },
};
