import { RedisMqError } from '../core/errors.js';
import type { QueueExtension } from '../core/extensions.js';
import type { OutgoingReply } from '../core/message.js';
import { MAX_ARGUMENTS } from '../core/mode.js';
import { fetchedOf } from '../core/queue.js';
import type {
  Completions,
  Exchanged,
  Fetched,
  FetchLimits,
  Notice,
  Queue,
  UpkeepReport,
  UpkeepRequest,
} from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { ignore } from '../core/timing.js';
import type { Connections } from '../redis/connections.js';
import { LAYOUT } from '../wire/layout.js';
import { encodeChanges } from './changes.js';
import { Contact } from './contact.js';
import { unpackDeliveries } from './delivery.js';
import type { Read, Runs } from './delivery.js';
import { logIncidents } from './incidents.js';
import { PROTOCOL } from './protocol.js';
import type { ExchangeSummary, GroupSpec, Incidents, UpkeepSummary } from './protocol.js';
import { Reconciliation } from './reconciliation.js';
import { deliverToInbox } from './replies/delivery.js';
import { listsItsRequests } from './replies/inbox.js';
import { Script } from './script.js';
import type { Source, Waiter } from './source.js';
import { Standby } from './standby.js';
import type { Store } from './store.js';
import { Upkeep } from './upkeep.js';
import { Witness } from './witness.js';

type ScriptName = 'exchange' | 'upkeep' | 'bundledUpkeep' | 'renew' | 'reconcile';

export interface QueueParts {
  store: Store;
  source: Source;
  settings: QueueSettings;
  extensions: readonly QueueExtension[];
  consumer: string;
  /** Whether its subscriptions are in place just now. */
  isSubscribed: () => boolean;
  onNotice: (notice: Notice) => void;
}

/** One consumer's side of its group's scripts. */
export class StoredQueue implements Queue {
  readonly acknowledge: Queue['acknowledge'];
  maxPending = Infinity;
  private readonly connections: Connections;
  private readonly settings: QueueSettings;
  private readonly key: string;
  private readonly base: string;
  private readonly waiter: Waiter;
  private readonly contact: Contact;
  private readonly witness = new Witness();
  private readonly standby = new Standby();
  private readonly upkeeper: Upkeep;
  private readonly scripts: Record<ScriptName, Script>;
  private spec: string;
  private cursor = '0-0';
  private hasJoined = false;
  /** Successes that are not yet in the group's counter. The next exchange or upkeep adds them. */
  private completed = 0;

  constructor(private readonly parts: QueueParts) {
    const { store, source, settings, extensions, consumer, isSubscribed } = parts;
    const { pattern, group, leaseMs } = settings;
    const { keys } = (this.connections = store.connections);
    const script = (name: ScriptName, isBundled = false): Script =>
      Script.of(`store/${name}`, { mode: source.name, features: extensions, isBundled });
    this.settings = settings;
    this.key = keys.queue(pattern);
    this.base = keys.base(pattern);
    this.contact = new Contact(this.connections, this.key, pattern);
    this.scripts = {
      exchange: script('exchange'),
      upkeep: script('upkeep'),
      bundledUpkeep: script('upkeep', true),
      renew: script('renew'),
      reconcile: script('reconcile'),
    };
    this.upkeeper = new Upkeep({
      ...{ consumer, leaseMs, isSubscribed, contact: this.contact, witness: this.witness },
      renew: (refs) => this.ask('renew', { refs }),
      run: (request, mayBundle) => this.runUpkeep(request, mayBundle),
      reconciliation: new Reconciliation(store, {
        ...{ pattern, key: this.key, groupBase: keys.groupBase(pattern, group) },
        run: (found) => this.run('reconcile', found),
        onRequeued: () => parts.onNotice({ kind: 'due', inMs: 0 }),
      }),
    });
    const mayTake = !extensions.some(({ seesEveryMessage }) => seesEveryMessage);
    this.waiter = source.openWaiter(settings, consumer, mayTake);
    this.spec = this.specFrom(settings.startFrom === 'newest' ? '$' : '0');
    const { acknowledge } = source;
    if (acknowledge && !extensions.some(({ writesWithAcks }) => writesWithAcks))
      this.acknowledge = (refs) => this.sendAcks(acknowledge, refs);
  }

  get isInDoubt(): boolean {
    return this.contact.isInDoubt;
  }

  async exchange(completions: Completions, limits: FetchLimits | undefined): Promise<Exchanged> {
    const { acks, extras } = completions;
    if (this.needsFreshClock()) await this.connections.freshenClock(this.key);
    const { changes, errors, notes, doneCount } = encodeChanges(completions.changes);
    const [askedAt, witness] = [performance.now(), this.witness.testify()];
    const completed = this.takeCompleted() + acks.length + doneCount;
    const request = {
      acks,
      changes,
      errors,
      notes,
      extras,
      limits,
      completed,
      witness,
      isRacing: this.standby.isRacing,
      now: this.connections.clockFor(this.key).cautiousNow(),
    };
    const reply = await this.run('exchange', request);
    const [json, runs = [], reads = []] = reply as [Buffer, Runs?, Read[]?];
    const summary = JSON.parse(json.toString()) as ExchangeSummary;
    this.witness.note(summary.clock, askedAt);
    this.cursor = summary.cursor ?? this.cursor;
    if (limits) this.standby.noteFetch(summary);
    if (summary.incidents) await this.report(summary.incidents);
    return {
      refused: summary.refused ?? [],
      wakeInMs: summary.wakeInMs,
      fetched: summary.state && {
        count: summary.count ?? 0,
        bytes: summary.bytes ?? 0,
        state: summary.state,
        deliveries: () => unpackDeliveries(runs, reads, summary.marks),
      },
    };
  }

