import { quote, RedisMqError } from '../core/errors.js';
import { FEATURES } from '../features/index.js';
import { modeOfKeyType } from '../wire/keys.js';
import { Script } from '../store/script.js';
import type { AdminStore } from '../store/admin-store.js';

const features = FEATURES.flatMap(({ admin }) => admin ?? []);
const SURVEY = Script.of('admin/survey', { features });

export type StoredModeName = 'streams' | 'list';

/** What Redis knows of a pattern. */
export interface Survey {
  pattern: string;
  mode: StoredModeName;
  groups: string[];
  foreignGroups: string[];
  delayed: number;
  /** How many of the delayed messages are due. */
  due: number;
  duplicates: number;
}

/** A group that exists. */
export interface Group {
  pattern: string;
  group: string;
  survey: Survey;
}

/** One script for each mode, with the features' hooks. */
export const scriptPerMode = (name: string): Record<StoredModeName, Script> => ({
  streams: Script.of(name, { mode: 'streams', features }),
  list: Script.of(name, { mode: 'list', features }),
});

export const groupsOf = (found: Survey): string[] => [...found.groups, ...found.foreignGroups];

export const nameOf = ({ pattern, group }: Pick<Group, 'pattern' | 'group'>): string =>
  `Group ${quote(group)} of pattern ${quote(pattern)}`;

/** Gives nothing for a pattern of which Redis stores nothing. */
export async function survey(store: AdminStore, pattern: string): Promise<Survey | undefined> {
  type Reply = Pick<Survey, 'delayed' | 'due' | 'duplicates'> & { keyType: string; mode?: string };
  const {
    keyType,
    mode: agreed,
    ...rest
  } = await store.ask<Reply>(SURVEY, { pattern, group: null }, {});
  const mode = modeOfKeyType(keyType) ?? agreed;
  if (mode !== 'streams' && mode !== 'list') return undefined;
  return { pattern, mode, groups: [], foreignGroups: [], ...rest };
}

export async function findPattern(store: AdminStore, pattern: string): Promise<Survey> {
  const found = await survey(store, pattern);
  if (found) return found;
  throw new RedisMqError(
    'NOT_FOUND',
    `Redis has no stream or list for pattern ${quote(pattern)}. Check its spelling, the "prefix" ` +
      'and the database; the stats list every pattern. Pub/Sub stores nothing to operate on.',
  );
}

export async function findGroup(store: AdminStore, pattern: string, group: string): Promise<Group> {
  const found = await findPattern(store, pattern);
  const known = groupsOf(found);
  if (known.includes(group)) return { pattern, group, survey: found };
  const hint =
    known.length > 0
      ? `Its groups are ${known.sort().map(quote).join(', ')}`
      : 'A group appears when its first consumer starts';
  throw new RedisMqError(
    'NOT_FOUND',
    `Pattern ${quote(pattern)} has no group ${quote(group)}. ${hint}.`,
  );
}
