-- After a seek, removes the messages that had left the stream only to wait in their key's lane.
-- Those that run, have run or were replayed stay.
--
-- request  { cursor, from } for a page of lanes, or { cursor, lanes } for what a step has left of one.
--          `cursor` is the last id to pass over.
-- Returns  JSON: { removed, lanes?, nextFrom? }

local budgets = require('store/budget')
local groups = require('store/group')
local lanes = require('store/lanes')
local patterns = require('store/pattern')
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

-- Returns whether no handler has had the record, and whether the seek has passed over it.
local function judge(record, cursor)
  local ref, failures, crashes, _, note = lanes.unpackRecord(record)
  return not (note or failures + crashes > 0), not streamIds.isBefore(cursor, ref)
end

-- Returns how many it removed, and whether the lane is done with.
local function skipIn(group, name, staying, cursor, budget)
  local removed = 0
  while not budget.isSpent() do
    local read = call('LRANGE', group.lanePrefix .. name, staying, staying + budget.nextRead() - 1)
    local run, isAtEnd = {}, #read == 0
    for _, record in ipairs(read) do
      local isNew, isPassed = judge(record, cursor)
      isAtEnd = isNew and not isPassed
      if not (isNew and isPassed) then
        break
      end
      run[#run + 1] = record
      budget.spend(#record)
    end
    removed = removed + #run
    if run[1] and lanes.remove(group, name, run, staying) then
      redis.pcall('LREM', group.readyKey, 1, name)
    end
    if isAtEnd then
      return removed, true
    end
    staying = staying + (#run < #read and 1 or 0)
  end
  return removed, false
end

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  local held, budget = heldCounts(group), budgets.new(MAX_RECORDS, protocol.adminStepBytes, group)
  local names, summary = request.lanes, { removed = 0 }
  if not names then
    names, summary.nextFrom = pageOfLanes(group, request.from, held)
  end
  patterns.allowWritesWhenFull(group)
  for index, name in ipairs(names) do
    local staying = held[name] or call('ZSCORE', group.scheduleKey, name) and 1 or 0
    local removed, isDone = skipIn(group, name, staying, request.cursor, budget)
    summary.removed, budget.messages = summary.removed + removed, budget.messages - 2
    if not isDone then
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
