-- The list, as a producer sees it.

local protocol = require('protocol')

local source = { mode = 'list', keyType = protocol.keyType.list, hasKeys = false }

local call = redis.call

-- Appends one message. A list gives no ids, so the element carries its own.
function source.append(pattern, element)
  call('LPUSH', pattern.queue, element)
  return ''
end

function source.resume() end

function source.hasHistory()
  return false
end

return source
