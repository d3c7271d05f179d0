-- A consumer's chores: join, renew leases, recover what dead consumers held, and trim history.
--
-- args     a GroupSpec, and the UpkeepRequest as queue.ts completes it
-- Returns  an UpkeepSummary

local beginRecovery = require('store/recovery')
local clock = require('store/clock')
local commands = require('store/commands')
local expiring = require('store/expiring')
local groups = require('store/group')
local lanes = require('store/lanes')
local layout = require('layout')
local membership = require('store/membership')
local patterns = require('store/pattern')
local peers = require('store/peers')
local presence = require('store/presence')
local protocol = require('protocol')
local reader = require('mode/reader')
local sizes = require('store/sizes')
local timers = require('store/timers')

local call = redis.call

-- A consumer that is stalled says so about once a second.
local FLAG_MS = 3000

-- Returns whether more remains.
local function tidy(group, request, summary)
  local worthBytes = group.isFull and 0 or request.worthTrimmingBytes
  local hasMoreToTrim = (request.trim or worthBytes) and reader.trim(group, worthBytes)
  if request.trim then
    sizes.review(group, reader.isFinished)
  end
  require('store/hooks').run('tidy', group)
  summary.sweepInMs = expiring.sweep(group)
  return hasMoreToTrim or summary.sweepInMs == 0
end

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  group.isFull, group.witnessJson = patterns.isRedisFull(group), request.witness
  local held, recovery, summary = request.held, beginRecovery(group), { isFull = group.isFull }
  clock.now(group)
  request.trustsClock = request.trustsClock and not group.clockReading.hasStepped

  membership.renew(group)
  membership.countCompleted(group, request.completed)
  presence.record(group, request.runId, request.isSubscribed)
  if request.isStalled then
    call('SET', group.groupBase .. layout.stalled .. group.consumer, '1', 'PX', FLAG_MS)
  end

  if request.isInDoubt then
    require('store/lane-names').review(group)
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
  summary.hasRecords = (call('HGET', group.stateKey, protocol.state.records) or '0') ~= '0'
  summary.isAdrift = summary.hasRecords
    and #held.lanes == 0
    and not summary.isContested
    and call('EXISTS', group.readyKey, group.scheduleKey) == 0
  summary.isUnfinished = tidy(group, request, summary)
    or recovery.budget.isSpent()
    or hasMoreToReclaim
  if request.leave then
    peers.remove(group, group.consumer)
  end

  lanes.announce(group)
  summary.wakeInMs = reader.hasUnannounced(group) and 0 or timers.nextDue(group)
  summary.reclaimed, summary.cursor = recovery.reclaimed, reader.cursor(group)
  summary.hasRequests = call('EXISTS', group.base .. layout.requests) == 1
  summary.incidents, summary.clock = group.incidents, group.clockReading
  return cjson.encode(summary)
end
