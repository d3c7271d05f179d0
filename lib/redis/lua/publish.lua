--@include redis/lua/delayed
-- Stores a producer's batch. Its receipt is kept for a while, so a resend stores nothing twice.
--
-- ARGV[1]    JSON: { producer, sequence, after?, slot, rememberMs, channel, hasUndelayed, shapes, extras }
--            shapes[i] is how many values message i has. If negative, they are a stream envelope's
--            payload and meta, whose field names are added here: each argument costs time.
--            extras has five values for each message that is deduplicated or delayed: its index, id,
--            dedupeMs, delayMs and deliverAt, with -1 for what it lacks.
-- ARGV[2..]  the values of all messages
-- Returns    the ids that the source gave, separated by spaces; a leading "+" marks a new producer

local batch = cjson.decode(ARGV[1])
local receiptsKey = stem .. ':sent:' .. batch.producer
local stored = tonumber(call('HGET', receiptsKey, 'sequence'))

if stored and stored >= batch.sequence then
  -- Being a write, this also gives a WAIT that follows something to wait for.
  call('PEXPIRE', receiptsKey, batch.rememberMs)
  return call('HGET', receiptsKey, batch.slot)
end
if batch.after and (stored or 0) < batch.after then
  return redis.error_reply('TRYAGAIN the batch before this one was not stored')
end
if not stored or #batch.extras > 0 then
  claimMode(source.mode, source.keyType)
  call('HSET', stem .. ':info', 'written', 1)
end

-- What is already due goes first, even if every consumer is busy or away.
if batch.hasUndelayed and call('EXISTS', delayedKey) == 1 then
  delayed.promote(1024 * 1024)
end

local function fieldsAt(first, shape)
  if shape == -1 then
    return MARKER, ARGV[first]
  elseif shape == -2 then
    return MARKER, ARGV[first], 'meta', ARGV[first + 1]
  end
  return unpack(ARGV, first, first + shape - 1)
end

local ids, later, seen, first, nextExtra = {}, {}, {}, 2, 1
local shapes, extras, append = batch.shapes, batch.extras, source.append
for index = 1, #shapes do
  local shape = shapes[index]
  if extras[nextExtra] ~= index then
    ids[index] = append(fieldsAt(first, shape))
  else
    local id, dedupeMs, delayMs, deliverAt = unpack(extras, nextExtra + 1, nextExtra + 4)
    local seenKey = dedupeMs >= 0 and stem .. ':seen:' .. id
    local dueAt = deliverAt >= 0 and deliverAt or delayMs >= 0 and now() + delayMs + 1
    ids[index], nextExtra = '', nextExtra + 5
    if not (seenKey and (seen[seenKey] or call('EXISTS', seenKey) == 1)) then
      if not dueAt then
        append(fieldsAt(first, shape))
      elseif not (seenKey and delayed.has(id)) then
        later[#later + 1] = { id, dueAt, cmsgpack.pack({ fieldsAt(first, shape) }) }
      end
      if seenKey then
        seen[seenKey] = digits(dedupeMs)
      end
    end
  end
  first = first + (shape < 0 and -shape or shape)
end

local dueInMs = #later > 0 and delayed.addAll(later)
if dueInMs then
  redis.pcall('PUBLISH', batch.channel, cjson.encode({ kind = 'due', inMs = dueInMs }))
end
-- Last, so that an id is never marked as seen without its message.
for seenKey, dedupeMs in pairs(seen) do
  call('SET', seenKey, '1', 'PX', dedupeMs)
end

local receipt = table.concat(ids, ' ')
call('HSET', receiptsKey, 'sequence', batch.sequence, batch.slot, receipt)
call('PEXPIRE', receiptsKey, batch.rememberMs)
return stored and receipt or '+' .. receipt
