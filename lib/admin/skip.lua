-- After a seek, removes the messages that had left the stream only to wait in their key's lane: they are
-- passed over, or will be read again. Those that run, have run or were replayed stay.
--
-- request  { cursor, from } for a page of lanes, or { cursor, lanes, staying } for what a step has left of one.
--          `cursor` is the last id to pass over. An empty request lets the consumers go on.
-- Returns  JSON: { removed, lanes?, staying?, nextFrom? }

local budgets = require('store/budget')
local clock = require('store/clock')
local groups = require('store/group')
local lanes = require('store/lanes')
local patterns = require('store/pattern')
local presence = require('store/presence')
local protocol = require('protocol')
local streamIds = require('wire/stream-ids')

local call = redis.call

local PAGE, MAX_RECORDS = 500, 1500

-- How many records of each lane are in a consumer's hands.
local function heldCounts(group)
  local counts = {}
  for _, member in ipairs(call('ZRANGE', group.consumersKey, 0, -1)) do
    local found = call('HGETALL', group.heldPrefix .. member)
    for index = 1, #found, 2 do
      counts[found[index]] = tonumber(found[index + 1])
    end
  end
  return counts
end

-- The lanes of keys on one page of the ready list and of the schedule, and with the first page those held.
local function pageOfLanes(group, from, held)
  local names, hasMore = {}, false
  local ready = call('LRANGE', group.readyKey, from, from + PAGE - 1)
  for _, page in ipairs({ ready, call('ZRANGE', group.scheduleKey, from, from + PAGE - 1) }) do
    hasMore = hasMore or #page == PAGE
    for _, name in ipairs(page) do
      names[#names + 1] = lanes.isOfKey(name) and name or nil
    end
  end
  for name in pairs(from == 0 and held or {}) do
    names[#names + 1] = lanes.isOfKey(name) and name or nil
  end
  return names, hasMore and from + PAGE or nil
end

-- The first id that will be read again. Nothing if a consumer may have done so already, since what it has
-- read cannot be told from what waited before: when the hold has lapsed, or it is of format 1.
local function firstReadAgain(group)
  local now = clock.peek(group)
  if (tonumber(call('HGET', group.stateKey, protocol.state.seekingUntil)) or 0) <= now then
    return nil
  end
  call('HSET', group.stateKey, protocol.state.seekingUntil, now + protocol.seekHoldMs)
  for _, member in ipairs(call('ZRANGE', group.consumersKey, 0, -1)) do
    if not presence.of(group, member) then
      return nil
    end
  end
  local first = call('XRANGE', group.queue, '-', '+', 'COUNT', 1)[1]
  return first and first[1]
end

-- Returns whether the record goes. If not, the second result is whether the rest of its lane stays too.
local function judge(record, seek)
  local ref, failures, crashes, _, note = lanes.unpackRecord(record)
  if note or failures + crashes > 0 then
    return false, false
  end
  local isReadAgain = seek.first and not streamIds.isBefore(ref, seek.first)
  return isReadAgain or not streamIds.isBefore(seek.cursor, ref), not seek.first
end

-- Returns how many it removed, and unless the lane is done with, how many records at its front stay.
local function skipIn(group, name, staying, seek, budget)
  local removed = 0
  while not budget.isSpent() do
    local last = staying + budget.nextRead(true) - 1
    local read, run = call('LRANGE', group.lanePrefix .. name, staying, last), {}
    local isAtEnd = #read == 0
    for _, record in ipairs(read) do
      local goes, restStays = judge(record, seek)
      -- What goes is removed as one run.
      if not goes and (run[1] or restStays) then
        isAtEnd = restStays
        break
      end
      run[#run + 1], staying = goes and record or nil, staying + (goes and 0 or 1)
      budget.spend(#record)
    end
    removed = removed + #run
    if run[1] and lanes.remove(group, name, run, staying) then
      redis.pcall('LREM', group.readyKey, 1, name)
    end
    if isAtEnd then
      return removed, nil
    end
  end
  return removed, staying
end

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  patterns.allowWritesWhenFull(group)
  if not request.cursor then
    call('HDEL', group.stateKey, protocol.state.seekingUntil)
    return groups.notify(group, { kind = 'due', inMs = 0 })
  end
  local held, budget = heldCounts(group), budgets.new(MAX_RECORDS, protocol.adminStepBytes, group)
  local names, summary = request.lanes, { removed = 0 }
  if not names then
    names, summary.nextFrom = pageOfLanes(group, request.from, held)
  end
  local seek = { cursor = request.cursor, first = firstReadAgain(group) }
  for index, name in ipairs(names) do
    local staying = held[name] or call('ZSCORE', group.scheduleKey, name) and 1 or 0
    local removed
    removed, summary.staying =
      skipIn(group, name, index == 1 and request.staying or staying, seek, budget)
    summary.removed, budget.messages = summary.removed + removed, budget.messages - 2
    if summary.staying then
      summary.lanes = {}
      for place = index, #names do
        summary.lanes[place - index + 1] = names[place]
      end
      break
    end
  end
  lanes.commit(group)
  return cjson.encode(summary)
end
