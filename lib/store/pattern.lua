-- A pattern is { queue, base }: the key of its stream or list, and the start of its helper keys.
--
-- No key is ever stored under the base itself. While a slot migrates, Cluster turns away a script
-- that declares a missing key, so ours never run with only some of their helper keys at hand.

local layout = require('layout')
local protocol = require('protocol')

local patterns = {}

function patterns.open(keys)
  return { queue = keys[1], base = keys[2] }
end

-- At maxmemory Redis refuses a script's writes only until one has succeeded. Consumers must keep
-- working then, since they are what frees the memory.
function patterns.allowWritesWhenFull(pattern)
  redis.call('DEL', pattern.base)
end

-- Does the same, and finds out whether Redis is full: this write changes nothing, but can be refused.
function patterns.isRedisFull(pattern)
  local refusal = redis.pcall('SET', pattern.base, '', 'XX')
  refusal = refusal and refusal.err
  if refusal then
    patterns.allowWritesWhenFull(pattern)
  end
  return refusal and string.find(refusal, 'OOM') ~= nil or nil
end

-- Records the pattern's mode, in case Redis has lost it, and refuses a process in another.
function patterns.claimMode(pattern, source)
  local refuse, mode = require('store/commands').refuse, source.mode
  local actualType = redis.call('TYPE', pattern.queue).ok
  if actualType ~= 'none' and actualType ~= source.keyType then
    refuse(
      'its key holds a ' .. actualType .. ', and mode "' .. mode .. '" needs a ' .. source.keyType
    )
  end
  local agreed = redis.call('GET', pattern.base .. layout.mode)
  if not agreed then
    redis.call('SET', pattern.base .. layout.mode, mode)
  elseif agreed ~= mode then
    refuse('other processes use it in mode "' .. agreed .. '", and this one in "' .. mode .. '"')
  end
end

-- Default retention is for a stream that we began. What was there before us is another system's.
function patterns.claimHistory(pattern, source)
  local infoKey = pattern.base .. layout.info
  local known = redis.call('HMGET', infoKey, protocol.info.isOurs, protocol.info.isForeign)
  if not (known[1] or known[2]) then
    local owner = source.hasHistory(pattern) and protocol.info.isForeign or protocol.info.isOurs
    redis.call('HSET', infoKey, owner, 1)
  end
end

return patterns
