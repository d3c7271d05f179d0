-- Changes the front of a list by value, never by position. After a crash Redis can replay half of a
-- script that it had dropped, and LTRIM or LSET would then hit items that were never meant.

local commands = require('store/commands')

local items = {}

local call = redis.call

-- So few can afford a search of the whole list, which also finds the copies that a replay left.
local FEW = 8

local isAllowed

-- A user whose ACL lacks LREM goes by position.
local function mayRemoveByValue(pattern)
  if isAllowed == nil then
    isAllowed = redis.pcall('LREM', pattern.base, '1', '') == 0
  end
  return isAllowed
end

-- Removes `values`, which follow the first `skipped` items. Returns whether the list is then empty.
function items.remove(pattern, key, values, skipped)
  local isUsedUp = call('LLEN', key) <= #values
  if mayRemoveByValue(pattern) then
    local copies = isUsedUp and #values <= FEW and '0' or '1'
    for index = 1, #values do
      call('LREM', key, copies, values[index])
    end
    return isUsedUp
  end
  for index = skipped - 1, 0, -1 do
    call('LSET', key, index + #values, call('LINDEX', key, index))
  end
  call('LTRIM', key, #values, -1)
  return isUsedUp
end

-- Puts `new` in the place of `old`, which are the first items.
function items.replaceFirst(pattern, key, old, new)
  local count, reversed = #old, {}
  while count > 0 and old[count] == new[count] do
    count = count - 1
  end
  if count > 0 and not mayRemoveByValue(pattern) then
    for index = 1, count do
      call('LSET', key, index - 1, new[index])
    end
    return
  end
  for index = 1, count do
    reversed[index] = new[count + 1 - index]
  end
  commands.callSliced(reversed, 'LPUSH', key)
  for index = 1, count do
    call('LREM', key, old[index] == new[index] and '-1' or '1', old[index])
  end
end

return items
