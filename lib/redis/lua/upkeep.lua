--@include redis/lua/membership
--@include redis/lua/recovery
-- A consumer's chores: join, renew leases, recover what dead consumers held, and trim history.
--
-- ARGV[2]  JSON: an UpkeepRequest, with { refCount, leasesApply, claimFrom, isShortOfMemory, isUnseen, completed }
-- Returns  JSON: { lostRefs, lostLines, peers, reclaimed, isUnfinished, isContested, isFull, ... }

local request = cjson.decode(ARGV[2])
local held, result = request.held, {}

-- A consumer that is stalled, or that cannot subscribe, as at maxmemory, says so about once a second.
local MARK_MS = 3000

local function holdsAnything(consumer)
  return call('EXISTS', heldKey(consumer)) == 1 or source.holdsAny(consumer)
end

local function remove(consumer)
  if not holdsAnything(consumer) then
    source.forget(consumer)
    call('ZREM', consumersKey, consumer)
  end
end

local function isSubscribed(consumer)
  local reply = redis.pcall('PUBSUB', 'NUMSUB', spec.presencePrefix .. consumer)
  return not failed(reply) and reply[2] > 0
end

-- This write changes nothing, but as the script's first it shows whether Redis is full.
local probe = failed(redis.pcall('SET', stem, '', 'XX'))
if probe then
  result.isFull = string.find(probe, 'OOM') ~= nil
  allowWritesWhenFull()
end
renewMembership()
countCompleted(request.completed)
if request.isUnseen then
  call('SET', unseenKey(me), '1', 'PX', MARK_MS)
end
if request.isStalled then
  call('SET', stalledKey(me), '1', 'PX', MARK_MS)
end

if #held.refs > 0 then
  result.lostRefs = source.renew(held.refs)
end
if request.releaseStrays then
  recovery.releaseStrays(held, source.ownRefs())
end
if #held.lines > 0 then
  result.lostLines = missingFrom(call('HKEYS', heldKey(me)), held.lines)
end

local members, leaseEnds = call('ZRANGE', consumersKey, 0, -1, 'WITHSCORES'), {}
local absent, peers, departed, longestLeaseMs = setOf(request.absent), {}, {}, spec.leaseMs
for index = 1, #members, 2 do
  leaseEnds[members[index]] = tonumber(members[index + 1])
end
for consumer in pairs(absent) do
  if call('EXISTS', unseenKey(consumer)) == 1 then
    absent[consumer] = nil
  else
    recovery.takeFrom(consumer, 0)
    departed[#departed + 1] = consumer
  end
end
for consumer, leaseEnd in pairs(leaseEnds) do
  if consumer ~= me and not absent[consumer] then
    peers[#peers + 1] = consumer
    longestLeaseMs = max(longestLeaseMs, leaseEnd - now())
  end
end
for _, consumer in ipairs(peers) do
  if request.leasesApply and leaseEnds[consumer] < now() then
    recovery.takeFrom(consumer, longestLeaseMs)
    departed[#departed + 1] = not isSubscribed(consumer) and consumer or nil
  end
  result.isContested = result.isContested or holdsAnything(consumer)
end

local isSweepRewarding
if request.leasesApply then
  result.claimFrom, isSweepRewarding = source.sweep(longestLeaseMs, request.claimFrom, recovery)
end
for _, consumer in ipairs(departed) do
  remove(consumer)
end
local memberCount = #peers
result.isContested = source.inspect(leaseEnds, request.refCount, peers) or result.isContested
for index = memberCount + 1, request.leasesApply and #peers or 0 do
  source.abandon(peers[index], longestLeaseMs, recovery)
end

local isShort = result.isFull or request.isShortOfMemory
local hasMoreToTrim = (request.trim or isShort) and source.trim(isShort)
result.isUnfinished = recovery.budget.isSpent() or isSweepRewarding or hasMoreToTrim
if request.leave then
  remove(me)
end

lines.announce()
result.wakeInMs = source.hasUnannounced() and 0 or lines.nextDue()
result.reclaimed, result.cursor = recovery.reclaimed, source.cursor()
result.hasRequests = call('EXISTS', stem .. ':requests') == 1 or nil
result.peers = #peers > 0 and peers or nil
result.incidents = next(incidents) and incidents
return cjson.encode(result)
