import type { Field } from '../../core/message.js';
import type { Feature, QueueSettings } from '../../core/options.js';
import { supplyOf } from '../../core/queue.js';
import { BLOCK_MS, BlockingLink } from '../../redis/blocking-link.js';
import type { Connections } from '../../redis/connections.js';
import { toListElement } from '../../redis/envelope.js';
import type { Meta } from '../../redis/envelope.js';
import type { Structure, Waiter } from '../stored-mode.js';

export class List implements Structure {
  readonly name = 'list';
  readonly givesIds = false;
  readonly hasFields = false;
  /** A slice would read the whole backup list too. */
  readonly mostRenewed = Infinity;
  readonly lacks: readonly Feature[] = [
    'a glob pattern',
    'ordered.by',
    'retention',
    "startFrom: 'newest'",
  ];

  constructor(private readonly connections: Connections) {}

  toValues(payload: Field, meta: Meta = {}, dueAt: number): Field[] {
    meta.at = dueAt;
    return [toListElement(payload, meta)];
  }

  /** A blocking move has one source, so each list takes a connection. */
  openWaiter({ pattern }: QueueSettings): Waiter {
    const key = this.connections.keys.queue(pattern);
    const arrived = `${this.connections.keys.stem(pattern)}:arrived`;
    const link = new BlockingLink(this.connections, key);
    return {
      needsCursor: false,
      wait: async () => {
        const element = await link.use(
          (redis) => redis.brpoplpushBuffer(key, arrived, BLOCK_MS / 1000),
          pattern,
        );
        return supplyOf([], element === null ? 'empty' : 'more');
      },
      stop: () => link.close(),
    };
  }
}
