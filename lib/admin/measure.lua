-- Counts a group's messages, wherever they are, in a time that does not grow with their number.
--
-- request  { isForeign }
-- Returns  JSON: the Measure of stats.ts

local budgets = require('store/budget')
local commands = require('store/commands')
local groups = require('store/group')
local hooks = require('store/hooks')
local inspector = require('mode/inspector')
local lanes = require('store/lanes')
local layout = require('layout')
local presence = require('store/presence')
local protocol = require('protocol')
local streamIds = require('wire/stream-ids')

local call, now = redis.call, commands.now

-- How many lanes are asked for their age, at each place where an old one is likely to be.
local SAMPLE = 8

-- Adds each member's lease and flags, and what it holds in lanes. Returns the members.
local function measureMembers(group, counts, noteLanes)
  local members, consumers = call('ZRANGE', group.consumersKey, 0, -1, 'WITHSCORES'), {}
  for index = 1, #members, 2 do
    local consumer, names = members[index], {}
    consumers[#consumers + 1], counts.leases[consumer] = consumer, members[index + 1] - now()
    local isSubscribed = presence.isSubscribed(group, consumer)
    local isUnseen = isSubscribed == nil or not presence.isWatchable(group, consumer)
    counts.seen[consumer], counts.unseen[consumer] = isSubscribed or nil, isUnseen or nil
    counts.stalled = counts.stalled
      or call('EXISTS', group.groupBase .. layout.stalled .. consumer) == 1
    local held = call('HGETALL', group.heldPrefix .. consumer)
    for place = 1, #held, 2 do
      -- The hash has the length of the run that was taken, some of which may be finished.
      local taken = tonumber(held[place + 1])
      local left = taken > 1 and math.min(taken, call('LLEN', group.lanePrefix .. held[place])) or 1
      names[#names + 1], counts.running = held[place], counts.running + left
    end
    noteLanes(names)
  end
  -- A peer of format 1 drops a dead member without seeing the list elements that it held.
  for consumer in pairs(presence.all(group)) do
    consumers[#consumers + 1] = not counts.leases[consumer] and consumer or nil
  end
  return consumers
end

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  local paused, records, completed, expired = unpack(
    call(
      'HMGET',
      group.stateKey,
      protocol.state.paused,
      protocol.state.records,
      protocol.state.completed,
      protocol.state.expired
    )
  )
  local counts = {
    waiting = 0,
    running = 0,
    retrying = 0,
    stalled = false,
    paused = paused ~= false,
    completed = tonumber(completed) or 0,
    expired = tonumber(expired) or 0,
    leases = {},
    unseen = {},
    seen = {},
  }
  hooks.run('measure', group, counts)

  local function noteTime(time)
    counts.oldestAgeMs = time and math.max(counts.oldestAgeMs or 0, now() - time)
      or counts.oldestAgeMs
  end

  local budget = budgets.new(math.huge, protocol.adminStepBytes)
  local function noteLanes(names)
    for index = 1, math.min(#names, SAMPLE) do
      -- A single message's lane is named after its ref.
      local ref = not lanes.isOfKey(names[index]) and string.sub(names[index], 2)
      if not ref and not budget.isSpent() then
        local head = lanes.firstRecords(group, names[index], 1)[1]
        ref = head and lanes.refOf(head)
        budget.spend(head and #head or 0)
      end
      noteTime(streamIds.timeOf(ref or ''))
    end
  end

  local ready = call('LLEN', group.readyKey)
  if ready > 0 then
    noteLanes(call('LRANGE', group.readyKey, 0, SAMPLE - 1))
  end
  local asleep, retries = call('ZCARD', group.scheduleKey), call('ZCARD', group.retriesKey)
  if asleep > 0 then
    noteLanes(call('ZRANGE', group.scheduleKey, 0, SAMPLE - 1))
    noteLanes(call('ZRANGE', group.scheduleKey, -SAMPLE, -1))
  end
  for index = 1, math.min(retries, SAMPLE) do
    for _, rank in ipairs(budget.isSpent() and {} or { index - 1, -index }) do
      local record = call('ZRANGE', group.retriesKey, rank, rank)[1]
      budget.spend(#record)
      noteTime(streamIds.timeOf(lanes.refOf(record)))
    end
  end
  local consumers = measureMembers(group, counts, noteLanes)

  -- A record in a lane waits, unless it is held or heads a lane that waits for a retry.
  counts.waiting = math.max(ready, (tonumber(records) or 0) - counts.running - asleep)
  counts.retrying = asleep + retries
  inspector.measure(group, counts, noteTime, consumers, request.isForeign)
  return cjson.encode(counts)
end
