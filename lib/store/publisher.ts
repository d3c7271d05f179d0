import { hasCode } from '../core/errors.js';
import { pushTuple } from '../core/extensions.js';
import type { Field, IncomingReply, Outgoing } from '../core/message.js';
import { BATCH_WINDOW } from '../core/mode.js';
import type { Batch, Publisher } from '../core/mode.js';
import { randomName } from '../core/names.js';
import type { ProducerSettings } from '../core/settings.js';
import { ignore } from '../core/timing.js';
import { awaitCopies } from '../redis/confirm.js';
import type { Connections } from '../redis/connections.js';
import type { Link } from '../redis/link.js';
import { checkFlat, metaOf } from '../wire/envelope.js';
import type { Links } from './linker.js';
import { FORM, PROTOCOL, PUBLISH } from './protocol.js';
import type { PublishSummary } from './protocol.js';
import { Script } from './script.js';
import type { Source } from './source.js';
import type { Store } from './store.js';
import { Witness } from './witness.js';

/** A receipt must outlive every resend, and resends end with the messages' deadline. */
const RECEIPT_SLACK_MS = 10_000;
/** Below this size the system call costs more than the batch, so several patterns share one. */
const SMALL_BATCH = 16;
const FULL_NOTICE_GAP_MS = 200;

interface EncodedBatch {
  args: Field[];
  /** Has a hole wherever Redis gives the id. */
  ownIds: string[];
  hasRequests: boolean;
}

/** The places of each unbroken run of requests, as PUBLISH describes them. */
function requestRuns(messages: readonly Outgoing[]): string {
  let runs = '';
  messages.forEach(({ request }, index) => {
    if (request && !messages[index - 1]?.request) runs += `${runs && ','}${index + 1}-`;
    if (request && !messages[index + 1]?.request) runs += String(index + 1);
  });
  return runs;
}

/** One producer's side of publish.lua. */
export class StoredPublisher implements Publisher {
  private readonly producer = randomName();
  private readonly connections: Connections;
  private readonly links: Links;
  private readonly script: Script;
  private readonly key: string;
  private readonly keys: Field[];
  private readonly channel: string;
  private readonly witness = new Witness();
  private storedOn: { link: Link; generation: number } | undefined;
  private toldFullAt = -Infinity;

  constructor(
    private readonly shared: Store,
    private readonly source: Source,
    private readonly pattern: string,
    private readonly settings: ProducerSettings,
    private readonly onReply: (reply: IncomingReply) => void,
  ) {
    this.connections = shared.connections;
    this.links = { mode: source.name, features: settings.extensions };
    this.script = Script.of('store/publish', this.links);
    this.key = this.connections.keys.queue(pattern);
    const base = this.connections.keys.base(pattern);
    const watched = settings.extensions.flatMap(({ watches }) => (watches ? base + watches : []));
    this.keys = [this.key, base, ...watched];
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
    if (isFlat) checkFlat(body, this.source.name);
  }

  async store(batch: Batch): Promise<string[]> {
    const { link, pattern, settings } = this;
    const { generation } = link;
    const isResuming = this.storedOn?.link !== link || this.storedOn.generation !== generation;
    const { args, ownIds, hasRequests } = this.encode(batch, isResuming);
    const askedAt = performance.now();
    let reply;
    try {
      if (batch.messages.length < SMALL_BATCH) link.gatherWrites();
      reply = await this.run(this.script, args);
    } catch (error) {
      if (hasCode(error, 'OUT_OF_MEMORY')) this.askForTrim();
      throw error;
    }
    const [receipt, summary] = (Array.isArray(reply) ? reply : [reply]) as [Buffer, Buffer?];
    if (summary) {
      const { isFirst, hasResumed, clock } = JSON.parse(summary.toString()) as PublishSummary;
      this.witness.note(clock, askedAt);
      if (isResuming && hasResumed) this.storedOn = { link, generation };
      if (isFirst) void this.shared.register(pattern);
    }
    if (hasRequests) this.shared.sweeper.watch(pattern, settings.timeoutMs);
    if (settings.confirm) await awaitCopies(link, generation, settings.confirm);
    const ids = String(receipt).split(' ');
    ownIds.forEach((id, index) => {
      if (ids[index] === PROTOCOL.skipped) this.reportSkipped(id);
      ids[index] = id;
    });
    return ids;
  }

