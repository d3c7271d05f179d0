-- Looks after the group's other consumers: recovers what the dead ones held, and forgets them.

local commands = require('store/commands')
local layout = require('layout')
local reader = require('mode/reader')

local peers = {}

local call, now = redis.call, commands.now

local function holdsAnything(group, consumer)
  return call('EXISTS', group.heldPrefix .. consumer) == 1 or reader.holdsAny(group, consumer)
end

local function isSubscribed(group, consumer)
  local reply = redis.pcall('PUBSUB', 'NUMSUB', group.presencePrefix .. consumer)
  return not commands.errorIn(reply) and reply[2] > 0
end

-- Does nothing while the consumer holds a message.
function peers.remove(group, consumer)
  if not holdsAnything(group, consumer) then
    reader.forget(group, consumer)
    call('ZREM', group.consumersKey, consumer)
  end
end

local function leaseEndsOf(group)
  local members, leaseEnds = call('ZRANGE', group.consumersKey, 0, -1, 'WITHSCORES'), {}
  for index = 1, #members, 2 do
    leaseEnds[members[index]] = tonumber(members[index + 1])
  end
  return leaseEnds
end

-- Puts peers, isContested and claimFrom in `summary`. Returns whether to go on soon.
function peers.check(group, request, recovery, summary)
  local leaseEnds, absent = leaseEndsOf(group), commands.setOf(request.absent)
  local others, departed, longestLeaseMs = {}, {}, group.leaseMs
  for consumer in pairs(absent) do
    if call('EXISTS', group.groupBase .. layout.unseen .. consumer) == 1 then
      absent[consumer] = nil
    else
      recovery.takeFrom(consumer, 0)
      departed[#departed + 1] = consumer
    end
  end
  for consumer, leaseEnd in pairs(leaseEnds) do
    if consumer ~= group.consumer and not absent[consumer] then
      others[#others + 1] = consumer
      longestLeaseMs = math.max(longestLeaseMs, leaseEnd - now())
    end
  end
  for _, consumer in ipairs(others) do
    if request.leasesApply and leaseEnds[consumer] < now() then
      recovery.takeFrom(consumer, longestLeaseMs)
      departed[#departed + 1] = not isSubscribed(group, consumer) and consumer or nil
    end
    summary.isContested = summary.isContested or holdsAnything(group, consumer)
  end

  local hasFoundExpired
  if request.leasesApply then
    summary.claimFrom, hasFoundExpired =
      reader.reclaimExpired(group, longestLeaseMs, request.claimFrom, recovery)
  end
  for _, consumer in ipairs(departed) do
    peers.remove(group, consumer)
  end
  local memberCount = #others
  summary.isContested = reader.findStrangers(group, leaseEnds, request.refCount, others)
    or summary.isContested
  for index = memberCount + 1, request.leasesApply and #others or 0 do
    reader.reclaim(group, others[index], longestLeaseMs, recovery)
  end
  summary.peers = others[1] and others
  return hasFoundExpired
end

return peers
