-- The stream, as a consumer sees it. What a consumer holds is its part of the group's pending list,
-- and an entry's idle time is its lease. list/reader.lua offers the same functions.

local commands = require('store/commands')
local groups = require('store/group')

local reader = { MAX_READ = math.huge }

local call, digits, min, MAX_ARGUMENTS =
  redis.call, commands.digits, math.min, commands.MAX_ARGUMENTS

local MAX_PENDING_READ = 100000
-- XAUTOCLAIM looks at ten times COUNT entries, and takes over a microsecond for each.
local CLAIM_PAGES, CLAIM_COUNT = 6, 16

-- What XINFO says of the group, until the next read.
local known

-- Creates the group if need be, and returns what XINFO says of it.
local function join(group)
  known = known or require('store/streams/info').ofGroup(group)
  if not known then
    call('XGROUP', 'CREATE', group.queue, group.name, group.startId, 'MKSTREAM')
    groups.report(group, 'created', 1)
    groups.report(group, 'inherited', group.startId == '0' and call('XLEN', group.queue) or 0)
    return join(group)
  end
  return known
end
reader.join = join

function reader.cursor(group)
  return join(group)['last-delivered-id']
end

-- Whether a message waits that no blocked consumer would be woken for.
function reader.hasUnannounced()
  return false
end

function reader.trim(group, isShortOfMemory)
  return require('store/streams/retention')(group, isShortOfMemory)
end

local function readGroup(group, count, ...)
  local reply =
    redis.pcall('XREADGROUP', 'GROUP', group.name, group.consumer, 'COUNT', digits(count), ...)
  known = nil
  if reply and reply.err then
    if not string.find(reply.err, 'NOGROUP') then
      error(reply.err, 0)
    end
    join(group)
    return readGroup(group, count, ...)
  end
  return reply and reply[1][2] or {}
end

-- Returns { ref, fields } entries, which this consumer then holds.
function reader.read(group, count)
  return readGroup(group, count, 'STREAMS', group.queue, '>')
end

