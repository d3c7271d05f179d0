--@include redis/lua/keys
-- The stream, as any script sees it. group.lua is the part for scripts that act for a group.

local source = { mode = 'streams', keyType = 'stream', hasKeys = true }

-- Appends one message and returns its id.
function source.append(...)
  return call('XADD', queue, '*', ...)
end

-- A producer may lack the permission to count. A stream that exists then counts as having entries.
function source.hasHistory()
  return call('EXISTS', queue) == 1 and redis.pcall('XLEN', queue) ~= 0
end
