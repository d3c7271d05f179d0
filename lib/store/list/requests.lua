-- Removes requests from a list. An answered one is gone already, so this is for the others.

local budgets = require('store/budget')
local commands = require('store/commands')
local envelope = require('wire/envelope')
local format = require('format')

local requests = {}

local call = redis.call

-- Finding an element means reading it, so only the newest are searched. An older request is
-- skipped once its deadline has passed.
function requests.withdraw(pattern, id)
  local head = format.marker .. ' {"id":' .. cjson.encode(id)
  local budget, index = budgets.new(1000, 4 * 1024 * 1024), 0
  repeat
    local count = budget.nextRead()
    local elements = call('LRANGE', pattern.queue, index, index + count - 1)
    for _, element in ipairs(elements) do
      if string.sub(element, 1, #head) == head then
        return call('LREM', pattern.queue, 1, element)
      end
      budget.spend(#element)
    end
    index = index + count
  until #elements < count or budget.isSpent()
end

-- Looks at a part of the list for requests whose deadline was before `time`. Returns the index to go
-- on from, if there is more. Elements join at index 0, so none is missed.
function requests.removeExpired(key, index, time, budget)
  local mark, marked, isAtEnd = 'removed:' .. commands.now(), 0, false
  while not isAtEnd and not budget.isSpent() do
    local count = budget.nextRead()
    local elements = call('LRANGE', key, index, index + count - 1)
    for _, element in ipairs(elements) do
      local fields = { element }
      if envelope.meta(fields, 'replyTo') and envelope.hasExpired(fields, time) then
        call('LSET', key, index, mark)
        marked = marked + 1
      end
      index = index + 1
      budget.spend(#element)
    end
    isAtEnd = #elements < count
  end
  if marked > 0 then
    call('LREM', key, marked, mark)
  end
  return not isAtEnd and index - marked or nil
end

return requests