-- Calls `move` with a function that reads a count of entries, and `move` stores elsewhere all that it
-- reads. Those entries become pending only if it fails, which spares an insert and an ACK for each.
function reader.moveOut(group, move)
  -- Claims nothing. An ACL that forbids the rescue below has to stop the script before it reads.
  join(group)
  call('XCLAIM', group.queue, group.name, group.consumer, '0', '0-0', 'JUSTID')
  local reads = {}
  local isMoved, failure = pcall(move, function(count)
    reads[#reads + 1] = readGroup(group, count, 'NOACK', 'STREAMS', group.queue, '>')
    return reads[#reads]
  end)
  if not isMoved then
    for _, entries in ipairs(reads) do
      for _, entry in ipairs(entries) do
        call('XCLAIM', group.queue, group.name, group.consumer, '0', entry[1], 'FORCE', 'JUSTID')
      end
    end
    error(failure, 0)
  end
end

function reader.acknowledge(group, refs, first, last)
  for from = first, last, MAX_ARGUMENTS do
    call('XACK', group.queue, group.name, unpack(refs, from, min(from + MAX_ARGUMENTS - 1, last)))
  end
end

local function pending(group, consumer, from, to, count)
  join(group)
  return call('XPENDING', group.queue, group.name, from, to, count, consumer)
end

function reader.holds(group, ref)
  return #pending(group, group.consumer, ref, ref, '1') == 1
end

function reader.holdsAny(group, consumer)
  return join(group).pending > 0 and #pending(group, consumer, '-', '+', 1) == 1
end

-- Nothing if the entry was deleted.
function reader.fields(group, ref)
  local entry = call('XRANGE', group.queue, ref, ref, 'COUNT', '1')[1]
  return entry and entry[2]
end

-- XCLAIM takes an entry from whoever has it, so `refs` must come from XPENDING in the same script.
local function resetIdle(group, refs)
  local kept = 0
  for first = 1, #refs, MAX_ARGUMENTS do
    local slice = { unpack(refs, first, min(first + MAX_ARGUMENTS - 1, #refs)) }
    slice[#slice + 1] = 'JUSTID'
    kept = kept + #call('XCLAIM', group.queue, group.name, group.consumer, 0, unpack(slice))
  end
  -- From Redis 7 on, XCLAIM drops an entry that was deleted from the stream.
  groups.report(group, 'deleted', #refs - kept)
end

-- Oldest first.
function reader.ownRefs(group)
  local refs = {}
  for index, row in ipairs(pending(group, group.consumer, '-', '+', MAX_PENDING_READ)) do
    refs[index] = row[1]
  end
  return refs
end

-- Renews those of `refs` that are still this consumer's, and returns any others.
function reader.renew(group, refs)
  local idleOf, stale, lost = {}, {}, {}
  -- Sorted as text, they nearly always lie between the times of the first and the last.
  local from, to = string.match(refs[1], '%d+'), string.match(refs[#refs], '%d+')
  for _, row in ipairs(pending(group, group.consumer, from, to, #refs * 2)) do
    idleOf[row[1]] = row[3]
  end
  for _, ref in ipairs(refs) do
    local idleMs = idleOf[ref] or reader.holds(group, ref) and math.huge
    lost[#lost + 1] = not idleMs and ref or nil
    -- Most entries are young and will be done before the next renewal; they need no write.
    stale[#stale + 1] = idleMs and idleMs > group.leaseMs / 30 and ref or nil
  end
  resetIdle(group, stale)
  return lost[1] and lost
end

-- Adds the refs that it gets to `claimed`, and returns the cursor to go on from.
local function claim(group, idleMs, cursor, count, claimed)
  local page = call(
    'XAUTOCLAIM',
    group.queue,
    group.name,
    group.consumer,
    digits(idleMs),
    cursor,
    'COUNT',
    digits(count),
    'JUSTID'
  )
  for _, ref in ipairs(page[2]) do
    claimed[#claimed + 1] = ref
  end
  groups.report(group, 'deleted', page[3] and #page[3] or 0)
  return page[1]
end

-- Takes a consumer's entries that have been idle for `idleMs`. Each claim starts at one of them, so
-- the time does not depend on how much other consumers hold.
function reader.reclaim(group, consumer, idleMs, recovery)
  join(group)
  while not recovery.budget.isSpent() do
    local count, claimed = recovery.budget.nextRead(), {}
    local rows =
      call('XPENDING', group.queue, group.name, 'IDLE', idleMs, '-', '+', count, consumer)
    for _, row in ipairs(rows) do
      claim(group, row[3], row[1], 1, claimed)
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
function reader.reclaimExpired(group, idleMs, cursor, recovery)
  local hasFound = false
  for _ = 1, join(group).pending > 0 and CLAIM_PAGES or 0 do
    if recovery.budget.isSpent() then
      break
    end
    local claimed = {}
    cursor = claim(group, idleMs, cursor, min(recovery.budget.nextRead(), CLAIM_COUNT), claimed)
    recovery.parkClaimed(claimed)
    hasFound = hasFound or #claimed > 0
    if cursor == '0-0' then
      return nil
    end
  end
  return cursor, hasFound
end

-- DELCONSUMER discards pending entries, so the caller has checked that there are none.
function reader.forget(group, consumer)
  join(group)
  call('XGROUP', 'DELCONSUMER', group.queue, group.name, consumer)
end

-- Looks after consumers that are not in `members`, such as other programs', and adds those that hold
-- entries to `peers`. Returns whether anyone else holds an entry.
function reader.findStrangers(group, members, ownCount, peers)
  local own = join(group)
  local isAlone = own.consumers <= 1 and own.pending == 0
  for _, values in ipairs(isAlone and {} or call('XINFO', 'CONSUMERS', group.queue, group.name)) do
    local consumer = require('store/streams/info').named(values)
    if not members[consumer.name] then
      if consumer.pending > 0 then
        peers[#peers + 1] = consumer.name
      elseif consumer.idle > group.leaseMs then
        reader.forget(group, consumer.name)
      end
    end
  end
  return own.pending > ownCount
end

return reader
