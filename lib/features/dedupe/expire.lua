-- Shortens the time for which message ids suppress a repeat.
--
-- args  the milliseconds, and then the ids

local dedupe = require('features/dedupe/hooks')
local patterns = require('store/pattern')

return function(keys, args)
  local pattern = patterns.open(keys)
  patterns.allowWritesWhenFull(pattern)
  dedupe.shorten(pattern, { unpack(args, 2) }, tonumber(args[1]))
end
