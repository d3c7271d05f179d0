-- Reads a stream's entries without taking them.
--
-- request  { limit, after } for those after an id, or { limit, before? } to go back from the end
-- Returns  { { id, fields }... }

local budgets = require('store/budget')
local protocol = require('protocol')

return function(keys, args)
  local queue, request = keys[1], cjson.decode(args[2])
  local budget, found, from =
    budgets.new(request.limit, protocol.adminStepBytes), {}, request.after or request.before
  repeat
    local wanted = budget.nextRead()
    local entries = request.after and redis.call('XRANGE', queue, '(' .. from, '+', 'COUNT', wanted)
      or redis.call('XREVRANGE', queue, from and '(' .. from or '+', '-', 'COUNT', wanted)
    for _, entry in ipairs(entries) do
      found[#found + 1], from = entry, entry[1]
      budget.spend(budgets.sizeOf(entry[2]))
    end
  until #entries < wanted or budget.isSpent()
  return found
end
