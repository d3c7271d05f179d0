-- Ways to call Redis, and small helpers that every script may need.

local commands = {}

local call, min = redis.call, math.min

-- Lua's unpack overflows its stack near 8,000 values, and some hosts allow half of that.
local MAX_ARGUMENTS = 1000
commands.MAX_ARGUMENTS = MAX_ARGUMENTS

-- More than a call can spend on its way.
local STEP_MS = 5000

local digitsOf, clock = {}, nil

-- Redis would write a number out as a double, which takes longer than most commands.
function commands.digits(number)
  digitsOf[number] = digitsOf[number] or string.format('%d', number)
  return digitsOf[number]
end

-- Redis's clock in milliseconds, which may step; see clock.lua. It stands still during a script.
function commands.now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

-- The time by which to judge deadlines. If the caller's idea of it is well behind, the clock has stepped.
function commands.deadlineTime(callersNow)
  return commands.now() - callersNow > STEP_MS and callersNow or commands.now()
end

-- Calls a command once per slice of `values`, which follow the key if there is one.
function commands.callSliced(values, command, key)
  local replies = {}
  for first = 1, #values, MAX_ARGUMENTS do
    local last = min(first + MAX_ARGUMENTS - 1, #values)
    replies[#replies + 1] = key and call(command, key, unpack(values, first, last))
      or call(command, unpack(values, first, last))
  end
  return replies
end

function commands.firstScore(key)
  return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2])
end

-- The error in a reply of redis.pcall, if any.
function commands.errorIn(reply)
  return type(reply) == 'table' and reply.err
end

-- Each Redis version wraps a script's error differently; the brackets let the caller find the reason.
function commands.refuse(reason)
  error('CONFLICT <<' .. reason .. '>>', 0)
end

function commands.setOf(values)
  local set = {}
  for _, value in ipairs(values) do
    set[value] = true
  end
  return set
end

-- Nothing if none is missing.
function commands.missingFrom(actual, expected)
  local present, missing = commands.setOf(actual), {}
  for _, value in ipairs(expected) do
    missing[#missing + 1] = not present[value] and value or nil
  end
  return missing[1] and missing
end

return commands
