import type { Redis } from 'ioredis';

// One script, so that a message on its way from one key to another is counted exactly once.
const SURVEY = `
local queue, group, call = ARGV[1], ARGV[2], redis.call
local base = 'mq:{' .. queue .. '}'
local own, held, owed = base .. ':g:' .. group, {}, 0
local function hold(consumer, count) held[consumer] = (held[consumer] or 0) + count end
if call('TYPE', queue).ok == 'stream' then
  local from = '-'
  for _, info in ipairs(call('XINFO', 'GROUPS', queue)) do
    if info[2] == group then
      from = '(' .. info[8]
      for _, row in ipairs(call('XPENDING', queue, group)[4] or {}) do hold(row[1], row[2]) end
    end
  end
  owed = #call('XRANGE', queue, from, '+')
else
  owed = call('LLEN', queue) + call('LLEN', base .. ':arrived')
end
for _, key in ipairs(call('KEYS', own .. ':elements:*')) do
  hold(string.sub(key, #own + 11), call('HLEN', key))
end
for _, count in pairs(held) do owed = owed + count end
for _, key in ipairs(call('KEYS', own .. ':held:*')) do
  hold(string.sub(key, #own + 7), call('HLEN', key))
end
for _, key in ipairs(call('KEYS', own .. ':line:*')) do owed = owed + call('LLEN', key) end
owed = owed + call('ZCARD', own .. ':retries')
return cjson.encode({ held = held, owed = owed })`;

/** What each consumer of a group holds and what the group is owed, read without the library. */
export async function survey(client: Redis, pattern: string, group: string) {
  const json = (await client.eval(SURVEY, 0, pattern, group)) as string;
  return JSON.parse(json) as { held: Record<string, number>; owed: number };
}
