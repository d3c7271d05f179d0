-- Reads a list's newest elements, newest first, without taking them. A list has no cursor to go on
-- from, so this stops at what one script may read.
--
-- request  { limit }
-- Returns  { { '', { element } }... }

local budgets = require('store/budget')
local layout = require('layout')
local patterns = require('store/pattern')
local protocol = require('protocol')

return function(keys, args)
  local pattern, found = patterns.open(keys), {}
  local budget = budgets.new(cjson.decode(args[2]).limit, protocol.adminStepBytes)
  for _, key in ipairs({ pattern.queue, pattern.base .. layout.arrived }) do
    local index = 0
    while not budget.isSpent() do
      local element = redis.call('LINDEX', key, index)
      if not element then
        break
      end
      found[#found + 1], index = { '', { element } }, index + 1
      budget.spend(#element)
    end
  end
  return found
end
