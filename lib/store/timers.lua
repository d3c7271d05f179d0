-- What waits outside the stream or list: lanes, retries, and what features keep in sorted sets by due time.

local commands = require('store/commands')
local hooks = require('store/hooks')

local timers = {}

local function sortedSets(group)
  local keys = { group.scheduleKey, group.retriesKey }
  for _, timerKey in ipairs(hooks.named('timerKey')) do
    keys[#keys + 1] = timerKey(group)
  end
  return keys
end

function timers.isAnythingWaiting(group)
  return redis.call('EXISTS', group.readyKey, unpack(sortedSets(group))) > 0
end

-- Milliseconds until something is due, or nil if nothing waits.
function timers.nextDue(group)
  if not timers.isAnythingWaiting(group) then
    return nil
  end
  if redis.call('EXISTS', group.readyKey) == 1 then
    return 0
  end
  local dueAt = math.huge
  for _, key in ipairs(sortedSets(group)) do
    dueAt = math.min(dueAt, commands.firstScore(key) or math.huge)
  end
  return math.max(0, dueAt - require('store/clock').now(group))
end

return timers
