import { hasCode } from '../core/errors.js';
import type { Field, IncomingReply } from '../core/message.js';
import type { Mode, Outlet } from '../core/mode.js';
import type { Feature, ProducerSettings, QueueSettings } from '../core/options.js';
import type { Notice, Queue, Supply } from '../core/queue.js';
import { ignore } from '../core/timing.js';
import type { Connections } from '../redis/connections.js';
import type { Meta } from '../redis/envelope.js';
import { Inbox } from '../redis/inbox.js';
import type { Redis } from '../redis/link.js';
import { announceConsumer } from '../redis/presence.js';
import { Script } from '../redis/script.js';
import { Subscriber } from '../redis/subscriber.js';
import type { Subscription } from '../redis/subscriber.js';
import { RequestSweeper } from './request-sweeper.js';
import { StoredOutlet } from './stored-outlet.js';
import { StoredQueue } from './stored-queue.js';

/** A way to block until one pattern has messages. */
export interface Waiter {
  /** Whether `wait` uses its cursor, which costs each fetch a command to find. */
  readonly needsCursor: boolean;
  /** `cursor` is how far the group had read when it last found nothing. */
  wait(messages: number, cursor: string): Promise<Supply>;
  stop(): Promise<void>;
}

/** What Streams and List do differently. All else, and the Lua around their sources, they share. */
export interface Structure {
  readonly name: 'streams' | 'list';
  readonly lacks: readonly Feature[];
  /** Whether Redis gives each message an id. */
  readonly givesIds: boolean;
  /** Whether a message is made of named fields, rather than being one value. */
  readonly hasFields: boolean;
  /** How many leases one script can renew without holding Redis for more than a few milliseconds. */
  readonly mostRenewed: number;
  /** An enveloped message as publish.lua takes it. */
  toValues(payload: Field, meta: Meta | undefined, dueAt: number): Field[];
  /** Set if one command can acknowledge messages, which is cheaper than passing them to a script. */
  readonly acknowledge?: (
    redis: Redis,
    key: string,
    group: string,
    refs: string[],
  ) => Promise<unknown>;
  openWaiter(settings: QueueSettings, consumer: string): Waiter;
}

export type Scripts = Record<
  'exchange' | 'upkeep' | 'renew' | 'publish' | 'cancel' | 'forget' | 'withdraw',
  Script
>;

function scriptsFor({ name }: Structure): Scripts {
  const script = (file: string, source: 'source' | 'group' | 'withdraw'): Script =>
    new Script(`redis/lua/${file}`, `modes/${name}/${source}`);
  return {
    exchange: script('exchange', 'group'),
    upkeep: script('upkeep', 'group'),
    renew: script('renew', 'group'),
    publish: script('publish', 'source'),
    cancel: script('cancel', 'source'),
    forget: script('forget', 'source'),
    withdraw: script('withdraw', 'withdraw'),
  };
}

/** What the stored modes of one server or client have in common. */
export class Session {
  readonly inbox: Inbox;
  readonly subscriber: Subscriber;
  readonly sweeper: RequestSweeper;
  private consumer: Promise<string> | undefined;

  constructor(readonly connections: Connections) {
    this.inbox = new Inbox(connections);
    this.subscriber = new Subscriber(connections, 'every');
    this.sweeper = new RequestSweeper(connections);
  }

  consumerName(): Promise<string> {
    return (this.consumer ??= announceConsumer(this.connections, this.subscriber));
  }

  /** Lists the pattern for the admin. Messages do not depend on it, so a failure is let pass. */
  register(pattern: string): Promise<unknown> {
    const { registry } = this.connections.keys;
    return this.connections
      .linkFor(registry)
      .use((redis) => redis.sadd(registry, pattern))
      .catch(ignore);
  }
}

/** A mode that keeps its messages in Redis. */
export class StoredMode implements Mode {
  readonly name: Structure['name'];
  readonly lacks: readonly Feature[];
  readonly isDurable = true;
  readonly scripts: Scripts;

  constructor(
    readonly session: Session,
    readonly structure: Structure,
  ) {
    this.name = structure.name;
    this.lacks = structure.lacks;
    this.scripts = scriptsFor(structure);
  }

  async openQueue(settings: QueueSettings, onNotice: (notice: Notice) => void): Promise<Queue> {
    const consumer = await this.session.consumerName();
    const { subscriber, connections } = this.session;
    const notices: Subscription = {
      channel: connections.keys.notices(settings.pattern),
      onMessage: (message) => {
        const notice = parseNotice(message);
        const isForUs = (notice?.group ?? settings.group) === settings.group;
        if (notice && isForUs && notice.from !== consumer) onNotice(notice);
      },
      onGap: () => onNotice({ kind: 'check' }),
    };
    await subscriber.add(notices).catch((error: unknown) => {
      if (!hasCode(error, 'FORBIDDEN')) throw error;
    });
    // The consumer's own channel is subscribed first, so it is in place whenever this one is.
    return new StoredQueue(this, settings, consumer, () => subscriber.hears(notices));
  }

  openOutlet(
    pattern: string,
    settings: ProducerSettings,
    onReply: (reply: IncomingReply) => void,
  ): Outlet {
    return new StoredOutlet(this, pattern, settings, onReply);
  }
}

function parseNotice(message: Buffer): (Notice & { group?: string; from?: string }) | undefined {
  try {
    return JSON.parse(message.toString()) as Notice;
  } catch {
    return undefined;
  }
}
