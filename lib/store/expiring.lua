-- Keys that last for a window of time. They have no TTL, since a volatile-* policy would evict them.
--
-- A value ends with the steady time at which it expires. One that does not is of format 1, and has a
-- TTL. The sorted set of expiries lists their names in batches, scored by when to look at them next.
-- receipts.lua has members there too.

local clock = require('store/clock')
local commands = require('store/commands')
local layout = require('layout')

local expiring = {}

local call, digits = redis.call, commands.digits

-- Twice what one script can add, so that sweeping keeps up.
local MAX_SWEPT, BATCHES_PER_READ = 2000, 16
local MAX_BATCH = 500

local function split(value)
  local text, expiresAt = string.match(value, '^(.-),?(%d%d%d%d%d%d%d%d%d%d%d%d+)$')
  return text or value, tonumber(expiresAt)
end

-- Takes what GET gave, and returns the key's text unless it is missing or has expired.
function expiring.open(pattern, value)
  if not value then
    return nil
  end
  local text, expiresAt = split(value)
  return (not expiresAt or expiresAt > clock.now(pattern)) and text or nil
end

-- Sets the keys `prefix .. name`, each with its text if there are `texts`. They are first looked at
-- after `lookInMs`, which may be short of a window that is likely to be shortened.
function expiring.set(pattern, prefix, names, windowMs, lookInMs, texts)
  local now = clock.now(pattern)
  local expiresAt, lookAt = digits(now + windowMs), digits(now + math.min(lookInMs, windowMs))
  for first = 1, #names, MAX_BATCH do
    local batch = { unpack(names, first, math.min(first + MAX_BATCH - 1, #names)) }
    call('ZADD', pattern.base .. layout.expiries, 'LT', lookAt, cmsgpack.pack(prefix, batch))
  end
  for index = 1, #names do
    call('SET', prefix .. names[index], texts and texts[index] .. ',' .. expiresAt or expiresAt)
  end
end

-- Returns how many keys the batch named.
local function sweepBatch(pattern, expiriesKey, batch, now)
  local prefix, names, keepMs = cmsgpack.unpack(batch)
  if keepMs then
    require('store/receipts').review(pattern, prefix, names, keepMs)
    return call('ZREM', expiriesKey, batch)
  end
  local keys, expired, lasting, lookAt = {}, {}, {}, 0
  for index = 1, #names do
    keys[index] = prefix .. names[index]
  end
  for index, value in ipairs(call('MGET', unpack(keys))) do
    local expiresAt = value and (tonumber(value) or select(2, split(value))) or 0
    if expiresAt > now then
      lasting[#lasting + 1], lookAt = names[index], math.max(lookAt, expiresAt)
    elseif expiresAt > 1 then
      expired[#expired + 1] = keys[index]
    end
  end
  commands.callSliced(expired, 'DEL')
  if lasting[1] then
    call('ZADD', expiriesKey, digits(lookAt), cmsgpack.pack(prefix, lasting))
  end
  if #lasting < #names then
    call('ZREM', expiriesKey, batch)
  end
  return #names
end

-- Deletes some of the keys that have expired. Returns the milliseconds until there is more to do, if ever.
function expiring.sweep(pattern)
  local expiriesKey, left = pattern.base .. layout.expiries, MAX_SWEPT
  while left > 0 do
    local lookAt = commands.firstScore(expiriesKey)
    local now = lookAt and clock.now(pattern)
    if not lookAt or lookAt > now then
      return lookAt and lookAt - now
    end
    local due =
      call('ZRANGEBYSCORE', expiriesKey, '-inf', digits(now), 'LIMIT', 0, BATCHES_PER_READ)
    for _, batch in ipairs(due) do
      -- A batch costs about as much as four more keys.
      left = left - (left > 0 and sweepBatch(pattern, expiriesKey, batch, now) + 4 or 0)
    end
  end
  return 0
end

return expiring
