-- A group whose consumers are away or paused may have copies of requests in lanes and among held elements.
-- Past their deadline these lose their payload. They stay in place, for a consumer to count as expired.

local envelope = require('wire/envelope')
local lanes = require('store/lanes')
local layout = require('layout')
local protocol = require('protocol')

local copies = {}

local call = redis.call

local LANES_PER_PAGE = 100

-- As `groupBase` in wire/keys.ts makes them, which cannot know the groups that a script will find.
local function groupBases(pattern)
  local bases = {}
  for index, name in ipairs(call('HKEYS', pattern.base .. layout.groups)) do
    bases[index] = pattern.base
      .. layout.group
      .. string.gsub(name, '[%%:]', { ['%'] = '%25', [':'] = '%3A' })
      .. (string.find(name, '}', 1, true) and pattern.closingTag or '')
  end
  table.sort(bases)
  return bases
end

function copies.mayExist(pattern)
  for _, groupBase in ipairs(groupBases(pattern)) do
    if (tonumber(call('HGET', groupBase .. layout.state, protocol.state.records)) or 0) > 0 then
      return true
    end
  end
end

-- Nothing unless these are the fields of a request that was overdue at `time`.
local function emptied(fields, time)
  return envelope.meta(fields, 'replyTo')
    and envelope.hasExpired(fields, time)
    and envelope.withoutPayload(fields)
end

-- One that an event handler has begun is an event like any other.
local function emptyRecord(record, time)
  local ref, failures, crashes, fields, note = lanes.unpackRecord(record)
  fields = not note and failures == 0 and emptied(fields, time)
  return fields and lanes.packRecord(ref, failures, crashes, fields)
end

local function emptyElement(element, time)
  return (emptied({ element }, time) or {})[1]
end

-- The lists to look through, of which one with `refs` is a hash:
-- a page of the ready lanes, and with the first page what consumers hold.
local function listsOf(groupBase, from)
  local lists, ready =
    {}, call('LRANGE', groupBase .. layout.ready, from, from + LANES_PER_PAGE - 1)
  local function addLanes(names)
    for _, name in ipairs(names) do
      lists[#lists + 1] = { key = groupBase .. layout.lane .. name, empty = emptyRecord }
    end
  end
  addLanes(ready)
  for _, consumer in
    ipairs(from == 0 and call('ZRANGE', groupBase .. layout.consumers, 0, -1) or {})
  do
    addLanes(call('HKEYS', groupBase .. layout.held .. consumer))
    lists[#lists + 1] = { key = groupBase .. layout.backup .. consumer, empty = emptyElement }
    local key = groupBase .. layout.elements .. consumer
    lists[#lists + 1] = { key = key, refs = call('HKEYS', key), empty = emptyElement }
  end
  return lists, #ready == LANES_PER_PAGE
end

-- Does a step from `cursor`, or from the start. Returns the next cursor, if there is more.
function copies.emptyOverdue(pattern, cursor, time, budget)
  cursor = cursor or { group = 1, from = 0, list = 1, index = 0 }
  local bases = groupBases(pattern)
  while bases[cursor.group] do
    local lists, hasMorePages = listsOf(bases[cursor.group], cursor.from)
    while lists[cursor.list] do
      local list = lists[cursor.list]
      if budget.isSpent() then
        return cursor
      end
      local at = list.refs and (list.refs[cursor.index + 1] or '') or cursor.index
      local item = call(list.refs and 'HGET' or 'LINDEX', list.key, at)
      local replacement = item and list.empty(item, time)
      if replacement then
        call(list.refs and 'HSET' or 'LSET', list.key, at, replacement)
      end
      budget.spend(item and #item or 0)
      cursor.list, cursor.index =
        item and cursor.list or cursor.list + 1, item and cursor.index + 1 or 0
    end
    local group, from =
      hasMorePages and cursor.group or cursor.group + 1,
      hasMorePages and cursor.from + LANES_PER_PAGE or 0
    cursor = { group = group, from = from, list = 1, index = 0 }
  end
end

return copies
