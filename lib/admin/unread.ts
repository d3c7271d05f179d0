import { Script } from '../store/script.js';
import { rankOf } from '../wire/stream-ids.js';
import type { AdminStore, Target } from '../store/admin-store.js';

const COUNT_ENTRIES = Script.of('admin/count-entries');

const FIRST_STEP = 64;
const LONGEST_STEP = 1000;
/** A smaller backlog is counted afresh in one step. */
const WORTH_REMEMBERING = FIRST_STEP;
/** An entry deleted from a remembered backlog may go unnoticed this long, if a trim hides it. */
const REMEMBER_MS = 60_000;
/** Guesses can be wrong, so no route may walk more than this many times as far as another. */
const MAX_LEAD = 16;

/** A stream's ids at one moment, and a group's place among them. */
export interface Extent {
  first: string;
  cursor: string;
  last: string;
  length: number;
}

interface Count extends Extent {
  unread: number;
  /** When the count that this one builds on was made from nothing. */
  countedAt: number;
}

interface Range {
  after: string;
  upTo: string;
  sign: 1 | -1;
}

/** One way to the answer: `total`, with the entries of each range added or taken away. */
interface Route {
  total: number;
  ranges: Range[];
  /** It counts finished entries, so a trim on the way spoils it. */
  readsHistory: boolean;
  /** How many entries it has to find in its ranges of sign 1, if that is known. */
  expected?: number | undefined;
  countedAt: number;
  walked: number;
  /** How many entries it has left, if they came at the rate of its last step. */
  guess: number;
}

const timeOf = (id: string): number => parseInt(id, 10);

const isInOrder = (earlier: string, later: string): boolean => rankOf(earlier) <= rankOf(later);

/**
 * Counts a group's unread entries where Redis has no true `lag`. A stream can only be counted by
 * reading it, so this takes the shortest of three routes: the backlog itself, the history before it,
 * or what has changed since the last count.
 */
export class UnreadCounter {
  private readonly counts = new Map<string, Count>();

  constructor(private readonly store: AdminStore) {}

  async count(target: Target, extent: Extent): Promise<number> {
    const key = JSON.stringify([target.pattern, target.group]);
    let routes = routesTo(extent, this.counts.get(key));
    for (;;) {
      const route = mostPromising(routes);
      if (!(await this.advance(target, route, extent))) {
        routes = routes.filter((other) => other !== route);
      } else if (route.ranges.length === 0) {
        const { total: unread, countedAt } = route;
        if (unread < WORTH_REMEMBERING) this.counts.delete(key);
        else this.counts.set(key, { ...extent, unread, countedAt });
        return unread;
      }
    }
  }

  /** Takes one step. Returns whether the route still leads to the right answer. */
  private async advance(target: Target, route: Route, extent: Extent): Promise<boolean> {
    const [range] = route.ranges;
    if (range) {
      const limit = route.walked === 0 ? FIRST_STEP : LONGEST_STEP;
      type Reply = { count: number; after?: string; first?: string };
      const step = await this.store.ask<Reply>(COUNT_ENTRIES, target, { ...range, limit });
      if (route.readsHistory && step.first !== extent.first) return false;
      route.total += range.sign * step.count;
      route.walked += step.count;
      if (route.expected !== undefined && range.sign > 0) route.expected -= step.count;
      if (step.after === undefined) {
        route.ranges.shift();
        route.guess = 0;
      } else {
        const spanMs = timeOf(step.after) - Math.max(timeOf(range.after), timeOf(extent.first));
        route.guess = (step.count * (timeOf(range.upTo) - timeOf(step.after))) / (spanMs + 1);
        range.after = step.after;
      }
    }
    return route.ranges.length > 0 || !route.expected;
  }
}

function mostPromising(routes: Route[]): Route {
  const least = (name: 'guess' | 'walked'): Route =>
    routes.reduce((best, route) => (route[name] < best[name] ? route : best));
  const [likely, behind] = [least('guess'), least('walked')];
  return likely.walked > MAX_LEAD * Math.max(behind.walked, FIRST_STEP) ? behind : likely;
}

function routesTo({ first, cursor, last, length }: Extent, before: Count | undefined): Route[] {
  const now = performance.now();
  const route = (total: number, ...all: Range[]): Route => {
    const ranges = all.filter(({ after, upTo }) => after !== upTo);
    const readsHistory = ranges.some(({ sign }) => sign < 0);
    return { total, ranges, readsHistory, countedAt: now, walked: 0, guess: 0 };
  };
  const afresh = [
    route(0, { after: cursor, upTo: last, sign: 1 }),
    route(length, { after: '0-0', upTo: cursor, sign: -1 }),
  ];
  if (before === undefined || now - before.countedAt > REMEMBER_MS) return afresh;
  const hasOnlyMovedOn =
    isInOrder(first, before.cursor) &&
    isInOrder(before.cursor, cursor) &&
    isInOrder(before.last, last);
  if (!hasOnlyMovedOn) return afresh;
  const changes = route(
    before.unread,
    { after: before.cursor, upTo: cursor, sign: -1 },
    { after: before.last, upTo: last, sign: 1 },
  );
  // Without a trim, the stream has grown by just its new entries, unless some were deleted.
  const expected = first === before.first ? length - before.length : undefined;
  return [{ ...changes, expected, countedAt: before.countedAt }, ...afresh];
}
