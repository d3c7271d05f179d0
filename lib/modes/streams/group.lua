--@include redis/lua/group
--@include modes/streams/source
--@include modes/streams/info
--@include modes/streams/retention
-- A consumer group. What a consumer holds is its part of the pending list, and an entry's idle time
-- is its lease.

local MAX_PENDING_READ = 100000
-- XAUTOCLAIM looks at ten times COUNT entries, and takes over a microsecond for each.
local SWEEP_PAGES, SWEEP_COUNT = 6, 16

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
    report('inherited', spec.startId == '0' and call('XLEN', queue) or 0)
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

local function readGroup(count, ...)
  local reply = redis.pcall('XREADGROUP', 'GROUP', spec.group, me, 'COUNT', digits(count), ...)
  group = nil
  if reply and reply.err then
    if not string.find(reply.err, 'NOGROUP') then
      error(reply.err, 0)
    end
    ownGroup()
    return readGroup(count, ...)
  end
  return reply and reply[1][2] or {}
end

function source.read(count)
  return readGroup(count, 'STREAMS', queue, '>')
end

-- Calls `move` with a function like `source.read`, and `move` stores elsewhere all that it reads.
-- Those entries become pending only if it fails, which spares an insert and an ACK for each.
function source.moveOut(move)
  -- Claims nothing. An ACL that forbids the rescue below has to stop the script before it reads.
  ownGroup()
  call('XCLAIM', queue, spec.group, me, '0', '0-0', 'JUSTID')
  local reads = {}
  local isMoved, failure = pcall(move, function(count)
    reads[#reads + 1] = readGroup(count, 'NOACK', 'STREAMS', queue, '>')
    return reads[#reads]
  end)
  if not isMoved then
    for _, entries in ipairs(reads) do
      for _, entry in ipairs(entries) do
        call('XCLAIM', queue, spec.group, me, '0', entry[1], 'FORCE', 'JUSTID')
      end
    end
    error(failure, 0)
  end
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
local function resetIdle(refs)
  local kept = 0
  for first = 1, #refs, MAX_ARGUMENTS do
    local slice = { unpack(refs, first, min(first + MAX_ARGUMENTS - 1, #refs)) }
    slice[#slice + 1] = 'JUSTID'
    kept = kept + #call('XCLAIM', queue, spec.group, me, 0, unpack(slice))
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
  resetIdle(stale)
  return lost[1] and lost
end

-- Adds the refs that it gets to `claimed`, and returns the cursor to go on from.
local function claim(idleMs, cursor, count, claimed)
  local page = call('XAUTOCLAIM', queue, spec.group, me, digits(idleMs), cursor, 'COUNT', digits(count), 'JUSTID')
  for _, ref in ipairs(page[2]) do
    claimed[#claimed + 1] = ref
  end
  report('deleted', page[3] and #page[3] or 0)
  return page[1]
end

-- Takes a consumer's entries that have been idle for `idleMs`. Each claim starts at one of them, so
-- the time does not depend on how much other consumers hold.
function source.abandon(consumer, idleMs, recovery)
  ownGroup()
  while not recovery.budget.isSpent() do
    local count, claimed = recovery.budget.nextRead(), {}
    local rows = call('XPENDING', queue, spec.group, 'IDLE', idleMs, '-', '+', count, consumer)
    for _, row in ipairs(rows) do
      claim(row[3], row[1], 1, claimed)
    end
    recovery.parkClaimed(claimed)
    -- Redis drops an entry that was deleted without giving it to anyone, and that takes time too.
    recovery.budget.messages = recovery.budget.messages - (#rows - #claimed)
    if #rows < count then
      break
    end
  end
end

-- Looks through a part of the pending list for any entry whose lease has run out, whoever has it.
-- Returns the cursor to go on from, and whether that should be soon.
function source.sweep(idleMs, cursor, recovery)
  local hasFound = false
  for _ = 1, ownGroup().pending > 0 and SWEEP_PAGES or 0 do
    if recovery.budget.isSpent() then
      break
    end
    local claimed = {}
    cursor = claim(idleMs, cursor, min(recovery.budget.nextRead(), SWEEP_COUNT), claimed)
    recovery.parkClaimed(claimed)
    hasFound = hasFound or #claimed > 0
    if cursor == '0-0' then
      return nil
    end
  end
  return cursor, hasFound
end

-- DELCONSUMER discards pending entries, so the caller has checked that there are none.
function source.forget(consumer)
  ownGroup()
  call('XGROUP', 'DELCONSUMER', queue, spec.group, consumer)
end

-- Looks after consumers that are not in `members`, such as other programs', and adds those that hold
-- entries to `peers`. Returns whether anyone else holds an entry.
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
