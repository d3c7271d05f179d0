--@include modes/streams/info
--@include modes/streams/ids
-- Removes history that every group has finished. MAXLEN would not do: it removes owed entries too.

local MAX_TRIMMED = 20000
-- An approximate trim leaves less than one node of the stream, so this many covers the rest.
local MAX_EXACT = 200

-- The most generous of the groups' limits, or nil for another system's stream.
local function agreedLimits()
  local limits, applies = { maxAgeMs = 0, maxLength = 0 }, false
  for _, text in ipairs(call('HVALS', stem .. ':groups')) do
    local retention = cjson.decode(text)
    limits.maxAgeMs = max(limits.maxAgeMs, retention.maxAgeMs)
    limits.maxLength = max(limits.maxLength, retention.maxLength)
    applies = applies or retention.isRequested
  end
  return (applies or call('HEXISTS', stem .. ':info', 'written') == 1) and limits or nil
end

-- The first id that some group still needs, and how many entries the slowest is known to be owed.
local function firstOwed()
  local first, owed = nil, 0
  for _, group in ipairs(allGroups()) do
    local id = firstOwedTo(group)
    first = first and earlier(first, id) or id
    owed = max(owed, (group.lag or 0) + group.pending)
  end
  return first, owed
end

-- Removes up to `count` entries before `id`. Returns whether the chunk limit stopped it.
local function trimBefore(id, count)
  local limit = min(count, MAX_TRIMMED)
  local removed = call('XTRIM', queue, 'MINID', '~', id, 'LIMIT', limit)
  if count > limit and removed > limit / 2 then
    return true
  end
  if count - removed >= MAX_EXACT then
    call('XTRIM', queue, 'MINID', id)
  elseif count > removed and id ~= '0-0' then
    local cursor = '-'
    for _ = removed + 1, count do
      local entry = call('XRANGE', queue, cursor, '(' .. id, 'COUNT', 1)[1]
      if not entry then
        break
      end
      cursor = idAfter(entry[1])
      if cursor == id then
        break
      end
    end
    if cursor ~= '-' then
      call('XTRIM', queue, 'MINID', earlier(cursor, id))
    end
  end
  return false
end

-- Returns whether more remains. When memory is short, no history is worth keeping.
local function trimHistory(isShortOfMemory)
  local length = call('XLEN', queue)
  local limits = length > 0 and agreedLimits()
  if not limits then
    return false
  end
  local first, owed = firstOwed()
  if not first or first == '0-1' then
    return false
  end
  local excess = isShortOfMemory and math.huge or length - owed - limits.maxLength
  if excess > 0 and trimBefore(first, excess) then
    return true
  end
  local cutoff = string.format('%d-0', max(0, now() - limits.maxAgeMs))
  return trimBefore(earlier(first, cutoff), math.huge)
end
