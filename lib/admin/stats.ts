import { Readable } from 'node:stream';
import type { AdminStore } from '../store/admin-store.js';
import { groupsOf, scriptPerMode, survey } from './survey.js';
import type { Survey } from './survey.js';
import type { RedisMqQueueStats } from '../core/admin-types.js';
import { UnreadCounter } from './unread.js';
import type { Extent } from './unread.js';

const MEASURE = scriptPerMode('admin/measure');

/** Redis runs what one connection has sent back to back, so this bounds other clients' wait. */
const PATTERNS_AT_ONCE = 25;

type Counted = 'waiting' | 'running' | 'retrying' | 'dead' | 'completed' | 'deadLettered';

/** What measure.lua finds. `waiting` leaves out the entries in `uncounted`. */
export interface Measure extends Pick<
  RedisMqQueueStats,
  Counted | 'expired' | 'paused' | 'stalled'
> {
  /** The milliseconds left of each member's lease. */
  leases: Record<string, number>;
  /** The members whose subscription Redis counts. */
  seen: Record<string, true>;
  /** The members of whom that would say nothing, as when they cannot subscribe. */
  unseen: Record<string, true>;
  oldestAgeMs?: number;
  isAgeUnknown?: boolean;
  holdsEntries?: boolean;
  foreignConsumers?: number;
  uncounted?: Extent;
}

export function measure(store: AdminStore, found: Survey, group: string | null): Promise<Measure> {
  const isForeign = group !== null && found.foreignGroups.includes(group);
  return store.ask(MEASURE[found.mode], { pattern: found.pattern, group }, { isForeign });
}

/** A subscription shows who is alive. Where there is none to look for, the lease has to. */
const countLive = ({ leases, seen, unseen }: Measure): number =>
  Object.entries(leases).filter(([name, leftMs]) => seen[name] ?? (unseen[name] && leftMs > 0))
    .length;

/** Builds the rows of `stats()`. */
export class Stats {
  private readonly unread: UnreadCounter;
  private walks: Promise<unknown> = Promise.resolve();

  constructor(private readonly store: AdminStore) {
    this.unread = new UnreadCounter(store);
  }

  async ofAll(onlyGroup: string | undefined): Promise<RedisMqQueueStats[]> {
    const { registry } = this.store.connections.keys;
    const patterns = await this.store.command(registry, (redis) => redis.smembers(registry));
    const rowsOf = async (pattern: string): Promise<RedisMqQueueStats[]> => {
      const found = await survey(this.store, pattern);
      return found ? this.ofPattern(found, onlyGroup) : [];
    };
    const rows = Readable.from(patterns.sort()).flatMap(rowsOf, { concurrency: PATTERNS_AT_ONCE });
    return rows.toArray() as Promise<RedisMqQueueStats[]>;
  }

  ofPattern(found: Survey, onlyGroup: string | undefined): Promise<RedisMqQueueStats[]> {
    const all = groupsOf(found).sort();
    const groups = (all.length > 0 ? all : [null]).filter((name) => name === (onlyGroup ?? name));
    return Promise.all(
      groups.map(async (group) => this.row(found, group, await measure(this.store, found, group))),
    );
  }

  async row(found: Survey, group: string | null, counts: Measure): Promise<RedisMqQueueStats> {
    const { pattern, mode, delayed, duplicates } = found;
    const { running, retrying, dead, paused, stalled, completed, deadLettered, expired } = counts;
    const consumers = counts.foreignConsumers ?? countLive(counts);
    const waiting = counts.waiting + (await this.countUnread(pattern, group, counts.uncounted));
    return {
      ...{ pattern, group, mode, waiting, running, retrying, delayed, dead },
      oldestAgeMs: counts.oldestAgeMs ?? (counts.isAgeUnknown ? null : 0),
      consumers,
      paused,
      stalled,
      blocksRetention: group !== null && consumers === 0 && counts.holdsEntries === true,
      foreign: group !== null && found.foreignGroups.includes(group),
      ...{ completed, deadLettered, expired, duplicates },
    };
  }

  /** One at a time, or Redis would run a step of each without a break. */
  private async countUnread(
    pattern: string,
    group: string | null,
    extent: Extent | undefined,
  ): Promise<number> {
    if (extent === undefined) return 0;
    const walk = this.walks.then(() => this.unread.count({ pattern, group }, extent));
    this.walks = walk.catch(() => 0);
    return walk;
  }
}
