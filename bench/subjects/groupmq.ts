import { Queue, Worker } from 'groupmq';
import { Redis } from 'ioredis';
import type { Message } from '../message.js';
import type { Setup } from '../scenario.js';
import { concurrencyOfPeer, type Subject } from './subject.js';

async function openQueue({ host, port, queue }: Setup): Promise<Queue<Message>> {
  const redis = new Redis({ host, port, lazyConnect: true });
  await redis.connect();
  return new Queue<Message>({ redis, namespace: queue, keepCompleted: 0, keepFailed: 0 });
}

export const groupmq: Subject = {
  async producer(setup) {
    const queue = await openQueue(setup);
    return {
      call: (data) => queue.add({ groupId: `${data.userId}`, data }),
      close: () => queue.close(),
    };
  },

  async consumer(setup, onMessage) {
    const queue = await openQueue(setup);
    let worker: Worker<Message> | undefined;
    return {
      async start() {
        // A worker starts reading as it is made.
        worker = new Worker<Message>({
          queue,
          concurrency: concurrencyOfPeer(setup),
          handler: async (job) => void onMessage(job.data),
        });
      },
      isSettled: async (redis) => (await redis.zcard(`${queue.namespace}:processing`)) === 0,
      async close() {
        await worker?.close(0);
        queue.redis.disconnect();
      },
    };
  },
};
