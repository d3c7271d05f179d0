-- The order of a group's dead letters: their names, scored by a serial number, in pages. A page is a
-- sorted set so small that Redis keeps it packed. Format 1 had one sorted set, which is read too.

local order = {}

local call = redis.call

local PAGE_LENGTH = 64
-- The field of the group's state that counts the names in pages.
local COUNT = 'paged'

local function keysOf(group)
  return group.groupBase .. ':dead:pages',
    group.groupBase .. ':dead:page:',
    group.groupBase .. ':dead'
end

local function pageOf(serial)
  return string.format('%d', math.floor(serial / PAGE_LENGTH))
end

local listedPage

function order.add(group, name, serial)
  local pagesKey, pagePrefix = keysOf(group)
  local page = pageOf(serial)
  if page ~= listedPage then
    call('ZADD', pagesKey, page, page)
    listedPage = page
  end
  call('HINCRBY', group.stateKey, COUNT, call('ZADD', pagePrefix .. page, serial, name))
end

-- A letter of format 1 has no `serial`.
function order.remove(group, name, serial)
  local pagesKey, pagePrefix, oldKey = keysOf(group)
  local page = serial and pageOf(serial)
  if not page or call('ZREM', pagePrefix .. page, name) == 0 then
    return call('ZREM', oldKey, name)
  end
  call('HINCRBY', group.stateKey, COUNT, -1)
  if call('EXISTS', pagePrefix .. page) == 0 then
    call('ZREM', pagesKey, page)
    if call('EXISTS', pagesKey) == 0 then
      call('HDEL', group.stateKey, COUNT)
    end
  end
end

function order.count(group)
  local pagesKey, _, oldKey = keysOf(group)
  local paged = tonumber(call('HGET', group.stateKey, COUNT)) or 0
  return call('ZCARD', oldKey) + math.max(paged, call('ZCARD', pagesKey))
end

-- Up to `limit` of { name, serial }, for a request of selection.lua.
function order.range(group, request)
  local pagesKey, pagePrefix, oldKey = keysOf(group)
  local isReversed, limit, found = request.isNewestFirst, request.limit, {}
  local command, first =
    isReversed and 'ZREVRANGEBYSCORE' or 'ZRANGEBYSCORE', isReversed and '+inf' or '-inf'
  local from, to =
    request.after and '(' .. request.after or first, isReversed and '-inf' or request.upTo or '+inf'
  local function collect(key)
    local reply = call(command, key, from, to, 'WITHSCORES', 'LIMIT', 0, limit)
    for index = 1, #reply, 2 do
      found[#found + 1] = { name = reply[index], serial = tonumber(reply[index + 1]) }
    end
  end

  local firstPage, lastPage =
    request.after and pageOf(request.after) or first, isReversed and '-inf' or '+inf'
  for _, page in ipairs(call(command, pagesKey, firstPage, lastPage, 'LIMIT', 0, limit + 1)) do
    if #found >= limit then
      break
    end
    collect(pagePrefix .. page)
  end
  collect(oldKey)
  table.sort(found, function(left, right)
    return (left.serial - right.serial) * (isReversed and -1 or 1) < 0
  end)
  return { unpack(found, 1, math.min(#found, limit)) }
end

-- Deletes some pages. Returns whether more remain.
function order.drop(group)
  local pagesKey, pagePrefix, oldKey = keysOf(group)
  for _, page in ipairs(call('ZRANGE', pagesKey, 0, 499)) do
    call('UNLINK', pagePrefix .. page)
    call('ZREM', pagesKey, page)
  end
  call('UNLINK', oldKey)
  return call('EXISTS', pagesKey) == 1
end

return order
