--@include redis/lua/pattern
--@include source
-- Messages that join the pattern's stream or list later. A member of the sorted set is a serial
-- number and the id; the number keeps messages that are due together in publish order.

local delayedBodiesKey = stem .. ':delayed:bodies'
local SERIAL_DIGITS, MAX_PROMOTED = 12, 400
local delayed = {}

function delayed.has(id)
  return call('HEXISTS', delayedBodiesKey, id) == 1
end

-- `messages` are { id, dueAt, packed fields }. Returns the wait until the first if none was due sooner.
function delayed.addAll(messages)
  local serial = call('HINCRBY', stem .. ':info', 'delayed', #messages) - #messages
  local previous = tonumber(call('ZRANGE', delayedKey, 0, 0, 'WITHSCORES')[2]) or math.huge
  local bodies, members, earliest, dueAt, score = {}, {}, math.huge, nil, nil
  local form = '%0' .. SERIAL_DIGITS .. 'x'
  for index, message in ipairs(messages) do
    if message[2] ~= dueAt then
      dueAt, score = message[2], digits(message[2])
      earliest = min(earliest, dueAt)
    end
    local number = string.format(form, serial + index)
    bodies[index * 2 - 1], bodies[index * 2] = message[1], number .. message[3]
    members[index * 2 - 1], members[index * 2] = score, number .. message[1]
  end
  callSliced(bodies, 'HSET', delayedBodiesKey)
  callSliced(members, 'ZADD', delayedKey)
  return earliest < previous and max(0, earliest - now()) or nil
end

function delayed.remove(id)
  local body = call('HGET', delayedBodiesKey, id)
  if not body then
    return false
  end
  call('ZREM', delayedKey, string.sub(body, 1, SERIAL_DIGITS) .. id)
  call('HDEL', delayedBodiesKey, id)
  return true
end

-- Appends the messages that are due, as many as fit in a short script, and returns their number.
function delayed.promote(bytes)
  local budget = newBudget(MAX_PROMOTED, bytes)
  local due = call('ZRANGEBYSCORE', delayedKey, '-inf', now(), 'LIMIT', 0, budget.messages)
  local ids, append = {}, source.append
  while #ids < #due and not budget.isSpent() do
    local first = #ids + 1
    for index = first, min(#ids + budget.nextRead(), #due) do
      ids[index] = string.sub(due[index], SERIAL_DIGITS + 1)
    end
    local bodies = call('HMGET', delayedBodiesKey, unpack(ids, first))
    for index = 1, #bodies do
      local body = bodies[index]
      if budget.isSpent() then
        ids[first + index - 1] = nil
      elseif body then
        local _, fields = cmsgpack.unpack_one(body, SERIAL_DIGITS)
        append(unpack(fields))
        budget.spend(#body)
      end
    end
  end
  if #ids > 0 then
    call('ZREMRANGEBYRANK', delayedKey, 0, #ids - 1)
    callSliced(ids, 'HDEL', delayedBodiesKey)
  end
  return #ids
end
