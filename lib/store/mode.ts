import { hasCode } from '../core/errors.js';
import type { QueueExtension } from '../core/extensions.js';
import type { IncomingReply } from '../core/message.js';
import type { Publisher, QueueMode } from '../core/mode.js';
import type { Capability } from '../core/needs.js';
import type { Notice, Queue } from '../core/queue.js';
import type { ProducerSettings, QueueSettings } from '../core/settings.js';
import type { ChannelListener } from '../redis/subscriber.js';
import { StoredCarrier } from './carrier.js';
import { StoredPublisher } from './publisher.js';
import { StoredQueue } from './queue.js';
import type { Source } from './source.js';
import type { Store } from './store.js';

/** A mode that keeps its messages in Redis. */
export class StoredMode implements QueueMode {
  readonly name: Source['name'];
  readonly offers: readonly Capability[];
  /** Carries all patterns, where one script may reach them all. */
  private shared: StoredCarrier | undefined;

  constructor(
    private readonly store: Store,
    private readonly source: Source,
  ) {
    this.name = source.name;
    this.offers = source.offers;
  }

  async openQueue(
    settings: QueueSettings,
    extensions: readonly QueueExtension[],
    onNotice: (notice: Notice) => void,
  ): Promise<Queue> {
    const { store, source } = this;
    const consumer = await store.consumerName();
    const notices: ChannelListener = {
      channel: store.connections.keys.notices(settings.pattern),
      onMessage: (message) => {
        const notice = parseNotice(message);
        const isForUs = (notice?.group ?? settings.group) === settings.group;
        if (notice && isForUs && notice.from !== consumer) onNotice(notice);
      },
      onGap: () => onNotice({ kind: 'gap' }),
    };
    await Promise.all([
      store.hearBusy(settings.group, consumer, () => onNotice({ kind: 'busy' })),
      store.subscriber.add(notices),
    ]).catch((error: unknown) => {
      if (!hasCode(error, 'FORBIDDEN')) throw error;
    });
    // The consumer's own channel is subscribed first, so it is in place whenever this one is.
    const isSubscribed = (): boolean => store.subscriber.hears(notices);
    return new StoredQueue({
      store,
      source,
      settings,
      extensions,
      consumer,
      isSubscribed,
      onNotice,
    });
  }

  openPublisher(
    pattern: string,
    settings: ProducerSettings,
    onReply: (reply: IncomingReply) => void,
  ): Publisher {
    const { store, source } = this;
    return new StoredPublisher(store, source, pattern, settings, (publisher) => {
      const carrier = this.shared ?? new StoredCarrier(store, source, publisher, settings, onReply);
      if (store.connections.spansSlots) this.shared = carrier;
      return carrier;
    });
  }
}

function parseNotice(message: Buffer): (Notice & { group?: string; from?: string }) | undefined {
  try {
    return JSON.parse(message.toString()) as Notice;
  } catch {
    return undefined;
  }
}
