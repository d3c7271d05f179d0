--@include redis/lua/delayed
-- The part of publish.lua for a producer's first batch, for deduplication and for delays.
--
-- request  { channel, hasUndelayed, terms }
--          `terms` has five values for each message that is deduplicated or delayed: its place in the
--          batch, id, dedupeMs, delayMs and deliverAt, with -1 for what it lacks.

local request = extrasJson ~= '' and cjson.decode(extrasJson) or { hasUndelayed = true, terms = {} }
local extras, terms, append = {}, request.terms, source.append
local later, seen, place, nextTerm, repeats = {}, {}, 0, 1, 0

if stored == 0 or #terms > 0 then
  claimMode(source.mode, source.keyType)
  -- Default retention is for a stream that we began. What was there before us is another system's.
  local known = call('HMGET', stem .. ':info', 'written', 'foreign')
  if not (known[1] or known[2]) then
    call('HSET', stem .. ':info', source.hasHistory() and 'foreign' or 'written', 1)
  end
end
-- What is already due goes first, even if every consumer is busy or away.
if request.hasUndelayed and call('EXISTS', delayedKey) == 1 then
  delayed.promote(1024 * 1024)
end

-- Takes the fields of the batch's next message, and returns the id that the source gave it, or "="
-- for a repeat.
function extras.store(...)
  place = place + 1
  if terms[nextTerm] ~= place then
    return append(...)
  end
  local id, dedupeMs, delayMs, deliverAt = unpack(terms, nextTerm + 1, nextTerm + 4)
  local seenKey = dedupeMs >= 0 and stem .. ':seen:' .. id
  local dueAt = deliverAt >= 0 and deliverAt or delayMs >= 0 and now() + delayMs + 1
  nextTerm = nextTerm + 5
  if seenKey and (seen[seenKey] or call('EXISTS', seenKey) == 1 or dueAt and delayed.has(id)) then
    repeats = repeats + 1
    return '='
  end
  if dueAt then
    later[#later + 1] = { id, dueAt, cmsgpack.pack({ ... }) }
  else
    append(...)
  end
  if seenKey then
    seen[seenKey] = digits(dedupeMs)
  end
  return ''
end

function extras.finish()
  if repeats > 0 then
    call('HINCRBY', stem .. ':info', 'duplicates', repeats)
  end
  local dueInMs = #later > 0 and delayed.addAll(later)
  if dueInMs then
    redis.pcall('PUBLISH', request.channel, cjson.encode({ kind = 'due', inMs = dueInMs }))
  end
  -- Last, so that an id is never marked as seen without its message.
  for seenKey, dedupeMs in pairs(seen) do
    call('SET', seenKey, '1', 'PX', dedupeMs)
  end
end