  async wait(messages: number): Promise<Fetched> {
    const session = this.contact.verified;
    const rest = this.standby.rest();
    if (rest) return rest.then(() => fetchedOf([], 'empty'));
    const fetched = await this.waiter.wait(messages, this.cursor);
    this.standby.isRacing = this.waiter.needsCursor && fetched.state === 'more';
    if (fetched.count === 0) return fetched;
    // Their deadlines are about to be judged.
    if (this.needsFreshClock()) await this.connections.freshenClock(this.key);
    if (this.contact.isIn(session)) return fetched;
    // They may come from a primary that has been replaced. If not, they are found as orphans.
    throw new RedisMqError('UNAVAILABLE', 'The connection to Redis broke during a read.');
  }

  upkeep(request: UpkeepRequest): Promise<UpkeepReport> {
    return this.upkeeper.run(request);
  }

  reply(replies: readonly OutgoingReply[]): Promise<void> {
    const { store, source } = this.parts;
    const isUnlisted = source.givesIds && !listsItsRequests(replies[0]?.address.to ?? '');
    if (isUnlisted) store.sweeper.adopt(this.settings.pattern, replies).catch(ignore);
    // The group, not the consumer: after a crash, the caller follows the replica that takes over.
    return deliverToInbox(this.connections, replies, this.settings.group);
  }

  async readEpoch(): Promise<string> {
    const { pattern, group } = this.settings;
    const state = this.connections.keys.groupBase(pattern, group) + LAYOUT.state;
    return (await this.contact.use((redis) => redis.hget(state, PROTOCOL.state.epoch))) ?? '';
  }

  sayBusy(): void {
    const channel = this.connections.keys.busy(this.settings.group);
    this.contact.link.use((redis) => redis.publish(channel, this.parts.consumer)).catch(ignore);
  }

  stopWaiting(): Promise<void> {
    this.standby.end();
    return this.waiter.stop();
  }

  /** Traffic counts as a use of the clock, whether or not it has deadlines. */
  private needsFreshClock(): boolean {
    const clock = this.connections.clockFor(this.key);
    clock.now();
    return clock.isStale;
  }

  private takeCompleted(): number {
    const { completed } = this;
    this.completed = 0;
    return completed;
  }

  private async sendAcks(send: NonNullable<Source['acknowledge']>, refs: string[]): Promise<void> {
    this.contact.link.gatherWrites();
    await this.contact.use((redis) => {
      const replies = [];
      for (let first = 0; first < refs.length; first += MAX_ARGUMENTS) {
        const slice = refs.slice(first, first + MAX_ARGUMENTS);
        replies.push(send(redis, this.key, this.settings.group, slice));
      }
      return Promise.all(replies);
    });
    this.completed += refs.length;
  }

  private run(name: ScriptName, request: object): Promise<unknown> {
    const { contact, key, base, spec } = this;
    const [script, json] = [this.scripts[name], JSON.stringify(request)];
    if (name !== 'bundledUpkeep')
      return contact.use((redis) => script.run(redis, 2, [key, base, spec, json]));
    const { bundler } = this.parts.store;
    return contact.follow(bundler.run(script, this.settings.pattern, [key, base], [spec, json]));
  }

  private async ask(name: ScriptName, request: object): Promise<UpkeepSummary> {
    const summary = JSON.parse(String(await this.run(name, request))) as UpkeepSummary;
    if (summary.incidents) await this.report(summary.incidents);
    return summary;
  }

  private async runUpkeep(request: object, mayBundle: boolean): Promise<UpkeepSummary> {
    const name = mayBundle && this.connections.spansSlots ? 'bundledUpkeep' : 'upkeep';
    const summary = await this.ask(name, { ...request, completed: this.takeCompleted() });
    if (!this.hasJoined && this.settings.startFrom === 'newest') {
      // Should the group vanish, it is made again from here, not from whatever is newest then.
      this.spec = this.specFrom(summary.cursor ?? '0');
    }
    this.hasJoined = true;
    if (summary.hasRequests) this.parts.store.sweeper.watch(this.settings.pattern);
    return summary;
  }

  private specFrom(startId: string): string {
    const { keys } = this.connections;
    const { consumer, extensions } = this.parts;
    const { pattern, group, leaseMs, concurrency, retention, maxCountedCrashes } = this.settings;
    const spec: GroupSpec = {
      name: group,
      groupBase: keys.groupBase(pattern, group),
      channel: keys.notices(pattern),
      presencePrefix: keys.presence(''),
    };
    return JSON.stringify({
      ...spec,
      ...{ consumer, leaseMs, concurrency, retention, maxCountedCrashes, startId },
      needsCursor: this.waiter.needsCursor,
      settings: Object.assign({}, ...extensions.map(({ settings }) => settings)) as object,
    });
  }

  private async report(incidents: Incidents): Promise<void> {
    const { store, source, extensions } = this.parts;
    const { pattern, group } = this.settings;
    const canSkip = source.offers.includes('skipping');
    const scene = { pattern, group, canSkip, hasJoined: this.hasJoined };
    logIncidents(this.connections.reporting.log, incidents, scene);
    this.maxPending = incidents.pendingLimit ?? this.maxPending;
    for (const name of Object.keys(incidents)) {
      for (const extension of extensions) extension.incidents?.[name]?.(this.base);
    }
    if (incidents.joined) await store.register(pattern);
  }
}
