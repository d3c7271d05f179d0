-- Removes history that every group has finished. MAXLEN would not do: it removes owed entries too.

local commands = require('store/commands')
local groups = require('store/group')
local info = require('store/streams/info')
local layout = require('layout')
local protocol = require('protocol')
local streamIds = require('wire/stream-ids')

local retention = {}

local call, max, earlier = redis.call, math.max, streamIds.earlier

local MAX_TRIMMED = 20000
-- An approximate trim leaves less than one node of the stream, so this many covers the rest.
local MAX_EXACT = 200
local BYTES_PER_ENTRY = 16

-- The most generous of the groups' limits, or nil for another system's stream.
local function agreedLimits(pattern)
  local limits, isRequested = { maxAgeMs = 0, maxLength = 0 }, false
  for _, text in ipairs(call('HVALS', pattern.base .. layout.groups)) do
    local wanted = cjson.decode(text)
    limits.maxAgeMs = max(limits.maxAgeMs, wanted.maxAgeMs)
    limits.maxLength = max(limits.maxLength, wanted.maxLength)
    isRequested = isRequested or wanted.isRequested
  end
  return (isRequested or call('HEXISTS', pattern.base .. layout.info, protocol.info.isOurs) == 1)
      and limits
    or nil
end

-- The first id that some group still needs, and how many entries the slowest is known to be owed.
local function firstOwed(pattern)
  local first, owed = nil, 0
  for _, group in ipairs(info.allGroups(pattern)) do
    local id = info.firstOwedTo(pattern, group)
    first = first and earlier(first, id) or id
    owed = max(owed, (group.lag or 0) + group.pending)
  end
  return first, owed
end

-- Removes up to `count` entries before `id`. Returns whether the chunk limit stopped it.
local function trimBefore(queue, id, count)
  local limit = math.min(count, MAX_TRIMMED)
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
      cursor = streamIds.after(entry[1])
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

-- Judged by the oldest entry, which is among them.
local function takeAtLeast(queue, count, bytes)
  local oldest = bytes > 0 and call('XRANGE', queue, '-', '+', 'COUNT', 1)[1]
  return not oldest
    or count * (require('store/budget').sizeOf(oldest[2]) + BYTES_PER_ENTRY) >= bytes
end

function retention.isFinished(pattern, id)
  local first = firstOwed(pattern)
  return first and streamIds.isBefore(id, first)
end

-- Returns whether more remains.
function retention.trim(pattern, worthBytes)
  local length = call('XLEN', pattern.queue)
  local limits = length > 0 and agreedLimits(pattern)
  if not limits then
    return false
  end
  local first, owed = firstOwed(pattern)
  if not first or first == '0-1' then
    return false
  end
  if worthBytes and takeAtLeast(pattern.queue, length - owed, worthBytes) then
    local hasMore = trimBefore(pattern.queue, first, math.huge)
    groups.report(pattern, 'trimmedEarly', length - call('XLEN', pattern.queue))
    return hasMore
  end
  local excess = length - owed - limits.maxLength
  if excess > 0 and trimBefore(pattern.queue, first, excess) then
    return true
  end
  -- Ids carry Redis's clock, so after a step the earlier of the two times keeps all that is young.
  local now = math.min(commands.now(), require('store/clock').now(pattern))
  local cutoff = string.format('%d-0', max(0, now - limits.maxAgeMs))
  return trimBefore(pattern.queue, earlier(first, cutoff), math.huge)
end

return retention
