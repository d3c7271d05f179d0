import { quote } from '../core/errors.js';
import type { QueueExtension } from '../core/extensions.js';
import type { OutgoingReply } from '../core/message.js';
import type {
  Completions,
  Exchanged,
  Fetched,
  FetchLimits,
  Queue,
  UpkeepReport,
  UpkeepRequest,
} from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { ignore } from '../core/timing.js';
import type { Connections } from '../redis/connections.js';
import type { Redis } from '../redis/link.js';
import { isShortOfMemory } from '../redis/memory.js';
import { isWatchable } from '../redis/presence.js';
import { LAYOUT } from '../wire/layout.js';
import { encodeChanges } from './changes.js';
import { unpackDeliveries } from './delivery.js';
import type { Read, Runs } from './delivery.js';
import { PROTOCOL } from './protocol.js';
import type { ExchangeSummary, GroupSpec, Incidents, UpkeepSummary } from './protocol.js';
import { deliverToInbox } from './replies/delivery.js';
import { listsItsRequests } from './replies/inbox.js';
import { Script } from './script.js';
import type { Source, Waiter } from './source.js';
import type { Store } from './store.js';

/** After an outage every lease looks expired. Live peers get this long to reconnect and renew. */
const RECONNECT_GRACE_MS = 3000;
/** How often to look for what has become due when notices cannot be heard. */
const POLL_MS = 1000;

export interface QueueParts {
  store: Store;
  source: Source;
  settings: QueueSettings;
  extensions: readonly QueueExtension[];
  consumer: string;
  /** Whether its subscriptions are in place just now. */
  isSubscribed(): boolean;
}

/** One consumer's side of exchange.lua, upkeep.lua and renew.lua. */
export class StoredQueue implements Queue {
  readonly acknowledge: Queue['acknowledge'];
  private readonly connections: Connections;
  private readonly settings: QueueSettings;
  private readonly key: string;
  private readonly base: string;
  private readonly waiter: Waiter;
  private readonly scripts: Record<'exchange' | 'upkeep' | 'renew', Script>;
  private spec: string;
  private cursor = '0-0';
  private claimFrom = '0-0';
  private hasJoined = false;
  /** Successes that are not yet in the group's counter. Any script but renew.lua adds them. */
  private completed = 0;

  constructor(private readonly parts: QueueParts) {
    const { store, source, settings, extensions, consumer } = parts;
    const links = { mode: source.name, features: extensions };
    this.connections = store.connections;
    this.settings = settings;
    this.key = this.connections.keys.queue(settings.pattern);
    this.base = this.connections.keys.base(settings.pattern);
    this.scripts = {
      exchange: Script.of('store/exchange', links),
      upkeep: Script.of('store/upkeep', links),
      renew: Script.of('store/renew', links),
    };
    const mayTake = !extensions.some(({ seesEveryMessage }) => seesEveryMessage);
    this.waiter = source.openWaiter(settings, consumer, mayTake);
    this.spec = this.specFrom(settings.startFrom === 'newest' ? '$' : '0');
    const { acknowledge } = source;
    if (acknowledge === undefined || extensions.some(({ writesWithAcks }) => writesWithAcks))
      return;
    this.acknowledge = async (refs) => {
      await this.use((redis) => acknowledge(redis, this.key, settings.group, refs));
      this.completed += refs.length;
    };
  }

