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

/**
 * Cuts a dead server's AOF in mid-command, inside a script that wrote after the byte `from`. `place`,
 * from 0 to 1, picks among the commands that follow another of their script. Gives what was cut off.
 */
export function tearScript(redis: RedisServer, from: number, place: number): Buffer {
  const file = aofOf(redis);
  const tail = fs.readFileSync(file).subarray(from);
  const scripts = tail.toString('latin1').matchAll(/\r\nMULTI\r\n.*?\r\n(?=\*1\r\n\$4\r\nEXEC)/gs);
  const cuts = [...scripts].flatMap((script) =>
    [...script[0].matchAll(/\r\n\*\d+\r\n\$/g)].slice(1).map(({ index }) => script.index + index),
  );
  if (cuts.length === 0) return Buffer.alloc(0);
  const cut = cuts[Math.floor(place * (cuts.length - 1))]! + '\r\n*1'.length;
  fs.truncateSync(file, from + cut);
  return tail.subarray(cut);
}
