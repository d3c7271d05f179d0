-- A consumer's chores: join, renew leases, recover what dead consumers held, and trim history.
--
-- args     a GroupSpec, and the UpkeepRequest as queue.ts completes it
-- Returns  an UpkeepSummary

local beginRecovery = require('store/recovery')
local commands = require('store/commands')
local groups = require('store/group')
local lanes = require('store/lanes')
local layout = require('layout')
local membership = require('store/membership')
local patterns = require('store/pattern')
local peers = require('store/peers')
local reader = require('mode/reader')
local timers = require('store/timers')

local call = redis.call

-- A consumer that is stalled, or that cannot subscribe, as at maxmemory, says so about once a second.
local FLAG_MS = 3000

-- This write changes nothing, but as the script's first it shows whether Redis is full.
local function isRedisFull(group)
  local refusal = commands.errorIn(redis.pcall('SET', group.base, '', 'XX'))
  if refusal then
    patterns.allowWritesWhenFull(group)
  end
  return refusal and string.find(refusal, 'OOM') ~= nil
end

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  local held, recovery, summary =
    request.held, beginRecovery(group), { isFull = isRedisFull(group) }

  membership.renew(group)
  membership.countCompleted(group, request.completed)
  if request.isUnseen then
    call('SET', group.groupBase .. layout.unseen .. group.consumer, '1', 'PX', FLAG_MS)
  end
  if request.isStalled then
    call('SET', group.groupBase .. layout.stalled .. group.consumer, '1', 'PX', FLAG_MS)
  end

  if #held.refs > 0 then
    summary.lostRefs = reader.renew(group, held.refs)
  end
  if request.releaseOrphans then
    recovery.releaseOrphans(held)
  end
  if #held.lanes > 0 then
    summary.lostLanes =
      commands.missingFrom(call('HKEYS', group.heldPrefix .. group.consumer), held.lanes)
  end

  local hasMoreToReclaim = peers.check(group, request, recovery, summary)
  local isShortOfMemory = summary.isFull or request.isShortOfMemory
  local hasMoreToTrim = (request.trim or isShortOfMemory) and reader.trim(group, isShortOfMemory)
  summary.isUnfinished = recovery.budget.isSpent() or hasMoreToReclaim or hasMoreToTrim
  if request.leave then
    peers.remove(group, group.consumer)
  end

  lanes.announce(group)
  summary.wakeInMs = reader.hasUnannounced(group) and 0 or timers.nextDue(group)
  summary.reclaimed, summary.cursor = recovery.reclaimed, reader.cursor(group)
  summary.hasRequests = call('EXISTS', group.base .. layout.requests) == 1
  summary.incidents = group.incidents
  return cjson.encode(summary)
end
