-- Mends what a half-replayed script can leave: a lane that is named nowhere or twice, and keys of a
-- consumer that is no member. Only a scan finds those keys; reconciler.ts makes it.
--
-- args     a GroupSpec, and { lanes, holders, isLast }: the names and consumers in the keys it found
-- Returns  how many lanes it has requeued

local commands = require('store/commands')
local groups = require('store/group')
local hooks = require('store/hooks')
local lanes = require('store/lanes')
local patterns = require('store/pattern')
local peers = require('store/peers')
local protocol = require('protocol')

local call = redis.call

-- A longer list would take too long to read. Its group has work enough, and is looked at later.
local MAX_READY = 10000

local function heldByMembers(group)
  local isHeld = {}
  for _, member in ipairs(call('ZRANGE', group.consumersKey, 0, -1)) do
    for _, name in ipairs(call('HKEYS', group.heldPrefix .. member)) do
      isHeld[name] = true
    end
  end
  return isHeld
end

local function dropSecondNames(group, ready, isHeld)
  local hasSchedule, isSeen = call('EXISTS', group.scheduleKey) == 1, {}
  for _, name in ipairs(ready) do
    if isSeen[name] or isHeld[name] or hasSchedule and call('ZSCORE', group.scheduleKey, name) then
      redis.pcall('LREM', group.readyKey, -1, name)
    end
    isSeen[name] = true
  end
  for name in pairs(hasSchedule and isHeld or {}) do
    call('ZREM', group.scheduleKey, name)
  end
  return hasSchedule
end

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  patterns.allowWritesWhenFull(group)
  -- As members whose lease has run out, they are recovered like any other.
  for _, holder in ipairs(request.holders) do
    if peers.holdsAnything(group, holder) then
      call('ZADD', group.consumersKey, 'NX', 0, holder)
    end
  end
  if call('LLEN', group.readyKey) > MAX_READY then
    return 0
  end

  local ready, isHeld, requeued = call('LRANGE', group.readyKey, 0, -1), heldByMembers(group), 0
  local isReady = commands.setOf(ready)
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
    local hasSchedule = dropSecondNames(group, ready, isHeld)
    if not (hasSchedule or next(isReady) or next(isHeld)) then
      call('HDEL', group.stateKey, protocol.state.records)
    end
  end
  return requeued
end
