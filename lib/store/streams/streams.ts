import type { Field } from '../../core/message.js';
import type { Capability } from '../../core/needs.js';
import type { QueueSettings } from '../../core/settings.js';
import type { Connections } from '../../redis/connections.js';
import type { Meta } from '../../wire/envelope.js';
import type { Redis } from '../../redis/link.js';
import { FORM } from '../protocol.js';
import type { Source, Waiter } from '../source.js';
import { StreamReaders } from './stream-readers.js';

export class Streams implements Source {
  readonly name = 'streams';
  readonly offers: readonly Capability[] = ['storage', 'history', 'keys', 'skipping'];
  readonly givesIds = true;
  private readonly readers: StreamReaders;

  constructor(connections: Connections) {
    this.readers = new StreamReaders(connections);
  }

  envelop(values: Field[], payload: Field, meta: Meta | undefined): string {
    values.push(payload);
    if (meta === undefined) return FORM.payload;
    values.push(JSON.stringify(meta));
    return FORM.payloadAndMeta;
  }

  readonly acknowledge = (
    redis: Redis,
    key: string,
    group: string,
    refs: string[],
  ): Promise<unknown> => redis.xack(key, group, ...refs);

  openWaiter({ pattern, group }: QueueSettings, consumer: string, takes: boolean): Waiter {
    return this.readers.openWaiter({ pattern, group, consumer, takes });
  }
}
