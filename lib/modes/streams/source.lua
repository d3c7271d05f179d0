--@include redis/lua/keys
-- The stream, as any script sees it. group.lua is the part for scripts that act for a group.

local source = { mode = 'streams', keyType = 'stream', hasKeys = true }

-- Appends one message and returns its id.
function source.append(...)
  return call('XADD', queue, '*', ...)
end
