-- Mends what a half-replayed script can leave: a lane that is named nowhere or twice, and keys of a
-- consumer that is no member. Only a scan finds those keys; reconciler.ts makes it.
--
-- args     a GroupSpec, and { lanes, holders, isLast }: the names and consumers in the keys it found
-- Returns  how many lanes it has requeued

local groups = require('store/group')
local hooks = require('store/hooks')
local laneNames = require('store/lane-names')
local lanes = require('store/lanes')
local patterns = require('store/pattern')
local peers = require('store/peers')
local protocol = require('protocol')

local call = redis.call

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  patterns.allowWritesWhenFull(group)
  -- As members whose lease has run out, they are recovered like any other.
  for _, holder in ipairs(request.holders) do
    if peers.holdsAnything(group, holder) then
      call('ZADD', group.consumersKey, 'NX', 0, holder)
    end
  end
  local requeued, isReady, isHeld = 0, laneNames.review(group)
  if not isReady then
    return 0
  end

  for _, name in ipairs(request.lanes) do
    local isNamed = isReady[name] or isHeld[name] or call('ZSCORE', group.scheduleKey, name)
    if not isNamed and call('EXISTS', group.lanePrefix .. name) == 1 then
      lanes.enqueue(group, name, 0)
      isReady[name], requeued = true, requeued + 1
    end
  end
  lanes.commit(group)
  lanes.announce(group)

  if request.isLast then
    hooks.run('reconcile', group)
    if not next(isHeld) and call('EXISTS', group.readyKey, group.scheduleKey) == 0 then
      call('HDEL', group.stateKey, protocol.state.records)
    end
  end
  return requeued
end
