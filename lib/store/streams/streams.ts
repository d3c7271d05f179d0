import type { Field } from '../../core/message.js';
import type { Capability } from '../../core/needs.js';
import type { QueueSettings } from '../../core/settings.js';
import type { Connections } from '../../redis/connections.js';
import { metaToJson } from '../../wire/envelope.js';
import type { Meta } from '../../wire/envelope.js';
import type { Redis } from '../../redis/link.js';
import { FORM } from '../protocol.js';
import type { Source, Waiter } from '../source.js';
import { StreamReader } from './stream-reader.js';

export class Streams implements Source {
  readonly name = 'streams';
  readonly offers: readonly Capability[] = ['storage', 'history', 'keys', 'skipping'];
  readonly givesIds = true;
  readonly mostRenewed = 1500;
  private readonly sharedReaders = new Map<boolean, StreamReader>();

  constructor(private readonly connections: Connections) {}

  envelop(values: Field[], payload: Field, meta: Meta | undefined): string {
    values.push(payload);
    if (meta === undefined) return FORM.payload;
    values.push(metaToJson(meta));
    return FORM.payloadAndMeta;
  }

  readonly acknowledge = (
    redis: Redis,
    key: string,
    group: string,
    refs: string[],
  ): Promise<unknown> => redis.xack(key, group, ...refs);

  openWaiter({ pattern, group }: QueueSettings, consumer: string, takes: boolean): Waiter {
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