  async exchange(completions: Completions, limits: FetchLimits | undefined): Promise<Exchanged> {
    const { acks, extras } = completions;
    const { changes, errors, notes, doneCount } = encodeChanges(completions.changes);
    this.completed += acks.length + doneCount;
    const reply = await this.run(
      this.scripts.exchange,
      { changes, errors, notes, extras, limits },
      acks,
    );
    const [json, runs = [], reads = []] = reply as [Buffer, Runs?, Read[]?];
    const summary = JSON.parse(json.toString()) as ExchangeSummary;
    this.cursor = summary.cursor ?? this.cursor;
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

  wait(messages: number): Promise<Fetched> {
    return this.waiter.wait(messages, this.cursor);
  }

  async upkeep(request: UpkeepRequest): Promise<UpkeepReport> {
    const { store, source, consumer } = this.parts;
    const refs = request.held.refs.toSorted();
    const lostEarlier: string[] = [];
    // Orphans can only be told from a whole list.
    while (refs.length > source.mostRenewed && !request.releaseOrphans) {
      const slice = { refs: refs.splice(0, source.mostRenewed) };
      lostEarlier.push(...((await this.ask(this.scripts.renew, slice)).lostRefs ?? []));
    }
    const link = this.connections.linkFor(this.key);
    const graceLeftMs = link.readySince + RECONNECT_GRACE_MS - performance.now();
    const isShort = isShortOfMemory(link);
    const summary = await this.ask(this.scripts.upkeep, {
      ...request,
      held: { ...request.held, refs },
      refCount: request.held.refs.length,
      leasesApply: graceLeftMs <= 0 && !request.leave,
      claimFrom: this.claimFrom,
      isShortOfMemory: isShort,
      isUnseen: isWatchable(consumer) && !request.leave && !this.parts.isSubscribed(),
    });
    this.claimFrom = summary.claimFrom ?? '0-0';
    if (!this.hasJoined && this.settings.startFrom === 'newest') {
      // Should the group vanish, it is made again from here, not from whatever is newest then.
      this.spec = this.specFrom(summary.cursor ?? '0');
    }
    this.hasJoined = true;
    if (summary.hasRequests) store.sweeper.watch(this.settings.pattern);
    return {
      lostRefs: lostEarlier.concat(summary.lostRefs ?? []),
      lostLanes: summary.lostLanes ?? [],
      peers: summary.peers ?? [],
      reclaimed: summary.reclaimed ?? 0,
      isUnfinished: summary.isUnfinished === true,
      isContested: summary.isContested === true,
      isShortOfMemory: isShort || summary.isFull === true,
      wakeInMs: summary.wakeInMs,
      againInMs: this.parts.isSubscribed() ? undefined : POLL_MS,
    };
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
    return (await this.use((redis) => redis.hget(state, PROTOCOL.state.epoch))) ?? '';
  }

  stopWaiting(): Promise<void> {
    return this.waiter.stop();
  }

  private use<T>(commands: (redis: Redis) => Promise<T>): Promise<T> {
    return this.connections.linkFor(this.key).use(commands, this.settings.pattern);
  }

  private run(script: Script, request: object, more: string[] = []): Promise<unknown> {
    return this.use((redis) => {
      const completed = script === this.scripts.renew ? 0 : this.completed;
      const json = JSON.stringify(Object.assign(request, { completed }));
      this.completed -= completed;
      return script.run(redis, 2, [this.key, this.base, this.spec, json].concat(more));
    });
  }

  private async ask(script: Script, request: object): Promise<UpkeepSummary> {
    const summary = JSON.parse(String(await this.run(script, request))) as UpkeepSummary;
    if (summary.incidents) await this.report(summary.incidents);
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
    };
    return JSON.stringify({
      ...spec,
      ...{ consumer, leaseMs, concurrency, retention, maxCountedCrashes, startId },
      presencePrefix: keys.presence(''),
      needsCursor: this.waiter.needsCursor,
      settings: Object.assign({}, ...extensions.map(({ settings }) => settings)) as object,
    });
  }

  private async report(incidents: Incidents): Promise<void> {
    const { joined, created, inherited, deleted } = incidents;
    const { store, source, extensions } = this.parts;
    const { log } = this.connections.reporting;
    const pattern = quote(this.settings.pattern);
    if (created && this.hasJoined) {
      const line = `Redis had lost a consumer group (first seen on ${pattern}). Lost groups are created again.`;
      log.once('warn', line, 'group created again');
    }
    if (inherited && !this.hasJoined) {
      const line = `Group ${quote(this.settings.group)} is new to ${pattern}, and begins with its ${inherited} stored messages.`;
      const fix = source.offers.includes('skipping')
        ? ` With "startFrom: 'newest'", a new group skips them.`
        : '';
      log.sample('log', () => line + fix);
    }
    if (deleted)
      log.write('warn', `${deleted} pending entries of ${pattern} had been deleted; cleared them.`);
    for (const name of Object.keys(incidents)) {
      for (const extension of extensions) extension.incidents?.[name]?.(this.base);
    }
    if (joined) await store.register(this.settings.pattern);
  }
}
