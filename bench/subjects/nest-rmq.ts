import { type RmqContext, type RmqOptions, Transport } from '@nestjs/microservices';
import type { Message } from '../message.js';
import type { Setup } from '../scenario.js';
import { createMicroservice, nestProducer } from './nest-app.js';
import type { Subject } from './subject.js';
import { validation } from './validation.js';

/** Enough that a consumer never waits for the broker. */
const PREFETCH = 500;

function transport({ amqpUrl, queue }: Setup, options: RmqOptions['options']): RmqOptions {
  const shared = { urls: [amqpUrl!], queue, queueOptions: { durable: true } };
  return { transport: Transport.RMQ, options: { ...shared, ...options } };
}

export const nestRmq: Subject = {
  producer: (setup) => nestProducer(setup, transport(setup, { persistent: true })),

  async consumer(setup, onMessage) {
    function handle(message: Message, context: RmqContext): void {
      onMessage(message);
      context.getChannelRef().ack(context.getMessage());
    }
    const app = await createMicroservice(
      setup,
      transport(setup, { noAck: false, prefetchCount: PREFETCH }),
      [{ pattern: setup.queue, handle, takesContext: true, ...(setup.validated && validation) }],
    );
    // AMQP does not confirm an ACK, so its time ends as the last one is sent.
    return { start: () => app.listen(), isSettled: async () => true, close: () => app.close() };
  },
};
