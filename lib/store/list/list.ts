import type { Field } from '../../core/message.js';
import type { Capability } from '../../core/needs.js';
import type { QueueSettings } from '../../core/settings.js';
import { fetchedOf } from '../../core/queue.js';
import { BlockingLink } from '../../redis/blocking-link.js';
import type { Connections } from '../../redis/connections.js';
import { toListElement } from '../../wire/envelope.js';
import type { Meta } from '../../wire/envelope.js';
import { LAYOUT } from '../../wire/layout.js';
import { FORM } from '../protocol.js';
import type { Source, Waiter } from '../source.js';

export class List implements Source {
  readonly name = 'list';
  readonly givesIds = false;
  readonly offers: readonly Capability[] = ['storage'];

  constructor(private readonly connections: Connections) {}

  envelop(values: Field[], payload: Field, meta: Meta | undefined = {}, dueAt: number): string {
    meta.at = dueAt;
    values.push(toListElement(payload, meta));
    return FORM.element;
  }

  /** A blocking move has one source, so each list takes a connection. */
  openWaiter({ pattern }: QueueSettings): Waiter {
    const key = this.connections.keys.queue(pattern);
    const arrived = this.connections.keys.base(pattern) + LAYOUT.arrived;
    const link = new BlockingLink(this.connections, key);
    return {
      needsCursor: false,
      wait: async () => {
        const element = await link.read(
          (redis, blockMs) => redis.brpoplpushBuffer(key, arrived, blockMs / 1000),
          pattern,
        );
        return fetchedOf([], element === null ? 'empty' : 'more');
      },
      stop: () => link.close(),
    };
  }
}
