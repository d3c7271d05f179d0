-- Shortens the time for which message ids suppress a repeat.
--
-- args  the milliseconds, and then the ids

local dedupe = require('features/dedupe/hooks')
local patterns = require('store/pattern')

return function(keys, args)
  local pattern = patterns.open(keys)
  for index = 2, #args do
    redis.call('PEXPIRE', dedupe.seenKey(pattern, args[index]), args[1])
  end
end
