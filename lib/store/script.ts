import { createHash } from 'node:crypto';
import type { Field } from '../core/message.js';
import type { Redis } from '../redis/link.js';
import { link } from './linker.js';
import type { Links } from './linker.js';

type Command = (keyCount: number, values: readonly (Field | number)[]) => Promise<unknown>;

const scripts = new Map<string, Script>();

/** A linked Lua script. */
export class Script {
  private readonly command: string;

  private constructor(private readonly lua: string) {
    this.command = `mq${createHash('sha1').update(lua).digest('hex')}`;
  }

  /** `entry` is a path under lib/ without the extension. Queues with the same features share a script. */
  static of(entry: string, links: Links = {}): Script {
    const name = [
      entry,
      links.mode,
      links.isBundled,
      links.features?.map(({ path }) => path),
    ].join();
    const script = scripts.get(name) ?? new Script(link(entry, links));
    scripts.set(name, script);
    return script;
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
