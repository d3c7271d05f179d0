-- Removes a delayed message, and frees its id for a new one.
--
-- args     the message id
-- Returns  1 if the message was still waiting

local delay = require('features/delay/hooks')
local delayed = require('features/delay/delayed')
local hooks = require('store/hooks')
local patterns = require('store/pattern')

return function(keys, args)
  local pattern, id = patterns.open(keys), args[1]
  if not delayed.remove(delay.timerKey(pattern), id) then
    return 0
  end
  hooks.run('forgetId', pattern, id)
  return 1
end
