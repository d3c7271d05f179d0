-- Moves new entries to the back of their key's lane, and hands out lanes in their place. Reading and
-- appending in one script is what keeps publish order across replicas.

local budgets = require('store/budget')
local envelope = require('wire/envelope')
local groups = require('store/group')
local lanes = require('store/lanes')
local reader = require('mode/reader')
local source = require('mode/source')
local take = require('store/take')

local ordering = {}

-- Each costs several commands, so fewer fit in a short script than plain entries do.
local MAX_SORTED = 700
-- While a backlog is being sorted, few lanes are handed out, so that the others grow into runs.
local LANES_WHILE_SORTING, ENOUGH_READY_LANES = 32, 4000

-- Returns whether the stream or list may hold more.
local function sortIntoLanes(group, budget)
  local by, hasKeys = group.settings.ordering.by, source.hasKeys
  local keyOf, path = by and envelope.field or envelope.meta, by or 'key'
  local append, packRecord, safeName, OF_KEY =
    lanes.append, lanes.packRecord, envelope.safeName, lanes.OF_KEY
  return reader.moveOut(group, budget, function(entries, count)
    for index = 1, count do
      local entry = entries[index]
      local key = hasKeys and keyOf(entry[2], path)
      if by and not key then
        groups.report(group, 'lacksOrderedBy', 1)
      end
      append(group, OF_KEY .. safeName(key or ''), packRecord(entry[1], 0, 0, entry[2]))
    end
  end)
end

function ordering.take(group, taken, budget, limits)
  local ready, hasMore, maxLanes = redis.call('LLEN', group.readyKey), true, take.MAX_LANES
  if limits.isSourceClosed then
    hasMore = false
  elseif ready < ENOUGH_READY_LANES then
    -- With too few keys ready, it looks further ahead than the consumer will take.
    local count = ready < budget.messages and MAX_SORTED or math.min(budget.messages, MAX_SORTED)
    hasMore = sortIntoLanes(group, budgets.new(count, limits.bytes, group))
    maxLanes = hasMore and math.max(LANES_WHILE_SORTING, math.min(group.concurrency, maxLanes))
      or maxLanes
  end
  take.fromLanes(group, taken, budget, limits.runLength, maxLanes)
  return hasMore
end

return ordering
