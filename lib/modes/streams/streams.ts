import type { Field } from '../../core/message.js';
import type { Feature, QueueSettings } from '../../core/options.js';
import type { Connections } from '../../redis/connections.js';
import { metaToJson } from '../../redis/envelope.js';
import type { Meta } from '../../redis/envelope.js';
import type { Redis } from '../../redis/link.js';
import type { Structure, Waiter } from '../stored-mode.js';
import { StreamReader } from './stream-reader.js';

export class Streams implements Structure {
  readonly name = 'streams';
  readonly lacks: readonly Feature[] = ['a glob pattern'];
  readonly givesIds = true;
  readonly hasFields = true;
  readonly mostRenewed = 1500;
  private readonly sharedReaders = new Map<boolean, StreamReader>();

  constructor(private readonly connections: Connections) {}

  toValues(payload: Field, meta: Meta | undefined): Field[] {
    return meta ? [payload, metaToJson(meta)] : [payload];
  }

  readonly acknowledge = (
    redis: Redis,
    key: string,
    group: string,
    refs: string[],
  ): Promise<unknown> => redis.xack(key, group, ...refs);

  openWaiter(settings: QueueSettings, consumer: string): Waiter {
    const { pattern, group, ordered, idempotent, rateLimit } = settings;
    // With any of these, a new entry has to pass through the fetch script.
    const takes = (ordered ?? idempotent ?? rateLimit) === undefined;
    // A Cluster cannot read across slots.
    const isShared = !this.connections.topology.isCluster;
    const reader =
      this.sharedReaders.get(takes) ??
      new StreamReader(this.connections, { pattern, group, consumer, takes, isShared });
    if (isShared) this.sharedReaders.set(takes, reader);
    const key = this.connections.keys.queue(pattern);
    reader.add(key);
    return {
      needsCursor: !takes,
      wait: (messages, cursor) => reader.wait(key, messages, cursor),
      stop: () => reader.remove(key),
    };
  }
}