  async withdraw(requestId: string, messageId: string): Promise<void> {
    await this.runScript('store/requests/withdraw', [this.channel, requestId, messageId]);
  }

  runScript(path: string, args: readonly string[]): Promise<unknown> {
    return this.run(Script.of(path, this.links), args);
  }

  close = ignore;

  private run(script: Script, args: readonly Field[]): Promise<unknown> {
    const { keys } = this;
    return this.link.use(
      (redis) => script.run(redis, keys.length, keys.concat(args)),
      this.pattern,
    );
  }

  private encode({ messages, sequence, after }: Batch, isResuming: boolean): EncodedBatch {
    const { source, settings } = this;
    const { inbox } = this.shared;
    const now = this.connections.now(this.key);
    const values: Field[] = [];
    const ownIds: string[] = [];
    let [forms, largest] = ['', 0];
    let deadline: number | undefined;
    let hasExtras = false as boolean;
    messages.forEach((message, index) => {
      // One that is not due yet has no entry to be named after. A resend has to make the same id.
      const needsId = !source.givesIds || message.dueAt !== undefined;
      const id = message.id ?? (needsId ? `${this.producer}-${sequence}-${index}` : undefined);
      if (id !== undefined) ownIds[index] = id;
      largest = Math.max(largest, message.bytes);
      hasExtras ||= message.extras !== undefined;
      deadline = message.request?.deadline ?? deadline;
      forms += message.isFlat
        ? pushFlat(values, message.body)
        : source.envelop(
            values,
            message.body as Field,
            metaOf(message, id, now, inbox.name),
            message.dueAt?.(now) ?? now,
          );
    });
    if (deadline !== undefined) inbox.open(this.onReply, settings.timeoutMs);
    const args: Field[] = [];
    pushTuple(args, PUBLISH, {
      producer: this.producer,
      sequence: String(sequence),
      after: String(after ?? 0),
      receiptField: `ids${sequence % BATCH_WINDOW}`,
      keepReceiptMs: String(settings.timeoutMs + RECEIPT_SLACK_MS),
      forms,
      extras: hasExtras ? this.extrasOf(messages, ownIds) : '',
      // To the second, so that a list's requests share few records.
      requestDeadline:
        deadline === undefined
          ? ''
          : `${Math.ceil((now + deadline - performance.now()) / 1000)}000`,
      requestRuns: deadline !== undefined && source.givesIds ? requestRuns(messages) : '',
      witness: this.witness.testify(),
      largest: largest > PROTOCOL.largeBytes ? String(largest) : '',
      isResuming: isResuming ? '1' : '',
    });
    return { args: args.concat(values), ownIds, hasRequests: deadline !== undefined };
  }

  private extrasOf(messages: readonly Outgoing[], ids: readonly string[]): string {
    const batch = { pattern: this.pattern, channel: this.channel, messages, ids };
    return JSON.stringify(
      Object.assign({}, ...this.settings.extensions.map((extension) => extension.encode(batch))),
    );
  }

  private reportSkipped(id: string): void {
    const { events } = this.connections.reporting;
    for (const extension of this.settings.extensions)
      extension.onSkipped?.(this.pattern, id, events);
  }

  /** Idle consumers would not notice for a while that their finished history is in the way. */
  private askForTrim(): void {
    if (performance.now() - this.toldFullAt < FULL_NOTICE_GAP_MS) return;
    this.toldFullAt = performance.now();
    this.link.use((redis) => redis.publish(this.channel, '{"kind":"check"}')).catch(ignore);
  }
}

function pushFlat(values: Field[], body: Outgoing['body']): string {
  if (!Array.isArray(body)) {
    values.push(body);
    return FORM.element;
  }
  values.push(String(body.length), ...body);
  return FORM.fields;
}
