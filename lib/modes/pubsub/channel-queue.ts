import Denque from 'denque';
import { messageOf, quote } from '../../core/errors.js';
import type { Field, Message, OutgoingReply } from '../../core/message.js';
import type { QueueSettings } from '../../core/options.js';
import { supplyOf } from '../../core/queue.js';
import type {
  Delivery,
  Demand,
  Exchanged,
  Notice,
  Queue,
  Settlement,
  Supply,
  UpkeepReport,
} from '../../core/queue.js';
import { Alarm, ignore } from '../../core/timing.js';
import type { Connections } from '../../redis/connections.js';
import { MARKER } from '../../redis/envelope.js';
import { toField } from '../../redis/packed-reader.js';
import { encodeReply } from '../../redis/replies.js';
import type { Subscriber, Subscription } from '../../redis/subscriber.js';
import { checkPubSubAgreed, recordMode } from '../agreement.js';
import { contentBytes, decodePacket, isReply } from './packets.js';
import { publishAll, reportGap } from './channels.js';

/** Redis pushes at its own pace, so past this much per pattern the newest messages are dropped. */
const MAX_BUFFERED_BYTES = 32 * 1024 * 1024;
const BYTES_PER_DELIVERY = 200;
const DROP_REPORT_MS = 1000;

class ChannelDelivery implements Delivery {
  readonly failures = 0;
  readonly crashes = 0;
  readonly line = undefined;
  readonly identity = undefined;
  readonly copy = undefined;
  readonly note = undefined;
  readonly isExpired = false;

  constructor(
    readonly ref: string,
    readonly bytes: number,
    private readonly field: Field,
    private readonly channel: string,
  ) {}

  decode(): Message {
    return decodePacket(this.ref, this.field, this.channel);
  }
}

/** A subscription as a queue: what Redis pushes waits here, and there is nothing to settle. */
export class ChannelQueue implements Queue {
  readonly subscription: Subscription;
  private readonly buffered = new Denque<Delivery>();
  private readonly dropReport = new Alarm(() => this.reportDrops());
  private bufferedBytes = 0;
  private received = 0;
  private dropped = 0;
  private wake: (() => void) | undefined;

  constructor(
    private readonly connections: Connections,
    private readonly subscriber: Subscriber,
    private readonly settings: QueueSettings,
    private readonly name: string,
    channel: string,
    onNotice: (notice: Notice) => void,
  ) {
    this.subscription = {
      channel,
      isGlob: settings.isGlob,
      onMessage: (message, actualChannel) => this.receive(message, actualChannel),
      onGap: () => {
        reportGap(connections);
        onNotice({ kind: 'check' });
      },
    };
  }

  exchange(_settlement: Settlement, demand: Demand | undefined): Promise<Exchanged> {
    const supply = demand && this.take(demand.messages, demand.bytes);
    return Promise.resolve({ supply, refused: [], wakeInMs: undefined });
  }

  async wait(messages: number): Promise<Supply> {
    if (this.buffered.isEmpty()) await new Promise<void>((resolve) => (this.wake = resolve));
    return this.take(messages, Infinity);
  }

  upkeep(): Promise<UpkeepReport> {
    // Redis often runs without persistence under Pub/Sub, and then forgets the mode at each restart.
    if (!this.settings.isGlob) {
      const { connections, settings } = this;
      void recordMode(connections, settings.pattern, 'pubsub')
        .then(() => checkPubSubAgreed(connections, settings.pattern), ignore)
        .catch((error: unknown) => connections.reporting.log.once('error', messageOf(error)));
    }
    return Promise.resolve({
      ...{ lostRefs: [], lostLines: [], peers: [], reclaimed: 0 },
      ...{ isUnfinished: false, isContested: false, isShortOfMemory: false },
      ...{ wakeInMs: undefined, againInMs: undefined },
    });
  }

  async reply(replies: readonly OutgoingReply[]): Promise<void> {
    const plain = replies.filter(({ address }) => address.isPlain).map(({ packet }) => packet);
    const ours = replies
      .filter(({ address }) => !address.isPlain)
      .map((reply) => encodeReply(reply, this.name));
    const messages = ours.length > 0 ? [...plain, `{"${MARKER}":[${ours.join()}]}`] : plain;
    await publishAll(this.connections, replies[0]?.address.to ?? '', messages);
  }

  // With no history, nothing is ever run again.
  readEpoch = (): Promise<string> => Promise.resolve('');

  async stopWaiting(): Promise<void> {
    await this.subscriber.remove(this.subscription);
    this.wake?.();
    this.reportDrops();
  }

  private receive(message: Buffer, channel: string): void {
    if (this.bufferedBytes > MAX_BUFFERED_BYTES) {
      this.dropped++;
      this.dropReport.within(DROP_REPORT_MS);
      return;
    }
    const field = toField(message);
    if (this.settings.isGlob && isReply(field, channel)) return;
    const ref = `${this.name}-${++this.received}`;
    const bytes = contentBytes(field, message.length, channel);
    this.buffered.push(new ChannelDelivery(ref, bytes, field, channel));
    this.bufferedBytes += bytes + BYTES_PER_DELIVERY;
    this.wake?.();
    this.wake = undefined;
  }

  private take(messages: number, bytes: number): Supply {
    const taken: Delivery[] = [];
    for (let left = bytes; taken.length < messages && left > 0;) {
      const delivery = this.buffered.shift();
      if (delivery === undefined) break;
      taken.push(delivery);
      left -= delivery.bytes;
      this.bufferedBytes -= delivery.bytes + BYTES_PER_DELIVERY;
    }
    return supplyOf(taken, this.buffered.isEmpty() ? 'empty' : 'more');
  }

  private reportDrops(): void {
    const { dropped: count, settings } = this;
    this.dropReport.clear();
    this.dropped = 0;
    if (count === 0) return;
    const { log, events } = this.connections.reporting;
    log.sample(
      'warn',
      () =>
        `Dropped ${count} messages of ${quote(settings.pattern)}: its handlers cannot keep up. ` +
        'Raise "concurrency", or use mode "streams".',
    );
    events.emit('dropped', { pattern: settings.pattern, group: settings.group, count });
  }
}
