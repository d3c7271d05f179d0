-- The delayed messages of a pattern: the sorted set `key`, by due time, and a hash of bodies beside it.
-- A member is a serial number and the id; the number keeps messages that are due together in order.

local budgets = require('store/budget')
local clock = require('store/clock')
local commands = require('store/commands')
local layout = require('layout')
local protocol = require('protocol')
local source = require('mode/source')

local delayed = { MAX_PROMOTED = 400 }

local call, callSliced = redis.call, commands.callSliced

local BODIES, SERIAL_DIGITS = ':bodies', 12

-- Half a script can leave a body that is not in the sorted set, and so would never be due.
function delayed.has(key, id)
  local body = call('HGET', key .. BODIES, id)
  return body and call('ZSCORE', key, string.sub(body, 1, SERIAL_DIGITS) .. id)
end

-- `messages` are { id, dueAt, packed fields }. Returns the wait until the first if none was due sooner.
function delayed.addAll(pattern, key, messages)
  local serial = call('HINCRBY', pattern.base .. layout.info, 'delayed', #messages) - #messages
  local previous = commands.firstScore(key) or math.huge
  local bodies, members, earliest, dueAt, score = {}, {}, math.huge, nil, nil
  local form = '%0' .. SERIAL_DIGITS .. 'x'
  for index, message in ipairs(messages) do
    if message[2] ~= dueAt then
      dueAt, score = message[2], commands.digits(message[2])
      earliest = math.min(earliest, dueAt)
    end
    local number = string.format(form, serial + index)
    bodies[index * 2 - 1], bodies[index * 2] = message[1], number .. message[3]
    members[index * 2 - 1], members[index * 2] = score, number .. message[1]
  end
  callSliced(bodies, 'HSET', key .. BODIES)
  callSliced(members, 'ZADD', key)
  return earliest < previous and math.max(0, earliest - clock.now(pattern)) or nil
end

function delayed.remove(key, id)
  local body = call('HGET', key .. BODIES, id)
  if not body then
    return false
  end
  call('ZREM', key, string.sub(body, 1, SERIAL_DIGITS) .. id)
  call('HDEL', key .. BODIES, id)
  return true
end

-- Appends the messages that are due, as many as fit in a short script, and returns their number.
function delayed.promote(pattern, key, bytes)
  local budget = budgets.new(delayed.MAX_PROMOTED, bytes, pattern)
  local due = call('ZRANGEBYSCORE', key, '-inf', clock.now(pattern), 'LIMIT', 0, budget.messages)
  local ids, append = {}, source.append
  if due[1] and pattern.clockReading.offset > 0 then
    -- The clock has gone back at some time, and may still be behind.
    source.resume(pattern)
  end
  while #ids < #due and not budget.isSpent() do
    local first = #ids + 1
    for index = first, math.min(#ids + budget.nextRead(), #due) do
      ids[index] = string.sub(due[index], SERIAL_DIGITS + 1)
    end
    local bodies = call('HMGET', key .. BODIES, unpack(ids, first))
    for index = 1, #bodies do
      local body = bodies[index]
      if budget.isSpent() then
        ids[first + index - 1] = nil
      elseif body then
        local _, fields = cmsgpack.unpack_one(body, SERIAL_DIGITS)
        local id = append(pattern, unpack(fields))
        if #body > protocol.largeBytes then
          require('store/sizes').noteLarge(pattern, #body, { id })
        end
        budget.spend(#body)
      end
    end
  end
  if #ids > 0 then
    call('ZREM', key, unpack(due, 1, #ids))
    callSliced(ids, 'HDEL', key .. BODIES)
  end
  return #ids
end

return delayed
