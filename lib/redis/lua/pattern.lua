--@include redis/lua/keys
-- Helpers for scripts on a pattern.

-- Lua's unpack overflows its stack near 8,000 values.
local MAX_ARGUMENTS = 1000

-- Redis would write a number out as a double, which takes longer than most commands.
local digitsOf = {}
local function digits(number)
  digitsOf[number] = digitsOf[number] or string.format('%d', number)
  return digitsOf[number]
end

local clock
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + floor(time[2] / 1000)
  end
  return clock
end

-- Calls a command once per slice of `values`, which follow the key if there is one.
local function callSliced(values, command, key)
  local replies = {}
  for first = 1, #values, MAX_ARGUMENTS do
    local last = min(first + MAX_ARGUMENTS - 1, #values)
    replies[#replies + 1] = key and call(command, key, unpack(values, first, last))
      or call(command, unpack(values, first, last))
  end
  return replies
end

-- Keeps a list's items from `first` to `last`, or deletes it if `isUsedUp`. LTRIM alone would do that
-- too, but after a crash Redis can replay a part of one script twice from its AOF. A DEL then removes
-- the surplus, which would otherwise stay for good and block its line.
local function shorten(key, first, last, isUsedUp)
  if isUsedUp then
    call('DEL', key)
  else
    call('LTRIM', key, digits(first), digits(last))
  end
end

local function failed(reply)
  return type(reply) == 'table' and reply.err
end

-- At maxmemory Redis refuses a script's writes only until one has succeeded. Consumers must keep
-- working then, since they are what frees the memory.
local function allowWritesWhenFull()
  call('DEL', stem)
end

-- Each Redis version wraps a script's error differently; the brackets let the caller find the reason.
local function refuse(reason)
  error('CONFLICT <<' .. reason .. '>>', 0)
end

-- Records the pattern's mode, in case Redis has lost it, and refuses a process in another.
local function claimMode(mode, keyType)
  local actualType = call('TYPE', queue).ok
  if actualType ~= 'none' and actualType ~= keyType then
    refuse('its key holds a ' .. actualType .. ', and mode "' .. mode .. '" needs a ' .. keyType)
  end
  local agreed = call('GET', stem .. ':mode')
  if not agreed then
    call('SET', stem .. ':mode', mode)
  elseif agreed ~= mode then
    refuse('other processes use it in mode "' .. agreed .. '", and this one in "' .. mode .. '"')
  end
end

local function setOf(values)
  local set = {}
  for _, value in ipairs(values) do
    set[value] = true
  end
  return set
end

local function sizeOf(fields)
  local bytes = 0
  for index = 1, #fields do
    bytes = bytes + #fields[index]
  end
  return bytes
end

-- Each field name and value becomes a Lua string, however short it is.
local MAX_READ_VALUES = 4000

-- Keeps a script short. Sizes are unknown before a read, so reads start small and grow.
local function newBudget(messages, bytes)
  local budget, step, largest, values = { messages = messages }, 1, 1, MAX_READ_VALUES
  function budget.isSpent()
    return budget.messages <= 0 or bytes <= 0 or values <= 0
  end
  function budget.bytesLeft()
    return bytes
  end
  function budget.nextRead()
    local count = max(1, min(step, budget.messages, floor(bytes / largest)))
    step = min(step * 8, 128)
    return count
  end
  function budget.spend(size)
    budget.messages, bytes = budget.messages - 1, bytes - size
    if size > largest then
      largest = size
    end
  end
  -- Spends on { ref, fields } entries while bytes remain, and returns how many that was. The
  -- fields of an envelope with no meta give way to its payload alone, which is cheaper to pass on.
  function budget.spendOn(entries)
    local count, length = 0, #entries
    while count < length and bytes > 0 do
      count = count + 1
      local entry = entries[count]
      local fields, size = entry[2], 0
      if #fields == 2 and fields[1] == MARKER then
        entry[2], size = fields[2], #fields[2]
      else
        size, values = sizeOf(fields), values - #fields
      end
      bytes = bytes - size
      if size > largest then
        largest = size
      end
    end
    budget.messages = budget.messages - count
    return count
  end
  return budget
end
