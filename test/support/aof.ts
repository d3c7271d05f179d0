import fs from 'node:fs';
import path from 'node:path';
import type { RedisServer } from './redis-server.js';

/** The file that a server with `aof` appends to. */
export function aofOf({ dir }: RedisServer): string {
  const names = fs.readdirSync(dir, { recursive: true, encoding: 'utf8' });
  const appended = names.filter((name) => /appendonly(\.aof\.\d+\.incr)?\.aof$/.test(name));
  return path.join(dir, appended.sort(new Intl.Collator('en', { numeric: true }).compare).at(-1)!);
}

/** Kills Redis, and cuts its AOF inside the last `command` whose key has `keyEnd` in it. */
export async function crashWhileWriting(redis: RedisServer, command: string, keyEnd: string) {
  await redis.kill();
  const file = aofOf(redis);
  const written = new RegExp(`${command}\\r\\n\\$\\d+\\r\\n\\S*${keyEnd}\\S*\\r\\n`, 'gi');
  const last = [...fs.readFileSync(file, 'latin1').matchAll(written)].at(-1);
  if (!last) throw new Error(`The AOF has no ${command} on a key with "${keyEnd}".`);
  fs.truncateSync(file, last.index + 2);
}
