--@include redis/lua/envelope
-- Removes requests from a list. An answered one is gone already, so this is for the others.

local listRequests = {}

-- Looks at a part of the list for requests whose deadline was before `time`. Returns the index to go
-- on from, if there is more. Elements join at index 0, so none is missed.
function listRequests.removeExpired(key, index, time, budget)
  local mark, marked, isAtEnd = 'removed:' .. now(), 0, false
  while not isAtEnd and not budget.isSpent() do
    local count = budget.nextRead()
    local elements = call('LRANGE', key, index, index + count - 1)
    for _, element in ipairs(elements) do
      local deadline = metaOf({ element }, 'replyTo') and tonumber(metaOf({ element }, 'expiresAt'))
      if deadline and deadline <= time then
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
