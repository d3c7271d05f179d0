-- Looks after the group's other consumers: recovers what the dead ones held, and forgets them.
--
-- Neither a missing subscription nor an expired lease is enough to take a consumer's work. The caller
-- must also have watched that lease go without renewal, by its own timer; see silences.ts.

local commands = require('store/commands')
local presence = require('store/presence')
local protocol = require('protocol')
local reader = require('mode/reader')

local peers = {}

local call, max, min, now = redis.call, math.max, math.min, commands.now

-- A live consumer that holds anything renews at least twice in this time.
local CONFIRM_MS = 2000
-- A lease that ends too late, since the clock has gone back, is shortened and marked by this fraction.
-- The idle times of its entries are then of no use.
local SHORTENED = 0.5

local function holdsAnything(group, consumer)
  return call('EXISTS', group.heldPrefix .. consumer) == 1 or reader.holdsAny(group, consumer)
end
peers.holdsAnything = holdsAnything

-- Does nothing while the consumer holds a message.
function peers.remove(group, consumer)
  if not holdsAnything(group, consumer) then
    reader.forget(group, consumer)
    call('ZREM', group.consumersKey, consumer)
    presence.forget(group, consumer)
  end
end

local function leaseEndsOf(group)
  local members, leaseEnds = call('ZRANGE', group.consumersKey, 0, -1, 'WITHSCORES'), {}
  for index = 1, #members, 2 do
    leaseEnds[members[index]] = tonumber(members[index + 1])
  end
  -- A peer of format 1 drops a dead member without seeing the list elements that it held.
  for name in pairs(presence.all(group)) do
    if not leaseEnds[name] and holdsAnything(group, name) then
      call('ZADD', group.consumersKey, 0, name)
      leaseEnds[name] = 0
    elseif not leaseEnds[name] then
      presence.forget(group, name)
    end
  end
  return leaseEnds
end

-- Returns how long a peer's entries must have been idle to be taken, if they may be. Otherwise the
-- second result is how long until that can be confirmed, if there is a suspicion.
local function judge(request, peer)
  local watched = request.silences[peer.name]
  local silentMs = watched and watched.leaseEnd == peer.leaseEnd and watched.silentMs or 0
  local unconfirmedMs = peer.isHolding and min(CONFIRM_MS, peer.leaseMs) - silentMs or 0
  if peer.hasEnded and unconfirmedMs <= 0 then
    return 0
  elseif request.leasesApply and silentMs >= peer.leaseMs + CONFIRM_MS then
    -- Whatever Redis's clock, and with it the idle times, may say.
    return 0
  elseif peer.hasEnded or peer.leaseEnd < now() and request.leasesApply and request.trustsClock then
    local idleMs = peer.leaseEnd % 1 == SHORTENED and 0 or peer.leaseMs
    return unconfirmedMs <= 0 and idleMs or nil, unconfirmedMs
  end
end

-- Puts peers, holders, isContested, isFirstMember, confirmInMs and claimFrom in `summary`. Returns
-- whether to go on soon.
function peers.check(group, request, recovery, summary)
  local leaseEnds, absent = leaseEndsOf(group), commands.setOf(request.absent)
  local others, departed, longestLeaseMs = {}, {}, group.leaseMs
  local mayClaimByIdleTime = request.leasesApply and request.trustsClock
  summary.isFirstMember, summary.holders = true, {}
  for name, leaseEnd in pairs(leaseEnds) do
    if name ~= group.consumer then
      local leaseMs = presence.of(group, name)
      local peer = {
        name = name,
        leaseEnd = leaseEnd,
        leaseMs = leaseMs or max(group.leaseMs, leaseEnd - now()),
        isHolding = holdsAnything(group, name),
        hasEnded = absent[name] and presence.hasEnded(group, name, request.runId),
      }
      if leaseEnd > now() + peer.leaseMs + protocol.clockToleranceMs then
        call(
          'ZADD',
          group.consumersKey,
          string.format('%.1f', now() + peer.leaseMs + SHORTENED),
          name
        )
      end
      local idleMs, unconfirmedMs = judge(request, peer)
      if idleMs then
        recovery.takeFrom(name, idleMs)
        departed[#departed + 1] = not presence.isSubscribed(group, name) and name or nil
      else
        summary.confirmInMs = unconfirmedMs and min(summary.confirmInMs or math.huge, unconfirmedMs)
          or summary.confirmInMs
        mayClaimByIdleTime = mayClaimByIdleTime and not (peer.isHolding and leaseEnd < now())
        summary.isFirstMember = summary.isFirstMember and not (leaseMs and name < group.consumer)
      end
      others[#others + 1] = not (idleMs and peer.hasEnded) and name or nil
      summary.holders[name] = peer.isHolding and leaseEnd or nil
      longestLeaseMs = max(longestLeaseMs, peer.leaseMs)
    end
  end
  -- A read that was under way may have given entries to one that has left.
  for name in pairs(absent) do
    if not leaseEnds[name] and presence.hasEnded(group, name, request.runId) then
      recovery.takeFrom(name, 0)
      departed[#departed + 1] = name
    end
  end

  local hasFoundExpired
  if mayClaimByIdleTime then
    summary.claimFrom, hasFoundExpired =
      reader.reclaimExpired(group, longestLeaseMs, request.claimFrom, recovery)
  end
  for _, consumer in ipairs(departed) do
    peers.remove(group, consumer)
  end
  local memberCount = #others
  summary.isContested = reader.findStrangers(group, leaseEnds, request.refCount, others)
    or next(summary.holders) ~= nil
  for index = memberCount + 1, mayClaimByIdleTime and #others or 0 do
    reader.reclaim(group, others[index], longestLeaseMs, recovery)
  end
  summary.peers = others[1] and others
  return hasFoundExpired
end

return peers
