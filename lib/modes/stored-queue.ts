import { quote } from '../core/errors.js';
import type { OutgoingReply } from '../core/message.js';
import type { QueueSettings } from '../core/options.js';
import type {
  Demand,
  Exchanged,
  Queue,
  Settlement,
  Supply,
  UpkeepReport,
  UpkeepRequest,
} from '../core/queue.js';
import { ignore } from '../core/timing.js';
import type { Connections } from '../redis/connections.js';
import { listsItsRequests } from '../redis/inbox.js';
import type { Redis } from '../redis/link.js';
import { isShortOfMemory } from '../redis/memory.js';
import { isWatchable } from '../redis/presence.js';
import { deliverToInbox } from '../redis/reply-delivery.js';
import type { Script } from '../redis/script.js';
import { encodeChanges } from './stored-changes.js';
import { unpackDeliveries } from './stored-delivery.js';
import type { Read, Runs } from './stored-delivery.js';
import type { StoredMode, Waiter } from './stored-mode.js';

/** After an outage every lease looks expired. Live peers get this long to reconnect and renew. */
const RECONNECT_GRACE_MS = 3000;
/** How often to look for scheduled messages when notices cannot be heard. */
const POLL_MS = 1000;
type Incidents = Partial<
  Record<
    | 'joined'
    | 'inherited'
    | 'created'
    | 'deleted'
    | 'burialFailed'
    | 'lacksOrderedBy'
    | 'lacksIdempotentBy',
    number
  >
>;

interface ExchangeSummary {
  refused?: string[];
  count?: number;
  bytes?: number;
  state?: Supply['state'];
  wakeInMs?: number;
  identities?: string;
  expired?: number[];
  cursor?: string;
  incidents?: Incidents;
}

type UpkeepSummary = Partial<UpkeepReport> & {
  isFull?: boolean;
  hasRequests?: boolean;
  claimFrom?: string;
  cursor?: string;
  incidents?: Incidents;
};

/** One consumer's side of the scripts in redis/lua. */
export class StoredQueue implements Queue {
  readonly acknowledge: Queue['acknowledge'];
  private readonly connections: Connections;
  private readonly key: string;
  private readonly stem: string;
  private readonly waiter: Waiter;
  private spec: string;
  private cursor = '0-0';
  private claimFrom = '0-0';
  private hasJoined = false;
  /** The options whose `by` a message has lacked. */
  private readonly missingFields = new Set<string>();
  /** Successes that are not yet in the group's counter. */
  private completed = 0;

  constructor(
    private readonly mode: StoredMode,
    private readonly settings: QueueSettings,
    private readonly consumer: string,
    /** Whether its subscriptions are in place just now. */
    private readonly isSubscribed: () => boolean,
  ) {
    this.connections = mode.session.connections;
    this.key = this.connections.keys.queue(settings.pattern);
    this.stem = this.connections.keys.stem(settings.pattern);
    this.waiter = mode.structure.openWaiter(settings, consumer);
    this.spec = this.specFrom(settings.startFrom === 'newest' ? '$' : '0');
    const { acknowledge } = mode.structure;
    // An idempotent handler's record has to be written in one step with its ACK.
    if (acknowledge === undefined || settings.idempotent) return;
    this.acknowledge = async (refs) => {
      await this.use((redis) => acknowledge(redis, this.key, settings.group, refs));
      this.completed += refs.length;
    };
  }

  async exchange(settlement: Settlement, demand: Demand | undefined): Promise<Exchanged> {
    const { acks, finishedIdentities, releasedIdentities, partlyFinished } = settlement;
    const { changes, errors, notes, annotated, doneCount } = encodeChanges(settlement.changes);
    this.completed += acks.length + doneCount;
    const request = {
      changes,
      errors,
      notes,
      annotated,
      finishedIdentities,
      releasedIdentities,
      partlyFinished,
      demand,
    };
    const reply = await this.use((redis) =>
      this.run(redis, this.mode.scripts.exchange, request, acks),
    );
    const [json, runs = [], reads = []] = reply as [Buffer, Runs?, Read[]?];
    const summary = JSON.parse(json.toString()) as ExchangeSummary;
    this.cursor = summary.cursor ?? this.cursor;
    if (summary.incidents) await this.report(summary.incidents);
    return {
      refused: summary.refused ?? [],
      wakeInMs: summary.wakeInMs,
      supply: summary.state && {
        count: summary.count ?? 0,
        bytes: summary.bytes ?? 0,
        state: summary.state,
        deliveries: () =>
          unpackDeliveries(runs, reads, summary.identities?.split(' '), summary.expired),
      },
    };
  }

  wait(messages: number): Promise<Supply> {
    return this.waiter.wait(messages, this.cursor);
  }

