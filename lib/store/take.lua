-- Takes messages for this consumer, from lanes or from the stream or list, and gathers them in `taken`:
--
-- runs     alternates a lane's name and its records
-- reads    each a list of { ref, fields or a payload }, or that list in MessagePack
-- entries  all of it as { ref, fields, note }, if the caller has set it to a table
-- count    how many messages that is

local commands = require('store/commands')
local lanes = require('store/lanes')
local reader = require('mode/reader')

local take = {}

local call, digits, min = redis.call, commands.digits, math.min

-- Each costs several commands, so fewer fit in a short script than plain entries do.
take.MAX_LANES = 200
-- One MessagePack string is cheaper than many small values, but it copies and hashes every byte again.
local MAX_PACKED_BYTES_EACH = 1024

local function readRun(key, runLength, budget)
  local run = {}
  repeat
    local count = min(budget.nextRead(true), runLength - #run)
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

-- Takes a run from each of up to `maxLanes` ready lanes. Returns whether that number stopped it.
function take.fromLanes(group, taken, budget, maxRun, maxLanes)
  local names = call('LRANGE', group.readyKey, 0, min(budget.messages, maxLanes) - 1)
  -- Long runs are cheap, but not at the price of idle handlers.
  local share = math.ceil(budget.messages / math.max(1, min(#names, group.concurrency)))
  local runLength, runs, entries, held, visited =
    min(maxRun, share), taken.runs, taken.entries, {}, 0
  while visited < #names and not budget.isSpent() do
    visited = visited + 1
    local name = names[visited]
    local run = readRun(group.lanePrefix .. name, runLength, budget)
    if #run > 0 then
      runs[#runs + 1], runs[#runs + 2] = name, run
      held[#held + 1], held[#held + 2] = name, digits(#run)
      taken.count = taken.count + #run
      for index = 1, entries and #run or 0 do
        local ref, _, _, fields, note = lanes.unpackRecord(run[index])
        entries[#entries + 1] = { ref, fields, note }
      end
    end
  end
  if visited > 0 then
    commands.callSliced(held, 'HSET', group.heldPrefix .. group.consumer)
    -- By position: reconcile.lua mends what a replay of this would do to names.
    call('LTRIM', group.readyKey, digits(visited), '-1')
  end
  return visited == maxLanes
end

-- Returns whether the stream or list may hold more.
function take.fromSource(group, taken, budget)
  local reads, entries, hasMore = taken.reads, taken.entries, true
  while hasMore and not budget.isSpent() do
    local bytesBefore = budget.bytesLeft()
    local read, mayHaveMore = reader.take(group, budget)
    local fitting = #read
    hasMore = mayHaveMore
    if fitting > 0 then
      -- Packed at once, so that the tables are collected while they are still in the cache.
      local isSmall = bytesBefore - budget.bytesLeft() <= fitting * MAX_PACKED_BYTES_EACH
      reads[#reads + 1] = isSmall and cmsgpack.pack(read) or read
      taken.count = taken.count + fitting
      for index = 1, entries and fitting or 0 do
        entries[#entries + 1] = read[index]
      end
    end
  end
  return hasMore
end

return take
