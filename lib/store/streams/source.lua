-- The stream, as a producer sees it.

local protocol = require('protocol')

local call = redis.call

-- Written out whole, since a table that grows is copied, and every publish makes this one.
return {
  mode = 'streams',
  keyType = protocol.keyType.streams,
  hasKeys = true,
  -- Appends one message and returns its id.
  append = function(pattern, ...)
    return call('XADD', pattern.queue, '*', ...)
  end,
  -- A producer may lack the permission to count. A stream that exists then counts as having entries.
  hasHistory = function(pattern)
    return call('EXISTS', pattern.queue) == 1 and redis.pcall('XLEN', pattern.queue) ~= 0
  end,
}
