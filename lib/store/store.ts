import { ignore } from '../core/timing.js';
import type { Connections } from '../redis/connections.js';
import { announceConsumer } from '../redis/presence.js';
import { Subscriber } from '../redis/subscriber.js';
import { Bundler } from './bundler.js';
import { Reconciler } from './reconciler.js';
import { Inbox } from './replies/inbox.js';
import { RequestSweeper } from './requests/sweeper.js';

/** What the queues and publishers of one server or client have in common, whatever their mode. */
export class Store {
  readonly inbox: Inbox;
  readonly subscriber: Subscriber;
  readonly sweeper: RequestSweeper;
  readonly reconciler: Reconciler;
  readonly bundler: Bundler;
  private readonly busyLines = new Map<string, Promise<unknown>>();
  private consumer: Promise<string> | undefined;

  constructor(readonly connections: Connections) {
    this.inbox = new Inbox(connections);
    this.subscriber = new Subscriber(connections, 'every');
    this.sweeper = new RequestSweeper(connections);
    this.reconciler = new Reconciler(connections);
    this.bundler = new Bundler(connections);
  }

  consumerName(): Promise<string> {
    return (this.consumer ??= announceConsumer(this.connections, this.subscriber));
  }

  /** Only the first to ask for a group is told, since it stands for the whole process. */
  hearBusy(group: string, consumer: string, onBusy: () => void): Promise<unknown> {
    const channel = this.connections.keys.busy(group);
    const onMessage = (from: Buffer): void => {
      if (from.toString() !== consumer) onBusy();
    };
    const line = this.busyLines.get(group) ?? this.subscriber.add({ channel, onMessage });
    this.busyLines.set(group, line);
    return line;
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
