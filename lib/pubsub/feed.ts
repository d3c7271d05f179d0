import { messageOf, quote } from '../core/errors.js';
import type { Field, Message, OutgoingReply } from '../core/message.js';
import type { Delivery, Feed, FeedListener } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { Alarm, ignore } from '../core/timing.js';
import { checkPubSubAgreed, recordMode } from '../modes/agreement.js';
import type { Connections } from '../redis/connections.js';
import { uniqueName } from '../redis/presence.js';
import type { ChannelListener, Subscriber } from '../redis/subscriber.js';
import { MARKER } from '../wire/envelope.js';
import { toField } from '../wire/packed-reader.js';
import { encodeReply } from '../wire/replies.js';
import { publishAll, reportGap } from './channels.js';
import { contentBytes, decodePacket, isReply } from './packets.js';

/** Redis pushes at its own pace, so past this much per pattern the newest messages are dropped. */
const MAX_BACKLOG_BYTES = 32 * 1024 * 1024;
const DROP_REPORT_MS = 1000;
const RECORD_MODE_GAP_MS = 30_000;

class ChannelDelivery implements Delivery {
  readonly failures = 0;
  readonly crashes = 0;
  readonly lane = undefined;
  readonly note = undefined;

  constructor(
    readonly ref: string,
    readonly bytes: number,
    private readonly field: Field,
    private readonly channel: string,
  ) {}

  mark(): string {
    return '';
  }

  decode(): Message {
    return decodePacket(this.ref, this.field, this.channel);
  }
}

/** One pattern's channel, or the channels of its glob. */
export class ChannelFeed implements Feed {
  private readonly name = uniqueName();
  private readonly channel: ChannelListener;
  private readonly dropReport = new Alarm(() => this.reportDrops());
  private modeRecordedAt = -Infinity;
  private received = 0;
  private dropped = 0;
  private isStopped = false;

  constructor(
    private readonly connections: Connections,
    private readonly subscriber: Subscriber,
    private readonly settings: QueueSettings,
    channel: string,
    private readonly listener: FeedListener,
  ) {
    this.channel = {
      channel,
      isGlob: settings.isGlob,
      onMessage: (message, actualChannel) => this.receive(message, actualChannel),
      onGap: () => {
        reportGap(connections);
        this.recordMode();
      },
    };
  }

  async open(): Promise<this> {
    await this.subscriber.add(this.channel);
    this.recordMode();
    this.connections.onHeartbeat(() => {
      if (performance.now() - this.modeRecordedAt > RECORD_MODE_GAP_MS) this.recordMode();
    });
    return this;
  }

  async reply(replies: readonly OutgoingReply[]): Promise<void> {
    const plain = replies.filter(({ address }) => address.isPlain).map(({ packet }) => packet);
    const ours = replies
      .filter(({ address }) => !address.isPlain)
      .map((reply) => encodeReply(reply, this.name));
    const messages = ours.length > 0 ? [...plain, `{"${MARKER}":[${ours.join()}]}`] : plain;
    await publishAll(this.connections, replies[0]?.address.to ?? '', messages);
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await this.subscriber.remove(this.channel);
    this.reportDrops();
  }

  /** Redis often runs without persistence under Pub/Sub, and then forgets the mode at each restart. */
  private recordMode(): void {
    const { connections, settings } = this;
    if (settings.isGlob || this.isStopped || connections.isClosed) return;
    this.modeRecordedAt = performance.now();
    void recordMode(connections, settings.pattern, 'pubsub')
      .then(() => checkPubSubAgreed(connections, settings.pattern), ignore)
      .catch((error: unknown) => connections.reporting.log.once('error', messageOf(error)));
  }

  private receive(message: Buffer, channel: string): void {
    if (this.listener.backlogBytes > MAX_BACKLOG_BYTES) {
      this.dropped++;
      this.dropReport.within(DROP_REPORT_MS);
      return;
    }
    const field = toField(message);
    if (this.settings.isGlob && isReply(field, channel)) return;
    const bytes = contentBytes(field, message.length, channel);
    this.listener.onDelivery(
      new ChannelDelivery(`${this.name}-${++this.received}`, bytes, field, channel),
    );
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
