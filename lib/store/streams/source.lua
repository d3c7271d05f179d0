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
    local id = pattern.nextId or '*'
    if id ~= '*' then
      pattern.nextId = nil
    end
    return call('XADD', pattern.queue, id, ...)
  end,
  -- For a script that may be the first to append since Redis restarted.
  resume = function(pattern)
    pattern.nextId = require('store/streams/ahead')(pattern)
  end,
  -- A producer may lack the permission to count. A stream that exists then counts as having entries.
  hasHistory = function(pattern)
    return call('EXISTS', pattern.queue) == 1 and redis.pcall('XLEN', pattern.queue) ~= 0
  end,
}
