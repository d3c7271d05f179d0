--@include source
-- Stores a producer's batch. Its receipt is kept for a while, so a resend stores nothing twice.
-- A single request waits for all of this, so the usual batch decodes little and defines few functions.
--
-- ARGV[1..5]  the producer, the batch's number, that of the batch it must follow or 0, the field for
--             its receipt, and for how many milliseconds to keep that
-- ARGV[6]     JSON: how many values each message has. If negative, they are a stream envelope's
--             payload and meta, whose field names are added here: each argument costs time.
--             -3 stands for a request, which has both.
-- ARGV[7]     the request of publish-extras.lua, or '' if no message is deduplicated or delayed
-- ARGV[8]     the last deadline of the batch's requests, or '' if it has none
-- ARGV[9..]   the values of all messages
-- Returns     the ids that the source gave, separated by spaces; a leading "+" marks a new producer

local producer, sequence, after, slot, rememberMs, shapesJson, extrasJson, deadline = unpack(ARGV, 1, 8)
local receiptsKey = stem .. ':sent:' .. producer
local stored, lastRun = unpack(call('HMGET', receiptsKey, 'sequence', 'run'))
stored = tonumber(stored) or 0

if stored >= tonumber(sequence) then
  -- Being a write, this also gives a WAIT that follows something to wait for.
  call('PEXPIRE', receiptsKey, rememberMs)
  return call('HGET', receiptsKey, slot)
end
if stored < tonumber(after) then
  return redis.error_reply('TRYAGAIN the batch before this one was not stored')
end

local store, finish = source.append, nil
if stored == 0 or extrasJson ~= '' or call('EXISTS', delayedKey) == 1 then
  --@include redis/lua/publish-extras
  store, finish = extras.store, extras.finish
end

local ids, shapes, values, first = {}, cjson.decode(shapesJson), ARGV, 9
for index = 1, #shapes do
  local shape = shapes[index]
  if shape == -1 then
    ids[index] = store(MARKER, values[first])
    first = first + 1
  elseif shape < 0 then
    ids[index] = store(MARKER, values[first], 'meta', values[first + 1])
    first = first + 2
  else
    ids[index] = store(unpack(values, first, first + shape - 1))
    first = first + shape
  end
end
if finish then
  finish()
end

if deadline ~= '' then
  --@include redis/lua/publish-requests
end

local receipt = table.concat(ids, ' ')
call('HSET', receiptsKey, 'sequence', sequence, slot, receipt, 'run', lastRun or '')
call('PEXPIRE', receiptsKey, rememberMs)
return stored > 0 and receipt or '+' .. receipt
