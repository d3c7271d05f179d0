-- Counts some of a stream's entries, for where Redis cannot say how many a group has not read.
--
-- request  { after, upTo, limit }
-- Returns  JSON: { count, after (absent once `upTo` is reached), first (the stream's first id) }

local budgets = require('store/budget')
local protocol = require('protocol')

return function(keys, args)
  local queue, request = keys[1], cjson.decode(args[2])
  local budget, count, after = budgets.new(request.limit, protocol.adminStepBytes), 0, request.after
  while after and not budget.isSpent() do
    local wanted = budget.nextRead()
    local entries = redis.call('XRANGE', queue, '(' .. after, request.upTo, 'COUNT', wanted)
    for index = 1, #entries do
      budget.spend(budgets.sizeOf(entries[index][2]))
    end
    count = count + #entries
    after = #entries == wanted and entries[wanted][1] ~= request.upTo and entries[wanted][1] or nil
  end
  local first = redis.call('XRANGE', queue, '-', '+', 'COUNT', 1)[1]
  return cjson.encode({ count = count, after = after, first = first and first[1] })
end
