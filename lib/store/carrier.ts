import { hasCode } from '../core/errors.js';
import type { RedisMqError } from '../core/errors.js';
import { pushTuple } from '../core/extensions.js';
import type { Field, IncomingReply } from '../core/message.js';
import { BATCH_WINDOW } from '../core/mode.js';
import type { Batch, Carrier, Part } from '../core/mode.js';
import { randomName } from '../core/names.js';
import type { ProducerSettings } from '../core/settings.js';
import { awaitCopies } from '../redis/confirm.js';
import { isKeyForbidden, translateReply } from '../redis/failures.js';
import type { Link } from '../redis/link.js';
import { LAYOUT } from '../wire/layout.js';
import { PROTOCOL, PUBLISH } from './protocol.js';
import type { PublishDetails, PublishSummary } from './protocol.js';
import type { Draft, StoredPublisher } from './publisher.js';
import { Script } from './script.js';
import type { Source } from './source.js';
import type { Store } from './store.js';

/** A receipt must outlive every resend, and resends end with the messages' deadline. */
const RECEIPT_SLACK_MS = 10_000;
/** Below this size the system call costs more than the batch, so several carriers share one. */
const SMALL_BATCH = 16;

interface StoredPart extends Part {
  readonly publisher: StoredPublisher;
}

interface Call {
  keyCount: number;
  values: Field[];
  draft: Draft;
  /** The patterns that it has requests for. */
  requested: string[];
}

/** One producer's side of publish.lua. It keeps its receipts with `home`, the first of its patterns. */
export class StoredCarrier implements Carrier {
  private readonly producer = randomName();
  private readonly script: Script;
  private readonly keepReceiptMs: number;
  /** Begins anew whenever Redis may have forgotten this producer. */
  private epoch = { number: 0, link: undefined as Link | undefined, generation: 0, isNew: true };
  private storedAt = -Infinity;

  constructor(
    private readonly shared: Store,
    source: Source,
    private home: StoredPublisher,
    private readonly settings: ProducerSettings,
    private readonly onReply: (reply: IncomingReply) => void,
  ) {
    this.script = Script.of('store/publish', { mode: source.name, features: settings.extensions });
    this.keepReceiptMs = settings.timeoutMs + RECEIPT_SLACK_MS;
  }

  get isReady(): boolean {
    return this.link.isReady && !this.shared.connections.clockFor(this.home.key).isStale;
  }

  private get link(): Link {
    return this.shared.connections.linkFor(this.home.key);
  }

  async connect(): Promise<void> {
    await this.link.ready();
    await this.shared.connections.freshenClock(this.home.key);
  }

  /** `barred` is given once an ACL has refused one of the batch's keys, with the homes found to be forbidden. */
  async store(batch: Batch, barred?: Set<StoredPublisher>): Promise<(string | RedisMqError)[]> {
    const { link, settings, home } = this;
    const { generation } = link;
    const parts = batch.parts as readonly StoredPart[];
    const askedAt = performance.now();
    const isUnbroken = this.epoch.link === link && this.epoch.generation === generation;
    if (!isUnbroken || askedAt - this.storedAt > this.keepReceiptMs) this.beginEpoch();
    this.storedAt = askedAt;
    const { epoch } = this;
    const { keyCount, values, draft, requested } = this.encode(batch, parts, !barred);
    let reply;
    try {
      if (draft.count < SMALL_BATCH && !this.shared.connections.spansSlots) link.gatherWrites();
      const pattern = parts.length === 1 ? parts[0]?.publisher.pattern : undefined;
      reply = await link.use((redis) => this.script.run(redis, keyCount, values), pattern);
    } catch (error) {
      if (hasCode(error, 'OUT_OF_MEMORY')) for (const part of parts) part.publisher.askForTrim();
      if (!isKeyForbidden(error) || !this.shared.connections.spansSlots) throw error;
      if (barred && !this.findHome(parts, barred.add(home))) throw error;
      return this.store(batch, barred ?? new Set());
    }
    const [receipt, json] = (Array.isArray(reply) ? reply : [reply]) as [Buffer, Buffer?];
    if (json) {
      const summary = JSON.parse(json.toString()) as PublishSummary;
      for (const [place, part] of Object.entries(summary.parts))
        parts[Number(place) - 1]?.publisher.note(part, epoch.number, askedAt);
      if (summary.lacksWitness) {
        if (summary.isFirst) this.beginEpoch();
        return this.store(batch, barred);
      }
    }
    epoch.isNew = false;
    for (const pattern of requested) this.shared.sweeper.watch(pattern, settings.timeoutMs);
    if (settings.confirm) await awaitCopies(link, generation, settings.confirm);
    return this.resultsOf(receipt.toString(), parts, draft.ownIds);
  }

