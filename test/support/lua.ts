import { link } from '../../lib/store/linker.js';
import { LUA } from '../../lib/store/lua.generated.js';

/** Links a test's own Lua, which returns `function(keys, args)`, with the modules that it requires. */
export function linked(source: string): string {
  LUA.test = source;
  return link('test', {});
}
