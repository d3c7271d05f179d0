-- Settles what a consumer has finished and takes its next messages, in one round trip.
--
-- args     a GroupSpec, and the request that queue.ts builds
-- Returns  { an ExchangeSummary }, followed if anything was taken by its runs and reads

local groups = require('store/group')
local hooks = require('store/hooks')
local lanes = require('store/lanes')
local membership = require('store/membership')
local patterns = require('store/pattern')
local protocol = require('protocol')
local reader = require('mode/reader')

-- A script stays short with this many plain entries. A change takes about as long as four.
local MAX_ENTRIES, MIN_ENTRIES, ENTRIES_PER_CHANGE = 1000, 200, 4

return function(keys, args)
  local group, request, summary = groups.open(keys, args[1]), cjson.decode(args[2]), {}
  local limits, changeCount, taken = request.limits, #request.changes / protocol.changeLength, nil

  group.isFull, group.witnessJson = patterns.isRedisFull(group), request.witness
  group.callersNow = request.now
  hooks.run('complete', group, request.extras)
  reader.acknowledge(group, request.acks)
  membership.countCompleted(group, request.completed)
  if changeCount > 0 then
    local refused = require('store/settle')(group, request)
    summary.refused = refused[1] and refused
  end

  if limits then
    limits.messages = math.min(
      limits.messages,
      math.max(MIN_ENTRIES, MAX_ENTRIES - ENTRIES_PER_CHANGE * changeCount)
    )
    taken = require('store/fetch')(group, limits, summary)
    summary.cursor = summary.state == 'empty' and group.needsCursor and reader.cursor(group) or nil
    summary.standing = request.isRacing and summary.count == 0 and membership.standing(group) or nil
  elseif changeCount > 0 then
    summary.wakeInMs = require('store/timers').nextDue(group)
  end

  lanes.announce(group)
  summary.incidents, summary.clock = group.incidents, group.clockReading
  if taken and taken.count > 0 then
    return { cjson.encode(summary), taken.runs, taken.reads }
  end
  return { cjson.encode(summary) }
end
