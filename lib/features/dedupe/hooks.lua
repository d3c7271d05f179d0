-- Stores a message only if its id has not been seen within a window.
--
-- extras.dedupe  the `tuple` of index.ts for each message that has such an id

local dedupe = {}

local layout = require('layout')
local protocol = require('protocol')
local tuple = require('features/dedupe/tuple')

local call = redis.call

local seen, repeats = {}, 0

function dedupe.seenKey(pattern, id)
  return pattern.base .. ':seen:' .. id
end

function dedupe.wrapStore(_, extras, store)
  local values, at = extras.dedupe, 0
  if not values then
    return store
  end
  return function(batch, ...)
    if values[at + tuple.field.place] ~= batch.place then
      return store(batch, ...)
    end
    local seenKey, windowMs =
      dedupe.seenKey(batch, values[at + tuple.field.id]), values[at + tuple.field.windowMs]
    at = at + tuple.length
    local result = (seen[seenKey] or call('EXISTS', seenKey) == 1) and protocol.skipped
      or store(batch, ...)
    if result == protocol.skipped then
      repeats = repeats + 1
    else
      seen[seenKey] = windowMs
    end
    return result
  end
end

-- After all else, so that an id is never marked as seen without its message.
function dedupe.finishBatch(batch)
  if repeats > 0 then
    call('HINCRBY', batch.base .. layout.info, 'duplicates', repeats)
  end
  for seenKey, windowMs in pairs(seen) do
    call('SET', seenKey, '1', 'PX', windowMs)
  end
end

function dedupe.forgetId(pattern, id)
  call('DEL', dedupe.seenKey(pattern, id))
end

function dedupe.survey(pattern, counts)
  counts.duplicates = tonumber(call('HGET', pattern.base .. layout.info, 'duplicates')) or 0
end

return dedupe
