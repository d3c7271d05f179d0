--@include redis/lua/pattern
--@include modes/list/source

-- Finding an element means reading it, so only the newest are searched. An older request is
-- skipped once its deadline has passed.
function source.withdraw(id)
  local head = MARKER .. ' {"id":' .. cjson.encode(id)
  local budget, index = newBudget(1000, 4 * 1024 * 1024), 0
  repeat
    local count = budget.nextRead()
    local elements = call('LRANGE', queue, index, index + count - 1)
    for _, element in ipairs(elements) do
      if string.sub(element, 1, #head) == head then
        return call('LREM', queue, 1, element)
      end
      budget.spend(#element)
    end
    index = index + count
  until #elements < count or budget.isSpent()
end
