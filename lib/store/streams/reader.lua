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

-- With `worthBytes`, all finished history goes if there is about that much of it.
function reader.trim(group, worthBytes)
  return require('store/streams/retention').trim(group, worthBytes)
end

-- Whether every group is past this entry.
function reader.isFinished(pattern, id)
  return require('store/streams/retention').isFinished(pattern, id)
end

-- Some hosts limit how many entries a consumer may have pending. Returns how many more it may.
local function roomIn(group, refusal)
  local limit, size = string.match(refusal, 'Limit: (%d+), Current PEL size: (%d+)')
  if not limit then
    error(refusal, 0)
  end
  groups.report(group, 'pendingLimit', group.isAtPendingLimit and 0 or tonumber(limit))
  group.isAtPendingLimit = true
  return limit - size
end

local function readGroup(group, count, ...)
  local reply =
    redis.pcall('XREADGROUP', 'GROUP', group.name, group.consumer, 'COUNT', digits(count), ...)
  known = nil
  if not (reply and reply.err) then
    return reply and reply[1][2] or {}
  elseif string.find(reply.err, 'NOGROUP') then
    join(group)
  else
    count = min(count - 1, roomIn(group, reply.err))
  end
  return count > 0 and readGroup(group, count, ...) or {}
end

function reader.acknowledge(group, refs)
  for from = 1, #refs, MAX_ARGUMENTS do
    call('XACK', group.queue, group.name, unpack(refs, from, min(from + MAX_ARGUMENTS - 1, #refs)))
  end
end

-- Puts the group's cursor at `id`, which is `count` entries on. Redis 7 tells the lag from that count.
local function moveCursor(group, id, count)
  local own = join(group)
  if own.lag and own['entries-read'] then
    call(
      'XGROUP',
      'SETID',
      group.queue,
      group.name,
      id,
      'ENTRIESREAD',
      digits(own['entries-read'] + count)
    )
  elseif own.lag ~= nil and count > 0 then
    -- Only a read makes Redis count again.
    readGroup(group, count, 'NOACK', 'STREAMS', group.queue, '>')
  else
    call('XGROUP', 'SETID', group.queue, group.name, id)
  end
  known = nil
end

-- Reads once, and spends the budget. Returns the { ref, fields } entries that this consumer then holds,
-- and whether there may be more.
function reader.take(group, budget)
  local wanted = budget.nextRead()
  local entries = readGroup(group, wanted, 'STREAMS', group.queue, '>')
  local count, fitting = #entries, budget.spendOn(entries)
  if fitting < count then
    -- These were far larger than those before them, and become unread again.
    local refs = {}
    for index = fitting + 1, count do
      refs[index - fitting], entries[index] = entries[index][1], nil
    end
    moveCursor(group, entries[fitting][1], -#refs)
    reader.acknowledge(group, refs)
  end
  return entries, count == wanted or fitting < count
end

-- Has `store(entries, count)` append unread entries to lanes, and passes over them once those are
-- written. Returns whether there may be more.
function reader.moveOut(group, budget, store)
  local cursor, moved, hasMore = reader.cursor(group), 0, true
  while hasMore and not budget.isSpent() do
    local wanted = budget.nextRead()
    local entries = call('XRANGE', group.queue, '(' .. cursor, '+', 'COUNT', digits(wanted))
    local fitting = budget.spendOn(entries)
    hasMore = #entries == wanted or fitting < #entries
    if fitting > 0 then
      cursor, moved = entries[fitting][1], moved + fitting
      store(entries, fitting)
    end
  end
  if moved > 0 then
    require('store/lanes').commit(group)
    moveCursor(group, cursor, moved)
  end
  return hasMore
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
