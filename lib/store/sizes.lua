-- Redis cannot limit a read in bytes, so producers leave word of their large messages in the pattern's info.

local layout = require('layout')
local protocol = require('protocol')

local sizes = {}

local call = redis.call

-- A read may bring this much if large messages follow small ones.
local WORST_READ_BYTES = 8 * 1024 * 1024
-- Another program leaves no word.
local FOREIGN_READ = 16

local mostRead

local function parse(word)
  local bytes, id = string.match(word or '', '^(%d+) (.*)$')
  return tonumber(bytes), id
end

-- `ids` are what appending that message and its neighbours gave, in order.
function sizes.noteLarge(pattern, bytes, ids)
  local infoKey = pattern.base .. layout.info
  local id = string.match(table.concat(ids, ' '), '.*%f[%d](%d+%-%d+)') or '0-0'
  local largest = math.max(bytes, (parse(call('HGET', infoKey, protocol.info.largest))) or 0)
  call('HSET', infoKey, protocol.info.largest, string.format('%d %s', largest, id))
end

-- How many messages one command may read.
function sizes.mostRead(pattern)
  if not mostRead then
    local known =
      call('HMGET', pattern.base .. layout.info, protocol.info.largest, protocol.info.isOurs)
    local fitting = math.floor(WORST_READ_BYTES / (parse(known[1]) or protocol.largeBytes))
    mostRead = math.max(1, math.min(fitting, known[2] and fitting or FOREIGN_READ))
  end
  return mostRead
end

function sizes.noteForeign(pattern)
  mostRead = math.min(sizes.mostRead(pattern), FOREIGN_READ)
end

-- Drops the word once `isFinished(pattern, id)` says that the last large message is done with.
function sizes.forget(pattern, isFinished)
  local infoKey = pattern.base .. layout.info
  local _, id = parse(call('HGET', infoKey, protocol.info.largest))
  if id and isFinished(pattern, id) then
    call('HDEL', infoKey, protocol.info.largest)
  end
end

return sizes
