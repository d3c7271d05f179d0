import type { IncomingReply } from '../core/message.js';
import type { FeedMode, Publisher } from '../core/mode.js';
import type { Capability } from '../core/needs.js';
import type { Feed, FeedListener } from '../core/queue.js';
import type { ProducerSettings, QueueSettings } from '../core/settings.js';
import { checkPubSubAgreed } from '../modes/agreement.js';
import type { Connections } from '../redis/connections.js';
import { Subscriber } from '../redis/subscriber.js';
import { ChannelFeed } from './feed.js';
import { ChannelPublisher } from './publisher.js';

export class PubSub implements FeedMode {
  readonly name = 'pubsub';
  readonly offers: readonly Capability[] = ['globs', 'skipping'];
  private readonly subscriber: Subscriber;

  /** `prefix` leaves out ioredis's `keyPrefix`, which channels do not get under Nest either. */
  constructor(
    private readonly connections: Connections,
    private readonly prefix: string,
  ) {
    this.subscriber = new Subscriber(connections, 'one');
  }

  openFeed(settings: QueueSettings, listener: FeedListener): Promise<Feed> {
    const prefix = settings.isGlob ? this.prefix.replace(/[\\*?[]/g, '\\$&') : this.prefix;
    return new ChannelFeed(
      this.connections,
      this.subscriber,
      settings,
      prefix + settings.pattern,
      listener,
    ).open();
  }

  openPublisher(
    pattern: string,
    _settings: ProducerSettings,
    onReply: (reply: IncomingReply) => void,
  ): Publisher {
    return new ChannelPublisher(this.connections, this.subscriber, {
      pattern,
      channel: this.prefix + pattern,
      onReply,
      checkMode: () => checkPubSubAgreed(this.connections, pattern),
    });
  }
}
