import { setTimeout as pause } from 'node:timers/promises';
import type { Connections } from '../redis/connections.js';
import type { Link } from '../redis/link.js';
import { LAYOUT } from '../wire/layout.js';

const SCAN_STEP = 1000;
/** Between steps, so that a large keyspace costs Redis little at any one time. */
const STEP_GAP_MS = 5;
/** Lets all of a server's queues join one scan. */
const GATHER_MS = 50;

const KINDS = [LAYOUT.lane, LAYOUT.held, LAYOUT.elements, LAYOUT.backup];
/** A glob has no alternatives, so this has one of their letters at each place. */
const MATCH = `*${LAYOUT.group}*:${[1, 2, 3, 4].map((at) => `[${KINDS.map((kind) => kind[at]).join('')}]`).join('')}*`;

/** The request of reconcile.lua. */
export interface Found {
  lanes: string[];
  holders: string[];
  isLast: boolean;
}

export interface Reconciled {
  /** Its queue's key. */
  key: string;
  groupBase: string;
  onFound(found: Found): Promise<void>;
}

function endsAfter(prefix: string, keys: readonly string[]): string[] {
  return keys.filter((key) => key.startsWith(prefix)).map((key) => key.slice(prefix.length));
}

/** Scans a node for the lanes and holdings of any number of groups, whether or not a list names them. */
export class Reconciler {
  private readonly gathering = new Map<Link, { groups: Reconciled[]; done: Promise<number> }>();
  private scans: Promise<unknown> = Promise.resolve();

  constructor(private readonly connections: Connections) {}

  /** Resolves once a scan that began after this call has ended, with its number of steps. */
  scanFor(group: Reconciled): Promise<number> {
    const link = this.connections.linkFor(group.key);
    let next = this.gathering.get(link);
    if (next === undefined) {
      const groups: Reconciled[] = [];
      const done = this.scans.then(() => this.scan(link, groups));
      this.scans = Promise.allSettled([done]);
      this.gathering.set(link, (next = { groups, done }));
    }
    next.groups.push(group);
    return next.done;
  }

  private async scan(link: Link, groups: readonly Reconciled[]): Promise<number> {
    await pause(GATHER_MS, undefined, { ref: false });
    this.gathering.delete(link);
    let [cursor, steps] = ['0', 0];
    do {
      steps++;
      let keys: string[];
      [cursor, keys] = await link.use((redis) =>
        redis.scan(cursor, 'MATCH', MATCH, 'COUNT', SCAN_STEP),
      );
      for (const group of groups) {
        const [lanes = [], ...held] = KINDS.map((kind) => endsAfter(group.groupBase + kind, keys));
        const found = { lanes, holders: held.flat(), isLast: cursor === '0' };
        if (found.isLast || lanes.length + found.holders.length > 0) await group.onFound(found);
      }
      await pause(STEP_GAP_MS, undefined, { ref: false });
    } while (cursor !== '0');
    return steps;
  }
}
