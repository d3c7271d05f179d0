-- The stream, as the admin sees it. Unlike a consumer, the admin never creates a group.

local info = require('store/streams/info')
local streamIds = require('wire/stream-ids')

local inspector = {}

local call = redis.call

-- Other programs hold no lease, so their consumers count as live while they have read this lately.
local FOREIGN_IDLE_MS = 60000
local KNOWN_TRUE_LAG_VERSION = 0x080800

-- Redis 7 and Valkey leave `lag` too high for good once an unread entry has been trimmed.
local function trustedLag(own, stream)
  local isIntact = stream['entries-added'] == stream.length
  return (isIntact or (redis.REDIS_VERSION_NUM or 0) >= KNOWN_TRUE_LAG_VERSION) and own.lag
end

local function countForeignConsumers(group)
  local count = 0
  for _, values in ipairs(call('XINFO', 'CONSUMERS', group.queue, group.name)) do
    count = count + (info.named(values).idle < FOREIGN_IDLE_MS and 1 or 0)
  end
  return count
end

-- Adds the entries that the group has not read or not acknowledged. Where their number takes a walk
-- over the stream, `uncounted` says which part.
function inspector.measure(group, counts, noteTime, _, isForeign)
  local own = info.ofGroup(group)
  local cursor = own and own['last-delivered-id'] or '0-0'
  if own and own.pending > 0 then
    counts.running = counts.running + own.pending
    counts.holdsEntries = true
    noteTime(streamIds.timeOf(call('XPENDING', group.queue, group.name)[2]))
  end
  counts.foreignConsumers = own and isForeign and countForeignConsumers(group) or nil

  local unread = call('XRANGE', group.queue, '(' .. cursor, '+', 'COUNT', 1)[1]
  if not unread then
    return
  end
  counts.holdsEntries = true
  noteTime(streamIds.timeOf(unread[1]))
  local stream = info.named(call('XINFO', 'STREAM', group.queue))
  local first, last = stream['first-entry'][1], stream['last-entry'][1]
  local count = unread[1] == first and stream.length or trustedLag(own, stream)
  if count then
    counts.waiting = counts.waiting + count
  else
    counts.uncounted = { first = first, cursor = cursor, last = last, length = stream.length }
  end
end

function inspector.dropConsumer() end

function inspector.dropGroup(group)
  if info.ofGroup(group) then
    call('XGROUP', 'DESTROY', group.queue, group.name)
  end
end

return inspector
