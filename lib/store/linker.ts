import type { LuaHooks } from '../core/extensions.js';
import { FORMAT } from '../wire/envelope.js';
import { LAYOUT } from '../wire/layout.js';
import { LUA } from './lua.generated.js';
import { PROTOCOL } from './protocol.js';

/** What a script is made of, besides the files that it requires by their paths. */
export interface Links {
  /** `require('mode/x')` is this mode's file `x`. */
  mode?: 'streams' | 'list';
  /** `require('features')` is a list of their hooks, and `require('watched')` of what they watch. */
  features?: readonly LuaHooks[];
  /** One call runs it several times, each with an equal share of the keys and arguments. */
  isBundled?: boolean;
}

const REQUIRE = /\brequire\('([^']+)'\)/g;

/** Dragonfly refuses the keys that a script makes itself unless this is its first line. To Redis it is a comment. */
const FLAGS = '--!df flags=allow-undeclared-keys';

/** Its first argument is the number of runs. It gives each one's reply, or `{ its error }`. */
const BUNDLE = `local replies, runs = {}, tonumber(ARGV[1])
local keyCount, argCount = #KEYS / runs, (#ARGV - 1) / runs
for run = 1, runs do
loaded = {}
local keys = { unpack(KEYS, (run - 1) * keyCount + 1, run * keyCount) }
local isDone, reply = pcall(require(1), keys, { unpack(ARGV, (run - 1) * argCount + 2, run * argCount + 1) })
replies[run] = isDone and reply or { type(reply) == 'table' and reply.err or reply }
end
return replies`;

/** Redis makes a script's functions anew on every call, so a module's are made only when it is required. */
const scriptOf = (bodies: readonly string[], isBundled: boolean): string => `${FLAGS}
local loaded = { ${bodies.map(() => 'false').join()} }
local function require(number)
if not loaded[number] then
${bodies.map((body, index) => `if number == ${index + 1} then loaded[number] = (function()\n${body}\nend)()`).join('\nelse')} end
end
return loaded[number]
end
${isBundled ? BUNDLE : 'return require(1)(KEYS, ARGV)'}`;

/** Writes constants out where they are used, so that they cost nothing and a misspelt one is caught. */
function inlineConstants(source: string, constants: Record<string, object>): string {
  for (const [line, local = '', name = ''] of source.matchAll(
    /^local (\w+) = require\('([^']+)'\)$/gm,
  )) {
    const table = constants[name];
    if (table === undefined) continue;
    source = source
      .replace(line, '')
      .replace(new RegExp(`(?<![\\w.])${local}((?:\\.\\w+)+)`, 'g'), (use, path: string) => {
        const value = path
          .slice(1)
          .split('.')
          .reduce<unknown>((owner, key) => Reflect.get(Object(owner) as object, key), table);
        if (typeof value === 'string' || typeof value === 'number') return JSON.stringify(value);
        throw new Error(`The Lua constant ${use} does not exist.`);
      });
  }
  return source;
}

/** Joins a Lua file that returns `function(keys, args)`, and all that it requires, into one script. */
export function link(
  entry: string,
  { mode = 'streams', features = [], isBundled = false }: Links,
): string {
  const constants: Record<string, object> = { format: FORMAT, layout: LAYOUT, protocol: PROTOCOL };
  for (const feature of features) Object.assign(constants, feature.constants);
  const sourceOf = (path: string): string => {
    if (path === 'features')
      return `return { ${features.map((hooks) => `require('${hooks.path}')`).join()} }`;
    if (path === 'watched')
      return `return { ${features.flatMap(({ watches }) => (watches ? `'${watches}'` : [])).join()} }`;
    const source = LUA[path];
    if (source === undefined) throw new Error(`There is no Lua file "${path}".`);
    return inlineConstants(source, constants);
  };
  const paths = [entry];
  const bodies: string[] = [];
  // The list grows while it is walked.
  for (const path of paths) {
    const body = sourceOf(path).replace(REQUIRE, (_, name: string) => {
      const required = name.replace(/^mode\//, `store/${mode}/`);
      if (!paths.includes(required)) paths.push(required);
      return `require(${paths.indexOf(required) + 1})`;
    });
    bodies.push(body);
  }
  return scriptOf(bodies, isBundled);
}