  async upkeep(request: UpkeepRequest): Promise<UpkeepReport> {
    const refs = request.held.refs.toSorted();
    const lostEarlier: string[] = [];
    const { mostRenewed } = this.mode.structure;
    // Strays can only be told from a whole list.
    while (refs.length > mostRenewed && !request.releaseStrays) {
      lostEarlier.push(...(await this.renew(refs.splice(0, mostRenewed))));
    }
    const link = this.connections.linkFor(this.key);
    const graceLeftMs = link.readySince + RECONNECT_GRACE_MS - performance.now();
    const isShort = isShortOfMemory(link);
    const reply = await this.use((redis) =>
      this.run(redis, this.mode.scripts.upkeep, {
        ...request,
        held: { ...request.held, refs },
        refCount: request.held.refs.length,
        leasesApply: graceLeftMs <= 0 && !request.leave,
        claimFrom: this.claimFrom,
        isShortOfMemory: isShort,
        isUnseen: isWatchable(this.consumer) && !request.leave && !this.isSubscribed(),
      }),
    );
    const summary = JSON.parse(String(reply)) as UpkeepSummary;
    this.claimFrom = summary.claimFrom ?? '0-0';
    if (summary.incidents) await this.report(summary.incidents);
    if (!this.hasJoined && this.settings.startFrom === 'newest') {
      // Should the group vanish, it is made again from here, not from whatever is newest then.
      this.spec = this.specFrom(summary.cursor ?? '0');
    }
    this.hasJoined = true;
    if (summary.hasRequests) this.mode.session.sweeper.watch(this.settings.pattern);
    return {
      lostRefs: lostEarlier.concat(summary.lostRefs ?? []),
      lostLines: summary.lostLines ?? [],
      peers: summary.peers ?? [],
      reclaimed: summary.reclaimed ?? 0,
      isUnfinished: summary.isUnfinished === true,
      isContested: summary.isContested === true,
      isShortOfMemory: isShort || summary.isFull === true,
      wakeInMs: summary.wakeInMs,
      againInMs: this.isSubscribed() ? undefined : POLL_MS,
    };
  }

  reply(replies: readonly OutgoingReply[]): Promise<void> {
    const isUnlisted = !listsItsRequests(replies[0]?.address.to ?? '');
    if (isUnlisted && this.mode.structure.givesIds) {
      this.mode.session.sweeper.adopt(this.settings.pattern, replies).catch(ignore);
    }
    // The group, not the consumer: after a crash, the caller follows the replica that takes over.
    return deliverToInbox(this.connections, replies, this.settings.group);
  }

  async readEpoch(): Promise<string> {
    const { pattern, group } = this.settings;
    const state = `${this.connections.keys.groupStem(pattern, group)}:state`;
    return (await this.use((redis) => redis.hget(state, 'epoch'))) ?? '';
  }

  stopWaiting(): Promise<void> {
    return this.waiter.stop();
  }

  private async renew(refs: string[]): Promise<string[]> {
    const values = [this.key, this.stem, this.spec, JSON.stringify({ refs })];
    const reply = await this.use((redis) => this.mode.scripts.renew.run(redis, 2, values));
    const { lostRefs = [], incidents } = JSON.parse(String(reply)) as UpkeepSummary;
    if (incidents) await this.report(incidents);
    return lostRefs;
  }

  private use<T>(commands: (redis: Redis) => Promise<T>): Promise<T> {
    return this.connections.linkFor(this.key).use(commands, this.settings.pattern);
  }

  private run(
    redis: Redis,
    script: Script,
    request: object,
    more: string[] = [],
  ): Promise<unknown> {
    const json = JSON.stringify(Object.assign(request, { completed: this.completed }));
    this.completed = 0;
    return script.run(redis, 2, [this.key, this.stem, this.spec, json].concat(more));
  }

  private specFrom(startId: string): string {
    const { keys } = this.connections;
    const { pattern, group, leaseMs, concurrency, retention, ordered, idempotent, rateLimit } =
      this.settings;
    return JSON.stringify({
      ...{ group, leaseMs, concurrency, retention, ordered, idempotent, rateLimit, startId },
      hasSiblings: this.settings.hasSiblings,
      consumer: this.consumer,
      groupStem: keys.groupStem(pattern, group),
      channel: keys.notices(pattern),
      presencePrefix: keys.presence(''),
      needsCursor: this.waiter.needsCursor,
    });
  }

  private async report(incidents: Incidents): Promise<void> {
    const { joined, created, deleted, burialFailed } = incidents;
    const { log } = this.connections.reporting;
    const pattern = quote(this.settings.pattern);
    if (created && this.hasJoined) {
      log.once(
        'warn',
        `Redis had lost a consumer group (first seen on ${pattern}). Lost groups are created again.`,
        'group created again',
      );
    }
    if (incidents.inherited && !this.hasJoined) {
      const group = quote(this.settings.group);
      const fix = this.mode.lacks.includes("startFrom: 'newest'")
        ? ''
        : ` With "startFrom: 'newest'", a new group skips them.`;
      const line = `Group ${group} is new to ${pattern}, and begins with its ${incidents.inherited} stored messages.`;
      log.sample('log', () => line + fix);
    }
    if (deleted) {
      log.write('warn', `${deleted} pending entries of ${pattern} had been deleted; cleared them.`);
    }
    if (burialFailed) {
      log.once(
        'error',
        `Redis refused a dead letter of ${pattern}, so the message stays owed. ` +
          `Check that nothing else uses keys that start with ${quote(this.stem)}.`,
      );
    }
    if (incidents.lacksOrderedBy) this.reportMissingField('ordered', 'share one key');
    if (incidents.lacksIdempotentBy) this.reportMissingField('idempotent', 'go by their id');
    if (joined) await this.mode.session.register(this.settings.pattern);
  }

  private reportMissingField(option: 'ordered' | 'idempotent', fate: string): void {
    if (this.missingFields.has(option)) return;
    this.missingFields.add(option);
    this.connections.reporting.log.write(
      'warn',
      `A message of ${quote(this.settings.pattern)} has no text, number or boolean at ` +
        `${quote(this.settings[option]?.by ?? '')}, which "${option}.by" names. Such messages ${fate}.`,
    );
  }
}
