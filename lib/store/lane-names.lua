-- Where a group's lanes are named, for mending what a half-replayed script has left.

local laneNames = {}

local call = redis.call

-- A longer list would take too long to read. Its group has work enough, and is looked at later.
local MAX_READY = 10000

-- Returns the sets of lanes that are ready and held, once no lane is named twice. Nothing if there are
-- too many to tell.
function laneNames.review(group)
  if call('LLEN', group.readyKey) > MAX_READY then
    return nil
  end
  local hasSchedule, isReady, isHeld = call('EXISTS', group.scheduleKey) == 1, {}, {}
  for _, member in ipairs(call('ZRANGE', group.consumersKey, 0, -1)) do
    for _, name in ipairs(call('HKEYS', group.heldPrefix .. member)) do
      isHeld[name] = true
      if hasSchedule then
        call('ZREM', group.scheduleKey, name)
      end
    end
  end
  for _, name in ipairs(call('LRANGE', group.readyKey, 0, -1)) do
    if isReady[name] or isHeld[name] or hasSchedule and call('ZSCORE', group.scheduleKey, name) then
      redis.pcall('LREM', group.readyKey, -1, name)
    end
    isReady[name] = true
  end
  return isReady, isHeld
end

return laneNames
