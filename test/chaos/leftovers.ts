// What Redis holds once all is finished, read from the keys themselves and not through the admin.
import type { Redis } from 'ioredis';

/** The ends of the keys that may stay. Any other is a finding, so new bookkeeping is added here. */
const OF_PATTERN = 'mode|info|groups|expiries|large|(seen|sent|bell):.+';
const OF_GROUP = 'consumers|presence|state|starts|dead|(dead|done|unseen|stalled):.+';
const BOOKKEEPING = new RegExp(
  `^(chaos:.+|mq:patterns|mq:\\{[^}]+\\}:(${OF_PATTERN}|g:[^:]+:(${OF_GROUP})))$`,
);

const SIZE_COMMANDS: Record<string, string> = { list: 'LLEN', hash: 'HLEN', zset: 'ZCARD' };

/** A stream keeps its history, but no group may have entries pending or unread. */
async function owedIn(client: Redis, key: string): Promise<string[]> {
  const owed = [];
  for (const fields of (await client.xinfo('GROUPS', key)) as string[][]) {
    const field = (name: string) => fields[fields.indexOf(name) + 1]!;
    const [group, pending] = [`${key}, group ${field('name')}`, Number(field('pending'))];
    const unread = await client.xrange(key, `(${field('last-delivered-id')}`, '+', 'COUNT', 1);
    if (pending > 0) owed.push(`${group}: ${pending} pending`);
    if (unread[0]) owed.push(`${group}: unread from ${unread[0][0]}`);
  }
  return owed;
}

/** Describes each key of a node that holds, or may hold, an unfinished message. */
export async function leftoversIn(client: Redis): Promise<string[]> {
  const leftovers = [];
  for (const key of (await client.keys('*')).filter((name) => !BOOKKEEPING.test(name)).sort()) {
    const type = await client.type(key);
    const sizeCommand = SIZE_COMMANDS[type];
    if (type === 'stream') leftovers.push(...(await owedIn(client, key)));
    else if (sizeCommand)
      leftovers.push(`${key}: ${type} of ${await client.call(sizeCommand, key)}`);
    else if (type !== 'none') leftovers.push(`${key}: ${type}`);
  }
  return leftovers;
}
