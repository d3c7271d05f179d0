import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import type { INestApplicationContext, Provider } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { Job, Queue } from 'bullmq';
import type { Message } from '../message.js';
import type { Setup } from '../scenario.js';
import { queueOptions } from './bullmq.js';
import { AppModule, LOG_LEVELS } from './nest-app.js';
import { areEmpty, concurrencyOfPeer, type Subject } from './subject.js';
import { validate } from './validation.js';

function createApp(setup: Setup, providers: Provider[]): Promise<INestApplicationContext> {
  const imports = [BullModule.registerQueue({ name: setup.queue, ...queueOptions(setup) })];
  return NestFactory.createApplicationContext(
    { module: AppModule, imports, providers },
    { logger: LOG_LEVELS },
  );
}

export const nestBullmq: Subject = {
  async producer(setup) {
    const app = await createApp(setup, []);
    const queue = app.get<Queue>(getQueueToken(setup.queue));
    await queue.waitUntilReady();
    return { call: (message) => queue.add(setup.queue, message), close: () => app.close() };
  },

  async consumer(setup, onMessage) {
    class Orders extends WorkerHost {
      // Nest runs no pipe or interceptor for a processor, so it calls the pipe itself.
      async process({ data }: Job<Message>): Promise<void> {
        onMessage(setup.validated ? await validate(data) : data);
      }
    }
    Processor(setup.queue, { concurrency: concurrencyOfPeer(setup), autorun: false })(Orders);
    const app = await createApp(setup, [Orders]);
    const { worker } = app.get(Orders);
    return {
      async start() {
        await worker.waitUntilReady();
        void worker.run();
      },
      isSettled: (redis) => areEmpty(redis, [worker.toKey('active')]),
      close: () => app.close(),
    };
  },
};
