--@include redis/lua/membership
--@include redis/lua/lines
--@include redis/lua/delayed
--@include redis/lua/ordering
--@include redis/lua/rate-limit
--@include redis/lua/idempotency
-- Takes messages for this consumer: lines first, so that recovered messages go ahead of newer ones.
-- `taken.runs` alternates a line's name and its records; each of `taken.reads` is a list of
-- { ref, fields or a payload }, or that list in MessagePack.

-- Each of these costs several commands, so fewer fit in a short script than plain entries do.
local MAX_SORTED, MAX_LINES = 700, 200
local mostEntries = spec.idempotent and 400 or source.mostEntries
-- While a backlog is being sorted, few lines are handed out, so that the others grow into runs.
local LINES_WHILE_SORTING, ENOUGH_READY_LINES = 32, 4000

-- One MessagePack string is cheaper than many small values, but it copies and hashes every byte again.
local MAX_PACKED_BYTES_EACH = 1024

local taken = { runs = {}, reads = {}, count = 0, bytes = 0 }
-- All that is taken as { ref, fields, note }, for the features that have to look into it.
local inspected = (spec.idempotent or spec.rateLimit) and {}

local function readyDueLines()
  local due = call('ZRANGEBYSCORE', scheduleKey, '-inf', now(), 'LIMIT', 0, MAX_ARGUMENTS)
  if #due > 0 then
    for index = 1, #due do
      lines.enqueue(due[index], 0)
    end
    lines.commit()
    call('ZREMRANGEBYRANK', scheduleKey, 0, #due - 1)
  end
end

local function readRun(name, runLength, budget)
  local key, run = linePrefix .. name, {}
  repeat
    local count = min(budget.nextRead(), runLength - #run)
    local records = call('LRANGE', key, digits(#run), digits(#run + count - 1))
    for index = 1, #records do
      if budget.isSpent() then
        break
      end
      run[#run + 1] = records[index]
      budget.spend(#records[index])
    end
  until #records < count or #run == runLength or budget.isSpent()
  return run
end

-- Returns whether `limit` stopped it.
local function takeLines(demand, budget, limit)
  local names = call('LRANGE', readyKey, 0, min(budget.messages, limit) - 1)
  -- Long runs are cheap, but not at the price of idle handlers.
  local share = math.ceil(budget.messages / max(1, min(#names, spec.concurrency)))
  local runLength, runs, held, visited = min(demand.runLength, share), taken.runs, {}, 0
  while visited < #names and not budget.isSpent() do
    visited = visited + 1
    local name = names[visited]
    local run = readRun(name, runLength, budget)
    if #run > 0 then
      runs[#runs + 1], runs[#runs + 2] = name, run
      held[#held + 1], held[#held + 2] = name, digits(#run)
      taken.count = taken.count + #run
      for index = 1, inspected and #run or 0 do
        local ref, _, _, fields, note = unpackRecord(run[index])
        inspected[#inspected + 1] = { ref, fields, note }
      end
    end
  end
  if visited > 0 then
    callSliced(held, 'HSET', heldKey(me))
    shorten(readyKey, visited, -1, call('LLEN', readyKey) == visited)
  end
  return visited == limit
end

-- These were far larger than those before them, so they wait in Redis rather than in the process.
local function parkSurplus(entries, first)
  local refs = {}
  for index = first, #entries do
    lines.park(entries[index][1], entries[index][2], 0, 0, 0)
    refs[#refs + 1], entries[index] = entries[index][1], nil
  end
  lines.commit()
  source.finish(refs, 1, #refs)
end

-- Returns whether the source may hold more.
local function takeEntries(budget)
  local reads, hasMore = taken.reads, true
  while hasMore and not budget.isSpent() do
    local wanted, bytesBefore = budget.nextRead(), budget.bytesLeft()
    local entries = source.read(wanted)
    local fitting = budget.spendOn(entries)
    hasMore = #entries == wanted
    if fitting < #entries then
      parkSurplus(entries, fitting + 1)
    end
    if fitting > 0 then
      -- Packed at once, so that the tables are collected while they are still in the cache.
      local isSmall = bytesBefore - budget.bytesLeft() <= fitting * MAX_PACKED_BYTES_EACH
      reads[#reads + 1] = isSmall and cmsgpack.pack(entries) or entries
      taken.count = taken.count + fitting
      for index = 1, inspected and fitting or 0 do
        inspected[#inspected + 1] = entries[index]
      end
    end
  end
  return hasMore
end

-- Returns whether the source may hold more.
local function takeInOrder(demand, budget)
  local ready, hasMore, limit = call('LLEN', readyKey), true, MAX_LINES
  if ready < ENOUGH_READY_LINES then
    -- With too few keys ready, it looks further ahead than the consumer will take.
    local count = ready < budget.messages and MAX_SORTED or min(budget.messages, MAX_SORTED)
    hasMore = sortIntoLines(newBudget(count, demand.bytes))
    limit = hasMore and max(LINES_WHILE_SORTING, min(spec.concurrency, limit)) or limit
  end
  takeLines(demand, budget, limit)
  return hasMore
end

-- Fills `taken`. Returns the queue's state, and when to look again.
local function fetch(demand)
  renewMembership()
  local hasScheduled = call('EXISTS', readyKey, scheduleKey, delayedKey) > 0
  if hasScheduled then
    -- Appending a message costs as much as reading it.
    mostEntries = min(mostEntries, delayed.promote(demand.bytes) > 0 and MAX_PROMOTED or math.huge)
    readyDueLines()
  end
  if call('HEXISTS', stateKey, 'paused') == 1 then
    return 'paused'
  end
  local allowance = spec.rateLimit and rateLimit.allowance()
  if allowance == 0 then
    return 'limited', rateLimit.reopensInMs()
  end

  local budget, hasMore = newBudget(min(demand.messages, allowance or math.huge, mostEntries), demand.bytes), true
  if spec.ordered then
    hasMore = takeInOrder(demand, budget)
  elseif not (hasScheduled and takeLines(demand, budget, MAX_LINES)) then
    hasMore = takeEntries(budget)
  end

  taken.bytes = demand.bytes - budget.bytesLeft()
  local identities = spec.idempotent and taken.count > 0 and idempotency.screen(inspected) or nil
  taken.identities = identities and table.concat(identities, ' ')
  if allowance then
    taken.expired = rateLimit.spendOn(inspected, identities)
  end
  local wakeInMs = not hasMore and lines.nextDue() or nil
  return (hasMore or wakeInMs == 0) and 'more' or 'empty', wakeInMs
end
