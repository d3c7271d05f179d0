import { quote, RedisMqError } from '../core/errors.js';
import type { IncomingReply, Outgoing } from '../core/message.js';
import type { Batch, Carrier, Publisher } from '../core/mode.js';
import { randomName } from '../core/names.js';
import type { Connections } from '../redis/connections.js';
import { checkFlat, metaOf } from '../wire/envelope.js';
import { toField } from '../wire/packed-reader.js';
import { reportUndecodable } from '../wire/replies.js';
import type { Subscriber, ChannelListener } from '../redis/subscriber.js';
import { decodeReplies, encodePacket, replyChannelOf } from './packets.js';
import { publishAll, reportGap } from './channels.js';

const MODE_CHECK_GAP_MS = 1000;

export interface ChannelTarget {
  pattern: string;
  channel: string;
  /** Throws if the pattern's consumers use a mode that would never see a published message. */
  checkMode(): Promise<void>;
  onReply(reply: IncomingReply): void;
}

export class ChannelPublisher implements Publisher, Carrier {
  readonly carrier = this;
  private readonly producer = randomName();
  private readonly replies: ChannelListener;
  private readonly patternJson: string;
  private listening: Promise<void> | undefined;
  private modeCheck: { at: number; result: Promise<void> } | undefined;

  constructor(
    private readonly connections: Connections,
    private readonly subscriber: Subscriber,
    private readonly target: ChannelTarget,
  ) {
    this.patternJson = JSON.stringify(target.pattern);
    this.replies = {
      channel: replyChannelOf(target.channel),
      onGap: () => reportGap(connections),
      onMessage: (message) => {
        try {
          for (const reply of decodeReplies(toField(message))) target.onReply(reply);
        } catch {
          reportUndecodable(connections.reporting.log);
        }
      },
    };
  }

  get isReady(): boolean {
    const hearsReplies = this.listening === undefined || this.subscriber.hears(this.replies);
    return hearsReplies && this.connections.linkFor(this.target.channel).isReady;
  }

  async connect(): Promise<void> {
    await this.connections.linkFor(this.target.channel).ready();
    if (this.listening && !this.subscriber.hears(this.replies)) this.listening = undefined;
  }

  check({ isFlat, isPacket, body, key, ttlMs }: Outgoing): void {
    if (isFlat) checkFlat(body, 'pubsub');
    if (isPacket && (key ?? ttlMs) !== undefined) {
      throw new RedisMqError(
        'UNSUPPORTED',
        'Mode "pubsub" publishes a custom serializer\'s output alone, so it cannot carry setKey or setTtl.',
      );
    }
  }

  async store({ parts, sequence }: Batch): Promise<(string | RedisMqError)[]> {
    const messages = parts[0]?.messages ?? [];
    if (messages.some(({ request }) => request)) this.listening ??= this.listen();
    await this.listening;
    const now = this.connections.now();
    const ids = messages.map(({ id }, index) => id ?? `${this.producer}-${sequence}-${index}`);
    const packets = messages.map((message, index) =>
      encodePacket(this.patternJson, message, metaOf(message, ids[index], now, '') ?? {}),
    );
    const listeners = await publishAll(this.connections, this.target.channel, packets);
    // A Cluster node counts only its own subscribers.
    const canTell = !this.connections.topology.isCluster;
    if (listeners.includes(0)) await this.checkMode();
    return ids.map((id, index) =>
      canTell && listeners[index] === 0 && messages[index]?.request ? this.unheard() : id,
    );
  }

  close(): void {
    if (this.listening) void this.subscriber.remove(this.replies);
  }

  private listen(): Promise<void> {
    return this.subscriber.add(this.replies).catch((error: unknown) => {
      this.listening = undefined;
      throw error;
    });
  }

  private checkMode(): Promise<void> {
    const at = performance.now();
    if (this.modeCheck === undefined || at - this.modeCheck.at > MODE_CHECK_GAP_MS) {
      this.modeCheck = { at, result: this.target.checkMode() };
    }
    return this.modeCheck.result;
  }

  private unheard(): RedisMqError {
    return new RedisMqError(
      'NO_SUBSCRIBER',
      `Nobody subscribes to ${quote(this.target.channel)}, and Pub/Sub keeps nothing for later. ` +
        'Start the service that handles it first.',
    );
  }
}
