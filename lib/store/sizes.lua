-- Redis cannot limit a read in bytes, so producers leave word of their large messages in the pattern's info.

local layout = require('layout')
local protocol = require('protocol')

local sizes = {}

local call = redis.call

-- A read may bring this much if large messages follow small ones.
local WORST_READ_BYTES = 8 * 1024 * 1024
-- Another program leaves no word.
local FOREIGN_READ = 16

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

local known

local function read(pattern)
  if not known then
    local info =
      call('HMGET', pattern.base .. layout.info, protocol.info.largest, protocol.info.isOurs)
    local bytes, id = parse(info[1])
    known = { bytes = bytes, isInSource = id and id ~= '', isForeign = not info[2] }
  end
  return known
end

-- How many messages one command may read. Copies in lanes and retries can outlast the originals.
function sizes.mostRead(pattern, isOfCopies)
  local word = read(pattern)
  local largest = (isOfCopies or word.isInSource) and word.bytes or protocol.largeBytes
  local fitting = math.max(1, math.floor(WORST_READ_BYTES / largest))
  return word.isForeign and math.min(fitting, FOREIGN_READ) or fitting
end

function sizes.noteForeign(pattern)
  read(pattern).isForeign = true
end

-- Drops the id once `isFinished(pattern, id)` says that the last large message has left the source.
function sizes.review(pattern, isFinished)
  local infoKey = pattern.base .. layout.info
  local bytes, id = parse(call('HGET', infoKey, protocol.info.largest))
  if id and id ~= '' and isFinished(pattern, id) then
    call('HSET', infoKey, protocol.info.largest, string.format('%d ', bytes))
  end
end

return sizes
