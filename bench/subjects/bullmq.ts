import { type ConnectionOptions, Queue, QueueEvents, type QueueOptions, Worker } from 'bullmq';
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

// ioredis's auto-pipelining stays off: it lowers BullMQ's rates by about a third.
const connectionFor = ({ host, port }: Setup): ConnectionOptions => ({ host, port });

export function queueOptions(setup: Setup): QueueOptions {
  const backoff = retryDelayMsOf(setup);
  return {
    connection: connectionFor(setup),
    defaultJobOptions: {
      ...{ removeOnComplete: true, removeOnFail: true, delay: setup.delayMs },
      ...(backoff && { attempts: 2, backoff }),
    },
    // The event stream cannot be turned off, only kept short. Replies travel on it.
    streams: setup.requests ? undefined : { events: { maxLen: 100 } },
  };
}

/** Patterns are the names of one queue's jobs, which is cheaper for BullMQ than a queue for each. */
export const bullmq: Subject = {
  async producer(setup) {
    const connection = connectionFor(setup);
    const names = patternsOf(setup);
    const queue = new Queue(setup.queue, queueOptions(setup));
    await queue.waitUntilReady();
    if (!setup.requests) {
      return {
        call: (message) => queue.add(queueFor(names, message), message),
        bulk: (messages) => queue.addBulk(messages.map((data) => ({ name: setup.queue, data }))),
        close: () => queue.close(),
      };
    }

    // job.waitUntilFinished() costs one more round trip, and fails if the job is already removed.
    // Listening before the job is added avoids both.
    const events = new QueueEvents(setup.queue, { connection, lastEventId: '0' });
    const waiting = new Map<string, (reply: unknown) => void>();
    events.on('completed', ({ jobId, returnvalue }) => {
      waiting.get(jobId)?.(returnvalue);
      waiting.delete(jobId);
    });
    await events.waitUntilReady();
    return {
      call: (message) =>
        new Promise((resolve, reject) => {
          const jobId = `r${message.seq}`;
          waiting.set(jobId, resolve);
          queue.add(setup.queue, message, { jobId }).catch(reject);
        }),
      close: () => Promise.all([events.close(), queue.close()]),
    };
  },

  async consumer(setup, onMessage) {
    const handle = peerHandler(setup, onMessage);
    const worker = new Worker<Message>(
      setup.queue,
      async ({ data, attemptsMade }) => {
        const reply = handle(data, attemptsMade > 0);
        return setup.requests || setup.handlerMs ? reply : undefined;
      },
      { connection: connectionFor(setup), concurrency: concurrencyOfPeer(setup), autorun: false },
    );
    return {
      async start() {
        await worker.waitUntilReady();
        void worker.run();
      },
      isSettled: (redis) => areEmpty(redis, [worker.toKey('active')]),
      close: () => worker.close(),
    };
  },
};
