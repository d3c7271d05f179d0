--@include source
--@include redis/lua/lines
--@include redis/lua/dead-letters
-- Counts a group's messages, wherever they are, in a time that does not grow with their number.
--
-- request  { isForeign }
-- Returns  JSON: the counts, and each member's remaining lease

-- How many lines are asked for their age, at each place where an old one is likely to be.
local SAMPLE = 8

local state = call('HMGET', stateKey, 'paused', 'lined', 'completed', 'buried', 'expired')
local counts = {
  waiting = 0,
  running = 0,
  retrying = call('ZCARD', scheduleKey),
  dead = call('ZCARD', deadKey),
  stalled = false,
  paused = state[1] ~= false,
  completed = tonumber(state[3]) or 0,
  deadLettered = tonumber(state[4]) or 0,
  expired = tonumber(state[5]) or 0,
  leases = {},
  unseen = {},
}

local function noteTime(time)
  counts.oldestAgeMs = time and max(counts.oldestAgeMs or 0, now() - time) or counts.oldestAgeMs
end

local budget = newBudget(math.huge, STEP_BYTES)
local function noteLines(names)
  for index = 1, min(#names, SAMPLE) do
    local ref = string.match(names[index], '^m(.*)')
    local head = not ref and not budget.isSpent() and call('LINDEX', linePrefix .. names[index], 0)
    if head then
      budget.spend(#head)
      ref = select(2, cmsgpack.unpack_one(head))
    end
    noteTime(timeOf(ref or ''))
  end
end

local ready = call('LLEN', readyKey)
if ready > 0 then
  noteLines(call('LRANGE', readyKey, 0, SAMPLE - 1))
end
if counts.retrying > 0 then
  noteLines(call('ZRANGE', scheduleKey, 0, SAMPLE - 1))
  noteLines(call('ZRANGE', scheduleKey, -SAMPLE, -1))
end

local members, consumers = call('ZRANGE', consumersKey, 0, -1, 'WITHSCORES'), {}
for index = 1, #members, 2 do
  local consumer, names = members[index], {}
  consumers[#consumers + 1], counts.leases[consumer] = consumer, members[index + 1] - now()
  counts.unseen[consumer] = call('EXISTS', unseenKey(consumer)) == 1 or nil
  counts.stalled = counts.stalled or call('EXISTS', stalledKey(consumer)) == 1
  local held = call('HGETALL', heldKey(consumer))
  for place = 1, #held, 2 do
    -- The hash has the length of the run that was taken, some of which may be finished.
    local taken = tonumber(held[place + 1])
    local left = taken > 1 and min(taken, call('LLEN', linePrefix .. held[place])) or 1
    names[#names + 1], counts.running = held[place], counts.running + left
  end
  noteLines(names)
end

-- A record in a line waits, unless it is held or heads a line in the schedule.
local elsewhere = counts.running + counts.retrying
if ready + elsewhere > 0 then
  counts.waiting = max(ready, (tonumber(state[2]) or 0) - elsewhere)
end

source.measure(counts, noteTime, consumers)
return cjson.encode(counts)
