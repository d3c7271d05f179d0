-- What a missing subscription says of a consumer. Each member records the length of its lease, and the
-- run of Redis in which it has seen its own subscription counted: after a restart or a failover,
-- the subscriptions of the living are gone too.

local groups = require('store/group')
local layout = require('layout')
local protocol = require('protocol')

local presence = {}

local call = redis.call

local records

local function recordsOf(group)
  if not records then
    local found = call('HGETALL', group.groupBase .. layout.presence)
    records = {}
    for index = 1, #found, 2 do
      records[found[index]] = found[index + 1]
    end
  end
  return records
end
presence.all = recordsOf

-- Nothing if this user may not ask.
function presence.isSubscribed(group, consumer)
  local count = redis.pcall('PUBSUB', 'NUMSUB', group.presencePrefix .. consumer)[2]
  return count and count > 0
end

-- Returns a member's leaseMs, and its run of Redis or ''. Nothing for a member of format 1.
function presence.of(group, consumer)
  local leaseMs, runId = string.match(recordsOf(group)[consumer] or '', '^(%d+) (.*)$')
  return tonumber(leaseMs), runId
end

function presence.isWatchable(group, consumer)
  local _, runId = presence.of(group, consumer)
  return runId ~= '' and string.sub(consumer, -#protocol.watchable) == protocol.watchable
end

-- `runId` is the present one, and `isSubscribed` what this consumer believes of itself.
function presence.record(group, runId, isSubscribed)
  local provenIn = isSubscribed and runId or ''
  local _, recorded = presence.of(group, group.consumer)
  if provenIn ~= '' and provenIn ~= recorded then
    local isCounted = presence.isSubscribed(group, group.consumer)
    provenIn = isCounted and provenIn or ''
    groups.report(group, isCounted == nil and 'mayNotCount' or 'isNotCounted', isCounted and 0 or 1)
  end
  if provenIn ~= recorded then
    records[group.consumer] = string.format('%d %s', group.leaseMs, provenIn)
    call('HSET', group.groupBase .. layout.presence, group.consumer, records[group.consumer])
  end
end

-- Whether the consumer's subscription has ended in this run of Redis, as it does when a process dies.
function presence.hasEnded(group, consumer, runId)
  local provenIn = select(2, presence.of(group, consumer))
    or select(2, presence.of(group, group.consumer))
  return provenIn == runId and presence.isSubscribed(group, consumer) == false
end

function presence.forget(group, consumer)
  call('HDEL', group.groupBase .. layout.presence, consumer)
end

return presence
