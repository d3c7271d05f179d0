import type { Field, Outgoing } from '../core/message.js';
import type { Carrier, Publisher } from '../core/mode.js';
import type { ProducerSettings } from '../core/settings.js';
import { ignore } from '../core/timing.js';
import { checkFlat, metaOf } from '../wire/envelope.js';
import { FORM, PROTOCOL } from './protocol.js';
import type { PartDetails, PartSummary } from './protocol.js';
import { Script } from './script.js';
import type { Source } from './source.js';
import type { Store } from './store.js';
import { Witness } from './witness.js';

const FULL_NOTICE_GAP_MS = 200;

/** A batch that its parts are being added to. */
export interface Draft {
  /** Starts the ids that the producer gives. A resend has to make the same ones. */
  readonly idPrefix: string;
  /** Redis's clock. */
  readonly now: number;
  /** Counts the times that Redis may have forgotten this producer. */
  readonly epoch: number;
  readonly values: Field[];
  /** For all its messages so far. It has a hole wherever Redis gives the id. */
  readonly ownIds: string[];
  count: number;
  forms: string;
}

/** The places of each unbroken run of requests, as PartDetails describes them. */
function requestRuns(messages: readonly Outgoing[]): string {
  let runs = '';
  messages.forEach(({ request }, index) => {
    if (request && !messages[index - 1]?.request) runs += `${runs && ','}${index + 1}-`;
    if (request && !messages[index + 1]?.request) runs += String(index + 1);
  });
  return runs;
}

function pushFlat(values: Field[], body: Outgoing['body']): string {
  if (!Array.isArray(body)) {
    values.push(body);
    return FORM.element;
  }
  values.push(String(body.length), ...body);
  return FORM.fields;
}

/** What one producer knows of one pattern, and how it writes that pattern's part of a batch. */
export class StoredPublisher implements Publisher {
  readonly carrier: Carrier;
  readonly key: string;
  readonly base: string;
  readonly witness = new Witness();
  private readonly channel: string;
  private resumedIn = -1;
  private registeredIn = -1;
  /** It has met a feature, whose Lua may ask the time in any later batch too. */
  private needsWitness = false;
  private toldFullAt = -Infinity;

  constructor(
    private readonly store: Store,
    private readonly source: Source,
    readonly pattern: string,
    private readonly settings: ProducerSettings,
    carrierFor: (publisher: StoredPublisher) => Carrier,
  ) {
    const { keys } = store.connections;
    this.key = keys.queue(pattern);
    this.base = keys.base(pattern);
    this.channel = keys.notices(pattern);
    this.carrier = carrierFor(this);
  }

  check({ isFlat, body }: Outgoing): void {
    if (isFlat) checkFlat(body, this.source.name);
  }

  encode(messages: readonly Outgoing[], draft: Draft): PartDetails | false {
    const { source } = this;
    const { values, ownIds, now, count: first } = draft;
    let largest = 0;
    let deadline: number | undefined;
    let hasExtras = false;
    for (const message of messages) {
      // One that is not due yet has no entry to be named after.
      const needsId = !source.givesIds || message.dueAt !== undefined;
      const id = message.id ?? (needsId ? draft.idPrefix + String(draft.count) : undefined);
      if (id !== undefined) ownIds[draft.count] = id;
      draft.count++;
      largest = Math.max(largest, message.bytes);
      hasExtras ||= message.extras !== undefined;
      deadline = message.request?.deadline ?? deadline;
      draft.forms += message.isFlat
        ? pushFlat(values, message.body)
        : source.envelop(
            values,
            message.body as Field,
            metaOf(message, id, now, this.store.inbox.name),
            message.dueAt?.(now) ?? now,
          );
    }
    const isResuming = this.resumedIn !== draft.epoch || undefined;
    this.needsWitness ||= hasExtras;
    const mayAskTime = isResuming ?? this.needsWitness;
    const isLarge = largest > PROTOCOL.largeBytes;
    if (!mayAskTime && !isLarge && deadline === undefined) return false;
    return {
      extras: hasExtras ? this.extrasOf(messages, ownIds.slice(first)) : undefined,
      // To the second, so that a list's requests share few records.
      requestDeadline:
        deadline === undefined
          ? undefined
          : `${Math.ceil((now + deadline - performance.now()) / 1000)}000`,
      requestRuns: deadline !== undefined && source.givesIds ? requestRuns(messages) : '',
      largest: isLarge ? largest : undefined,
      witness: mayAskTime ? this.witness.testify() : undefined,
      isResuming,
    };
  }

  note({ clock, hasResumed, isWatched }: PartSummary, epoch: number, askedAt: number): void {
    this.witness.note(clock, askedAt);
    this.needsWitness ||= isWatched === true;
    if (hasResumed) this.resumedIn = epoch;
    if (clock === undefined || this.registeredIn >= epoch) return;
    this.registeredIn = epoch;
    void this.store.register(this.pattern);
  }

  reportSkipped(id: string): void {
    const { events } = this.store.connections.reporting;
    for (const extension of this.settings.extensions)
      extension.onSkipped?.(this.pattern, id, events);
  }

  /** Idle consumers would not notice for a while that their finished history is in the way. */
  askForTrim(): void {
    if (performance.now() - this.toldFullAt < FULL_NOTICE_GAP_MS) return;
    this.toldFullAt = performance.now();
    const link = this.store.connections.linkFor(this.key);
    link.use((redis) => redis.publish(this.channel, '{"kind":"check"}')).catch(ignore);
  }

  async withdraw(requestId: string, messageId: string): Promise<void> {
    await this.runScript('store/requests/withdraw', [this.channel, requestId, messageId]);
  }

  runScript(path: string, args: readonly string[]): Promise<unknown> {
    const script = Script.of(path, { mode: this.source.name, features: this.settings.extensions });
    return this.store.connections
      .linkFor(this.key)
      .use((redis) => script.run(redis, 2, [this.key, this.base, ...args]), this.pattern);
  }

  close = ignore;

  private extrasOf(messages: readonly Outgoing[], ids: readonly string[]): object {
    const part = { pattern: this.pattern, channel: this.channel, messages, ids };
    const { extensions } = this.settings;
    return Object.assign({}, ...extensions.map((extension) => extension.encode(part))) as object;
  }
}
