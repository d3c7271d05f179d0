--@include redis/lua/keys
-- The list, as any script sees it. group.lua is the part for scripts that act for a group.

local source = { mode = 'list', keyType = 'list', hasKeys = false }

-- Appends one message. A list gives no ids, so the element carries its own.
function source.append(element)
  call('LPUSH', queue, element)
  return ''
end

function source.hasHistory()
  return false
end
