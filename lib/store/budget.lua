-- Keeps a script short. Sizes are unknown before a read, so reads start small and grow.

local format = require('format')

local budgets = {}

-- Each field name and value becomes a Lua string, however short it is.
local MAX_READ_VALUES = 4000
local MAX_READ = 128

local function sizeOf(fields)
  local bytes = 0
  for index = 1, #fields do
    bytes = bytes + #fields[index]
  end
  return bytes
end
budgets.sizeOf = sizeOf

-- Give the `pattern` if messages are read several at a time.
function budgets.new(messages, bytes, pattern)
  local budget, step, largest, values = { messages = messages }, 1, 1, MAX_READ_VALUES

  function budget.isSpent()
    return budget.messages <= 0 or bytes <= 0 or values <= 0
  end

  function budget.bytesLeft()
    return bytes
  end

  function budget.nextRead(isOfCopies)
    local count = math.max(1, math.min(step, budget.messages, math.floor(bytes / largest)))
    step = math.min(step * 8, MAX_READ)
    return count > 1
        and pattern
        and math.min(count, require('store/sizes').mostRead(pattern, isOfCopies))
      or count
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
      local fields = entry[2]
      local size
      if #fields == 2 and fields[1] == format.marker then
        entry[2], size = fields[2], #fields[2]
      else
        size, values = sizeOf(fields), values - #fields
        if count == length and #fields > 1 and fields[1] ~= format.marker then
          require('store/sizes').noteForeign(pattern)
        end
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

return budgets
