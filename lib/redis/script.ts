import { createHash } from 'node:crypto';
import type { Redis } from 'ioredis';
import type { Field } from '../core/message.js';
import { LUA } from './lua.generated.js';

/** Replaces each `--@include` with that file, once. `source` stands for the mode's own file. */
function expand(name: string, source: string, included: Set<string>): string {
  const path = name === 'source' ? source : name;
  if (included.has(path)) return '';
  included.add(path);
  const text = LUA[path];
  if (text === undefined) throw new Error(`There is no Lua file "${path}".`);
  return text
    .replace(/^ *--@include (\S+)\r?\n/gm, (_, next: string) => expand(next, source, included))
    .replace(/^\s*--.*\r?\n/gm, '');
}

type Command = (keyCount: number, values: readonly (Field | number)[]) => Promise<unknown>;

/** A Lua script. Names are paths under lib/ without the extension. */
export class Script {
  private readonly lua: string;
  private readonly command: string;

  constructor(name: string, source = '') {
    this.lua = expand(name, source, new Set());
    this.command = `mq${createHash('sha1').update(this.lua).digest('hex')}`;
  }

  /** `values` are the keys, then the arguments. Strings in the reply are Buffers. */
  run(redis: Redis, keyCount: number, values: readonly (Field | number)[]): Promise<unknown> {
    const commands = redis as unknown as Record<string, Command | undefined>;
    const name = `${this.command}Buffer`;
    // ioredis then sends the text once per connection, and again after SCRIPT FLUSH.
    if (commands[name] === undefined) redis.defineCommand(this.command, { lua: this.lua });
    return (commands[name] as Command).call(redis, keyCount, values);
  }
}
