--@include redis/lua/envelope
-- A group whose consumers are away or paused may have copies of requests in lines and backup lists.
-- Past their deadline these lose their payload. They stay in place, for a consumer to count as expired.

local copies = {}

local function groupStems()
  local stems = {}
  for index, name in ipairs(call('HKEYS', stem .. ':groups')) do
    stems[index] = stem .. ':g:' .. string.gsub(name, '[%%:]', { ['%'] = '%25', [':'] = '%3A' })
  end
  table.sort(stems)
  return stems
end

function copies.mayExist()
  for _, groupStem in ipairs(groupStems()) do
    if (tonumber(call('HGET', groupStem .. ':state', 'lined')) or 0) > 0 then
      return true
    end
  end
end

-- Nothing unless these are the fields of a request that was overdue at `time`.
local function scrubbed(fields, time)
  local payload, meta = openEnvelope(fields)
  local deadline = payload ~= 'null' and metaOf(fields, 'replyTo') and tonumber(metaOf(fields, 'expiresAt'))
  if deadline and deadline <= time then
    return #fields == 1 and { MARKER .. ' ' .. meta .. '\nnull' } or { MARKER, 'null', 'meta', meta }
  end
end

-- One that an event handler has begun is an event like any other.
local function scrubRecord(record, time)
  local ref, failures, crashes, fields, note = cmsgpack.unpack(record)
  fields = not note and failures == 0 and scrubbed(fields, time)
  return fields and cmsgpack.pack(ref, failures, crashes, fields)
end

local function scrubElement(element, time)
  return (scrubbed({ element }, time) or {})[1]
end

-- The lists to look through: a page of the ready lines, and with the first page what consumers hold.
local function listsOf(groupStem, from, count)
  local lists, ready = {}, call('LRANGE', groupStem .. ':ready', from, from + count - 1)
  local function addLines(names)
    for _, name in ipairs(names) do
      lists[#lists + 1] = { key = groupStem .. ':line:' .. name, scrub = scrubRecord }
    end
  end
  addLines(ready)
  for _, consumer in ipairs(from == 0 and call('ZRANGE', groupStem .. ':consumers', 0, -1) or {}) do
    addLines(call('HKEYS', groupStem .. ':held:' .. consumer))
    lists[#lists + 1] = { key = groupStem .. ':backup:' .. consumer, scrub = scrubElement }
  end
  return lists, #ready == count
end

local PAGE = 100

-- Does a step from `cursor`, or from the start. Returns the next cursor, if there is more.
function copies.scrub(cursor, time, budget)
  cursor = cursor or { group = 1, from = 0, list = 1, index = 0 }
  local stems = groupStems()
  while stems[cursor.group] do
    local lists, hasMorePages = listsOf(stems[cursor.group], cursor.from, PAGE)
    while lists[cursor.list] do
      local list = lists[cursor.list]
      if budget.isSpent() then
        return cursor
      end
      local item = call('LINDEX', list.key, cursor.index)
      local replacement = item and list.scrub(item, time)
      if replacement then
        call('LSET', list.key, cursor.index, replacement)
      end
      budget.spend(item and #item or 0)
      cursor.list, cursor.index = item and cursor.list or cursor.list + 1, item and cursor.index + 1 or 0
    end
    cursor = { group = cursor.group + (hasMorePages and 0 or 1), from = hasMorePages and cursor.from + PAGE or 0, list = 1, index = 0 }
  end
end