  /** Returns whether the receipts have a place that may be allowed. */
  private findHome(parts: readonly StoredPart[], barred: ReadonlySet<StoredPublisher>): boolean {
    if (!barred.has(this.home)) return true;
    const next = parts.find(({ publisher }) => !barred.has(publisher));
    if (next === undefined) return false;
    this.home = next.publisher;
    this.beginEpoch();
    return true;
  }

  private beginEpoch(): void {
    const { link } = this;
    this.epoch = { number: this.epoch.number + 1, link, generation: link.generation, isNew: true };
  }

  private encode(
    { sequence, after }: Batch,
    parts: readonly StoredPart[],
    declaresKeys: boolean,
  ): Call {
    const { home, producer, epoch } = this;
    const draft: Draft = {
      idPrefix: `${producer}-${sequence}-`,
      now: this.shared.connections.now(home.key),
      epoch: epoch.number,
      values: [],
      ownIds: [],
      count: 0,
      forms: '',
    };
    const head: Field[] = [];
    const requested: string[] = [];
    const details = parts.map(({ publisher, messages }, index) => {
      if (index > 0) draft.forms += PROTOCOL.partBreak;
      head.push(publisher.key, publisher.base);
      const own = publisher.encode(messages, draft);
      if (own && own.requestDeadline) requested.push(publisher.pattern);
      return own;
    });
    if (requested.length > 0) this.shared.inbox.open(this.onReply, this.settings.timeoutMs);
    const keys = declaresKeys ? undefined : (head.splice(0) as string[]);
    const keyCount = head.length;
    const hasDetails = epoch.isNew || !declaresKeys || details.some(Boolean);
    pushTuple(head, PUBLISH, {
      receiptsKey: home.base + LAYOUT.receipts + producer,
      sequence: String(sequence),
      after: String(after ?? 0),
      receiptField: `ids${sequence % BATCH_WINDOW}`,
      forms: draft.forms,
      details: hasDetails
        ? JSON.stringify({
            parts: details,
            keys,
            home: this.describeHome(),
          } satisfies PublishDetails)
        : '',
    });
    return { keyCount, values: head.concat(draft.values), draft, requested };
  }

  private describeHome(): PublishDetails['home'] {
    const { home, keepReceiptMs } = this;
    if (!this.epoch.isNew) return undefined;
    return { base: home.base, witnessJson: home.witness.testify(), keepReceiptMs };
  }

  private resultsOf(
    receipt: string,
    parts: readonly StoredPart[],
    ownIds: readonly string[],
  ): (string | RedisMqError)[] {
    const [line = '', errorsJson] = receipt.split('\n');
    const ids = line.split(' ');
    if (errorsJson === undefined && ownIds.length === 0) return ids;
    const errors = JSON.parse(errorsJson ?? '[]') as string[];
    const results: (string | RedisMqError)[] = [];
    for (const { publisher, messages } of parts) {
      const [mark, place] = [ids[results.length]?.[0], Number(ids[results.length]?.slice(1))];
      const error =
        mark === PROTOCOL.failed &&
        translateReply(errors[place - 1] ?? '', this.link.address, publisher.pattern);
      for (let left = messages.length; left > 0; left--) {
        const [given = '', own] = [ids[results.length], ownIds[results.length]];
        if (own !== undefined && given === PROTOCOL.skipped) publisher.reportSkipped(own);
        results.push(error || (own ?? given));
      }
    }
    return results;
  }
}
