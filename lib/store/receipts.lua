-- Removes a producer's receipts once it has stored nothing for a while. With a TTL, eviction or a step of
-- the clock would take them while a resend may still come. They are listed among the expiries, by the
-- MessagePack values: their key, the last batch's number, and for how long to keep them.

local clock = require('store/clock')
local commands = require('store/commands')
local layout = require('layout')

local receipts = {}

local call = redis.call

function receipts.watch(pattern, key, sequence, keepMs)
  local lookAt = commands.digits(clock.now(pattern) + keepMs)
  call('ZADD', pattern.base .. layout.expiries, lookAt, cmsgpack.pack(key, sequence, keepMs))
end

function receipts.review(pattern, key, sequence, keepMs)
  local latest = tonumber(call('HGET', key, 'sequence'))
  if latest and latest ~= sequence then
    receipts.watch(pattern, key, latest, keepMs)
  else
    call('DEL', key)
  end
end

return receipts
