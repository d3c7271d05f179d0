import { hasCode, RedisMqError } from '../core/errors.js';
import type { Field, IncomingReply, Outgoing } from '../core/message.js';
import { BATCH_WINDOW } from '../core/mode.js';
import type { Batch, Outlet } from '../core/mode.js';
import { randomName } from '../core/names.js';
import type { ProducerSettings } from '../core/options.js';
import { ignore } from '../core/timing.js';
import { awaitCopies } from '../redis/confirm.js';
import type { Connections } from '../redis/connections.js';
import { checkFlat, dueTime, looksLikeEnvelope, metaOf } from '../redis/envelope.js';
import type { Link } from '../redis/link.js';
import type { Script } from '../redis/script.js';
import type { StoredMode } from './stored-mode.js';

/** A receipt must outlive every resend, and resends end with the messages' deadline. */
const RECEIPT_SLACK_MS = 10_000;
/** Below this size the system call costs more than the batch, so several patterns share one. */
const SMALL_BATCH = 16;
const FULL_NOTICE_GAP_MS = 200;
/** In a receipt, in place of an id. */
const REPEAT = '=';
const REQUEST_SHAPE = -3;

/** One producer's side of the scripts in redis/lua. */
export class StoredOutlet implements Outlet {
  private readonly producer = randomName();
  private readonly connections: Connections;
  private readonly key: string;
  private readonly stem: string;
  private readonly channel: string;
  private toldFullAt = -Infinity;

  constructor(
    private readonly mode: StoredMode,
    private readonly pattern: string,
    private readonly settings: ProducerSettings,
    private readonly onReply: (reply: IncomingReply) => void,
  ) {
    this.connections = mode.session.connections;
    this.key = this.connections.keys.queue(pattern);
    this.stem = this.connections.keys.stem(pattern);
    this.channel = this.connections.keys.notices(pattern);
  }

  get isReady(): boolean {
    return this.link.isReady;
  }

  private get link(): Link {
    return this.connections.linkFor(this.key);
  }

  connect(): Promise<void> {
    return this.link.ready();
  }

  check({ isFlat, body }: Outgoing): void {
    if (!isFlat) return;
    checkFlat(body, this.mode.structure.hasFields);
    if (looksLikeEnvelope(Array.isArray(body) ? (body[0] ?? '') : body)) {
      throw new RedisMqError(
        'INVALID_MESSAGE',
        'A flat message cannot start with "redis-mq:" and a number, which marks an envelope.',
      );
    }
  }

  async store(batch: Batch): Promise<string[]> {
    const { link } = this;
    const { generation } = link;
    const { values, ownIds, hasRequests } = this.encode(batch);
    let receipt: string;
    try {
      if (batch.messages.length < SMALL_BATCH) link.gatherWrites();
      receipt = String(await this.run(this.mode.scripts.publish, values));
    } catch (error) {
      if (hasCode(error, 'OUT_OF_MEMORY')) this.askForTrim();
      throw error;
    }
    if (receipt.startsWith('+')) {
      receipt = receipt.slice(1);
      void this.mode.session.register(this.pattern);
    }
    if (hasRequests) this.mode.session.sweeper.watch(this.pattern, this.settings.timeoutMs);
    if (this.settings.confirm) await awaitCopies(link, generation, this.settings.confirm);
    const ids = receipt.split(' ');
    ownIds.forEach((id, index) => {
      if (ids[index] === REPEAT)
        this.connections.reporting.events.emit('duplicate', { pattern: this.pattern, id });
      ids[index] = id;
    });
    return ids;
  }

  async withdraw(requestId: string, messageId: string): Promise<void> {
    await this.run(this.mode.scripts.withdraw, [
      this.key,
      this.stem,
      this.channel,
      requestId,
      messageId,
    ]);
  }

  async cancel(id: string): Promise<boolean> {
    return (await this.run(this.mode.scripts.cancel, [this.key, this.stem, id])) === 1;
  }

  async forget(ids: readonly string[], inMs: number): Promise<void> {
    await this.run(this.mode.scripts.forget, [this.key, this.stem, String(inMs), ...ids]);
  }

  close = ignore;

  /** `values` start with the queue's key and its stem. */
  private run(script: Script, values: Field[]): Promise<unknown> {
    return this.link.use((redis) => script.run(redis, 2, values), this.pattern);
  }

  /** The keys and arguments of publish.lua. `ownIds` has a hole wherever Redis gives the id. */
  private encode({ messages, sequence, after }: Batch): {
    values: Field[];
    ownIds: string[];
    hasRequests: boolean;
  } {
    const { structure, session } = this.mode;
    const now = this.connections.now();
    const values: Field[] = [];
    const shapes: number[] = [];
    const ownIds: string[] = [];
    const terms: (string | number)[] = [];
    const idPrefix = `${this.producer}-${sequence}-`;
    let hasUndelayed = false;
    const deadline = messages.findLast(({ request }) => request)?.request?.deadline;
    messages.forEach((message, index) => {
      const { body, dedupeMs, delayMs, deliverAt } = message;
      const isDelayed = (delayMs ?? deliverAt) !== undefined;
      hasUndelayed ||= !isDelayed;
      // Made from the batch, so that a resend has the same ids.
      const id =
        message.id ?? (isDelayed || !structure.givesIds ? idPrefix + String(index) : undefined);
      if (id !== undefined) ownIds[index] = id;
      if (isDelayed || dedupeMs !== undefined) {
        terms.push(index + 1, id ?? '', dedupeMs ?? -1, delayMs ?? -1, deliverAt ?? -1);
      }
      if (message.request) session.inbox.open(this.onReply, this.settings.timeoutMs);
      const fields = message.isFlat
        ? Array.isArray(body)
          ? body
          : [body]
        : structure.toValues(
            body as Field,
            metaOf(message, id, now, session.inbox.name),
            dueTime(message, now),
          );
      const isEnveloped = structure.hasFields && !message.isFlat;
      shapes.push(isEnveloped ? (message.request ? REQUEST_SHAPE : -fields.length) : fields.length);
      for (const field of fields) values.push(field);
    });
    const head: Field[] = [
      this.key,
      this.stem,
      this.producer,
      String(sequence),
      String(after ?? 0),
      `ids${sequence % BATCH_WINDOW}`,
      String(this.settings.timeoutMs + RECEIPT_SLACK_MS),
      // Not join(): its result can take two bytes per character, and then so does the whole command.
      JSON.stringify(shapes),
      terms.length > 0 ? JSON.stringify({ channel: this.channel, hasUndelayed, terms }) : '',
      // To the second, so that a list's requests share few records.
      deadline === undefined ? '' : `${Math.ceil((now + deadline - performance.now()) / 1000)}000`,
    ];
    return { values: head.concat(values), ownIds, hasRequests: deadline !== undefined };
  }

  /** Idle consumers would not notice for a while that their finished history is in the way. */
  private askForTrim(): void {
    if (performance.now() - this.toldFullAt < FULL_NOTICE_GAP_MS) return;
    this.toldFullAt = performance.now();
    this.link.use((redis) => redis.publish(this.channel, '{"kind":"check"}')).catch(ignore);
  }
}
