--@include redis/lua/group
--@include modes/streams/source
--@include modes/streams/retention
-- A consumer group. What a consumer holds is its part of the pending list, and an entry's idle time
-- is its lease.

-- The idle time that marks a dead consumer's entries: longer than any lease.
local ABANDONED_MS = 2 ^ 32
local MAX_PENDING_READ = 100000

local group

local function ownGroup()
  if not group then
    for _, candidate in ipairs(allGroups()) do
      group = candidate.name == spec.group and candidate or group
    end
  end
  if not group then
    call('XGROUP', 'CREATE', queue, spec.group, spec.startId, 'MKSTREAM')
    report('created', 1)
    return ownGroup()
  end
  return group
end

source.join, source.trim, source.mostEntries = ownGroup, trimHistory, math.huge

function source.cursor()
  return ownGroup()['last-delivered-id']
end

function source.hasUnannounced()
  return false
end

function source.read(count)
  local reply = redis.pcall('XREADGROUP', 'GROUP', spec.group, me, 'COUNT', count, 'STREAMS', queue, '>')
  group = nil
  if reply and reply.err then
    if not string.find(reply.err, 'NOGROUP') then
      error(reply.err, 0)
    end
    ownGroup()
    return source.read(count)
  end
  return reply and reply[1][2] or {}
end

function source.finish(refs, first, last)
  for from = first, last, MAX_ARGUMENTS do
    call('XACK', queue, spec.group, unpack(refs, from, min(from + MAX_ARGUMENTS - 1, last)))
  end
end

local function pending(consumer, from, to, count)
  ownGroup()
  return call('XPENDING', queue, spec.group, from, to, count, consumer)
end

function source.holds(ref)
  return #pending(me, ref, ref, '1') == 1
end

function source.holdsAny(consumer)
  return ownGroup().pending > 0 and #pending(consumer, '-', '+', 1) == 1
end

function source.fields(ref)
  local entry = call('XRANGE', queue, ref, ref, 'COUNT', '1')[1]
  return entry and entry[2]
end

-- XCLAIM takes an entry from whoever has it, so `refs` must come from XPENDING in the same script.
local function setIdle(consumer, refs, idleMs)
  local kept = 0
  for first = 1, #refs, MAX_ARGUMENTS do
    local slice = { unpack(refs, first, min(first + MAX_ARGUMENTS - 1, #refs)) }
    slice[#slice + 1], slice[#slice + 2], slice[#slice + 3] = 'IDLE', idleMs, 'JUSTID'
    kept = kept + #call('XCLAIM', queue, spec.group, consumer, 0, unpack(slice))
  end
  -- From Redis 7 on, XCLAIM drops an entry that was deleted from the stream.
  report('deleted', #refs - kept)
end

function source.ownRefs()
  local refs = {}
  for index, row in ipairs(pending(me, '-', '+', MAX_PENDING_READ)) do
    refs[index] = row[1]
  end
  return refs
end

-- Renews those of `refs` that are still this consumer's, and returns any others.
function source.renew(refs)
  local idleOf, stale, lost = {}, {}, {}
  -- Sorted as text, they nearly always lie between the times of the first and the last.
  for _, row in ipairs(pending(me, string.match(refs[1], '%d+'), string.match(refs[#refs], '%d+'), #refs * 2)) do
    idleOf[row[1]] = row[3]
  end
  for _, ref in ipairs(refs) do
    local idleMs = idleOf[ref] or source.holds(ref) and math.huge
    lost[#lost + 1] = not idleMs and ref or nil
    -- Most entries are young and will be done before the next renewal; they need no write.
    stale[#stale + 1] = idleMs and idleMs > spec.leaseMs / 30 and ref or nil
  end
  setIdle(me, stale, 0)
  return lost[1] and lost
end

-- Ages a dead consumer's entries, for XAUTOCLAIM to take. A silent one's age by themselves.
function source.abandon(consumer, isAbsent, recovery)
  if isAbsent and not recovery.budget.isSpent() then
    local refs = {}
    for index, row in ipairs(pending(consumer, '-', '+', recovery.budget.messages + 1)) do
      refs[index] = row[1]
    end
    setIdle(consumer, refs, ABANDONED_MS)
  end
end

-- Returns the cursor to go on from, or nil once the whole pending list has been seen.
function source.reclaim(idleMs, cursor, recovery)
  if ownGroup().pending == 0 then
    return nil
  end
  -- A page can be empty long before the end: each looks at only ten times COUNT entries.
  for _ = 1, 200 do
    if recovery.budget.isSpent() then
      break
    end
    local count = min(recovery.budget.nextRead(), 32)
    local page = call('XAUTOCLAIM', queue, spec.group, me, idleMs or ABANDONED_MS, cursor, 'COUNT', count, 'JUSTID')
    recovery.parkClaimed(page[2])
    report('deleted', page[3] and #page[3] or 0)
    cursor = page[1]
    if cursor == '0-0' then
      return nil
    end
  end
  return cursor
end

-- DELCONSUMER discards pending entries, so the caller has checked that there are none.
function source.forget(consumer)
  ownGroup()
  call('XGROUP', 'DELCONSUMER', queue, spec.group, consumer)
end

-- Looks after consumers that are not in `members`, such as other programs'. Returns whether anyone
-- else holds an entry.
function source.inspect(members, ownCount, peers)
  local alone = ownGroup().consumers <= 1 and group.pending == 0
  for _, values in ipairs(alone and {} or call('XINFO', 'CONSUMERS', queue, spec.group)) do
    local consumer = named(values)
    if not members[consumer.name] then
      if consumer.pending > 0 then
        peers[#peers + 1] = consumer.name
      elseif consumer.idle > spec.leaseMs then
        source.forget(consumer.name)
      end
    end
  end
  return group.pending > ownCount
end
