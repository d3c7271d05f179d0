import type { Field } from '../core/message.js';
import type { Capability } from '../core/needs.js';
import type { Fetched } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import type { Redis } from '../redis/link.js';
import type { Meta } from '../wire/envelope.js';

/** A way to block until one pattern has messages. */
export interface Waiter {
  /** Whether `wait` uses its cursor, which costs each fetch a command to find. */
  readonly needsCursor: boolean;
  /** `cursor` is how far the group had read when it last found nothing. */
  wait(messages: number, cursor: string): Promise<Fetched>;
  stop(): Promise<void>;
}

/** What Streams and List do differently, besides the Lua files in their folders. */
export interface Source {
  readonly name: 'streams' | 'list';
  readonly offers: readonly Capability[];
  /** Whether Redis gives each message an id. */
  readonly givesIds: boolean;
  /** Appends an enveloped message to the values for publish.lua, and returns its FORM. */
  envelop(values: Field[], payload: Field, meta: Meta | undefined, dueAt: number): string;
  /** Set if one command can acknowledge messages, which is cheaper than passing them to a script. */
  readonly acknowledge?: (
    redis: Redis,
    key: string,
    group: string,
    refs: string[],
  ) => Promise<unknown>;
  /** Unless it `mayTake`, the waiter only tells that there are messages. */
  openWaiter(settings: QueueSettings, consumer: string, mayTake: boolean): Waiter;
}
