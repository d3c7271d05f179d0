import { hasCode, RedisMqError } from '../core/errors.js';
import { Script } from '../store/script.js';
import { measure } from './stats.js';
import type { Stats } from './stats.js';
import type { AdminStore } from '../store/admin-store.js';
import { nameOf, scriptPerMode } from './survey.js';
import type { Group } from './survey.js';
import type { RedisMqQueueStats } from '../core/admin-types.js';

const PAUSE = Script.of('admin/pause');
const SEEK = Script.of('admin/seek');
const SKIP = Script.of('admin/skip');
const REMOVE_GROUP = scriptPerMode('admin/remove-group');

/** Redis may give somewhat more, and they have to fit in one command. */
const SCAN_STEP = 500;

interface SkipStep {
  removed: number;
  lanes?: string[];
  /** How many records at the front of the first of them have been looked at. */
  staying?: number;
  nextFrom?: number;
}

export async function setPaused(store: AdminStore, group: Group, isPaused: boolean): Promise<void> {
  if (group.survey.foreignGroups.includes(group.group)) {
    throw new RedisMqError(
      'UNSUPPORTED',
      `${nameOf(group)} belongs to another program, which would not obey a pause. Stop that program.`,
    );
  }
  await store.run(PAUSE, group, { isPaused });
}

/** `from` is the first id to deliver, or "$". */
export async function seek(store: AdminStore, group: Group, from: string): Promise<void> {
  if (group.survey.mode === 'list') {
    throw new RedisMqError(
      'UNSUPPORTED',
      `${nameOf(group)} is in mode "list", which keeps no history to seek in. Use mode "streams".`,
    );
  }
  const cursor = String(await store.run(SEEK, group, { from }));
  // Lanes move while they are walked, so only a walk that finds nothing is the last.
  while ((await skipInLanes(store, group, cursor)) > 0);
  await store.run(SKIP, group, {});
}

/** Walks over the group's lanes once, and returns how many messages it removed. */
async function skipInLanes(store: AdminStore, group: Group, cursor: string): Promise<number> {
  let removed = 0;
  let from: number | undefined = 0;
  let lanes: string[] | undefined;
  let staying: number | undefined;
  while (from !== undefined || lanes) {
    const step: SkipStep = await store.ask(SKIP, group, { cursor, from, lanes, staying });
    if (lanes === undefined) from = step.nextFrom;
    removed += step.removed;
    ({ lanes, staying } = step);
  }
  return removed;
}

export const describeCounts = (row: RedisMqQueueStats): string =>
  `${row.waiting} waiting, ${row.running} running, ${row.retrying} retrying, ` +
  `${row.delayed} delayed and ${row.dead} dead`;

export async function removeGroup(
  store: AdminStore,
  stats: Stats,
  group: Group,
  force: boolean,
): Promise<void> {
  const counts = await measure(store, group.survey, group.group);
  const row = await stats.row(group.survey, group.group, counts);
  if (row.consumers > 0) {
    throw new RedisMqError(
      'CONFLICT',
      `${nameOf(group)} has live consumers (${row.consumers}), which would create it again. ` +
        'Stop them first.',
    );
  }
  if (!force && row.waiting + row.running + row.retrying + row.dead > 0) {
    const kept = row.mode === 'list' ? ' What is still in the list stays for the next group.' : '';
    throw new RedisMqError(
      'CONFLICT',
      `${nameOf(group)} is still owed messages: ${describeCounts(row)}. Let it finish them and ` +
        `replay or discard its dead letters, or give them up with "force".${kept}`,
    );
  }
  const request = { departed: Object.keys(counts.leases) };
  let step: { isRemoved: boolean; leftovers?: string[] };
  do step = await store.ask(REMOVE_GROUP[row.mode], group, request);
  while (!step.isRemoved);
  for (const prefix of step.leftovers ?? []) await removeUnlisted(store, prefix);
}

/** Such keys expire in the end, so a user without SCAN may skip this. */
async function removeUnlisted(store: AdminStore, prefix: string): Promise<void> {
  const match = `${prefix.replace(/[\\*?[\]]/g, '\\$&')}*`;
  let cursor = '0';
  try {
    do {
      cursor = await store.command(prefix, async (redis) => {
        const [next, keys] = await redis.scan(cursor, 'MATCH', match, 'COUNT', SCAN_STEP);
        if (keys.length > 0) await redis.unlink(keys);
        return next;
      });
    } while (cursor !== '0');
  } catch (error) {
    if (!hasCode(error, 'FORBIDDEN')) throw error;
  }
}
