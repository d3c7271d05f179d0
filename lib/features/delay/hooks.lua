-- Holds messages back until they are due. Most scripts load this, so the work is in delayed.lua.
--
-- extras.delay  { channel, hasUndelayed, sendersNow, values }, with the `tuple` of index.ts for each delayed message

local keys = require('features/delay/keys')
local protocol = require('protocol')
local tuple = require('features/delay/tuple')

local delay = {}

function delay.timerKey(pattern)
  return pattern.base .. keys.delayed
end

function delay.releaseDue(pattern, bytes)
  local delayed = require('features/delay/delayed')
  -- Appending a message costs as much as reading it, so the fetch that follows takes no more than this.
  return delayed.promote(pattern, delay.timerKey(pattern), bytes) > 0 and delayed.MAX_PROMOTED
    or nil
end

function delay.wrapStore(part, extras, store)
  local request, at = extras.delay, 0
  -- What is already due goes first, even if every consumer is busy or away.
  if (not request or request.hasUndelayed) and redis.call('EXISTS', delay.timerKey(part)) == 1 then
    delay.releaseDue(part, 1024 * 1024)
  end
  if not request then
    return store
  end
  local values, clock, delayed =
    request.values, require('store/clock'), require('features/delay/delayed')
  local later = {}
  part.later = later
  return function(_, ...)
    if values[at + tuple.field.place] ~= part.place then
      return store(part, ...)
    end
    local id, isNamed = values[at + tuple.field.id], values[at + tuple.field.isNamed]
    local date = values[at + tuple.field.deliverAt]
    local dueAt = date and clock.ofDate(part, date, request.sendersNow)
      or clock.now(part) + values[at + tuple.field.delayMs] + 1
    at = at + tuple.length
    if isNamed and delayed.has(delay.timerKey(part), id) then
      return protocol.skipped
    end
    later[#later + 1] = { id, dueAt, cmsgpack.pack({ ... }) }
    return ''
  end
end

function delay.finishPart(part, extras)
  local later = part.later or {}
  local dueInMs = later[1]
    and require('features/delay/delayed').addAll(part, delay.timerKey(part), later)
  if dueInMs then
    redis.pcall('PUBLISH', extras.delay.channel, cjson.encode({ kind = 'due', inMs = dueInMs }))
  end
end

function delay.survey(pattern, counts)
  counts.delayed = redis.call('ZCARD', delay.timerKey(pattern))
  counts.due =
    redis.call('ZCOUNT', delay.timerKey(pattern), '-inf', require('store/clock').peek(pattern))
end

return delay
