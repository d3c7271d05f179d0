-- The list, as its one group sees it; streams/reader.lua describes the functions.
--
-- What a consumer holds is its backup list. A second list holds each element's ref at the same index,
-- which tells identical elements apart. A blocked consumer moves one element to the list `arrived`.
-- Whoever fetches next takes that first, so order holds.

local commands = require('store/commands')
local groups = require('store/group')
local layout = require('layout')

-- Each element is moved by a command of its own.
local reader = { MAX_READ = 600 }

local call, shorten = redis.call, commands.shorten

local ownRefs, indexOf
local hasArrived = true

-- The keys of a consumer's elements and of their refs.
local function backupKeys(group, consumer)
  return group.groupBase .. layout.backup .. consumer,
    group.groupBase .. layout.backupRefs .. consumer
end
reader.backupKeys = backupKeys

-- This consumer's refs, newest first, and each one's index.
local function holdings(group)
  if not ownRefs then
    ownRefs, indexOf = call('LRANGE', select(2, backupKeys(group, group.consumer)), 0, -1), {}
    for place, ref in ipairs(ownRefs) do
      indexOf[ref] = place - 1
    end
  end
  return ownRefs, indexOf
end

function reader.join(group)
  local names = call('HKEYS', group.base .. layout.groups)
  groups.report(group, 'inherited', #names == 0 and call('LLEN', group.queue) or 0)
  for _, name in ipairs(names) do
    if name ~= group.name then
      commands.refuse(
        'group '
          .. cjson.encode(name)
          .. ' consumes this list, and a second group would split its messages. '
          .. 'Use mode "streams" for several groups, or remove the old group with RedisMqAdmin.removeGroup'
      )
    end
  end
end

function reader.read(group, count)
  local backupKey, refsKey = backupKeys(group, group.consumer)
  local queue, entries, refs = group.queue, {}, {}
  while #entries < count do
    local element = hasArrived and call('RPOPLPUSH', group.base .. layout.arrived, backupKey)
    hasArrived = element and true
    element = element or call('RPOPLPUSH', queue, backupKey)
    if not element then
      break
    end
    entries[#entries + 1] = { false, { element } }
  end
  if #entries > 0 then
    local serial = call('HINCRBY', group.base .. layout.info, 'taken', #entries) - #entries
    -- The time keeps refs unique even if Redis loses the counter.
    local form = string.format('%d-%%d', commands.now())
    for index, entry in ipairs(entries) do
      refs[index] = string.format(form, serial + index)
      entry[1] = refs[index]
    end
    call('LPUSH', refsKey, unpack(refs))
    ownRefs = nil
  end
  return entries
end

local function dropOldest(count, backupKey, refsKey)
  local isUsedUp = call('LLEN', refsKey) <= count
  shorten(backupKey, 0, -count - 1, isUsedUp)
  shorten(refsKey, 0, -count - 1, isUsedUp)
end

-- Messages mostly finish oldest first, and then come off the end in one step.
local function acknowledgeOldest(group, refs, first, last)
  local backupKey, refsKey = backupKeys(group, group.consumer)
  local count = last - first + 1
  local oldest = call('LRANGE', refsKey, -count, -1)
  for place = 1, count do
    if oldest[place] ~= refs[last - place + 1] then
      return false
    end
  end
  dropOldest(count, backupKey, refsKey)
  ownRefs = nil
  return true
end

function reader.acknowledge(group, refs, first, last)
  if last < first or acknowledgeOldest(group, refs, first, last) then
    return
  end
  local all, indexes = holdings(group)
  local isFinished, length = {}, #all
  for place = first, last do
    isFinished[indexes[refs[place]] or -1] = true
  end
  while length > 0 and isFinished[length - 1] do
    length, isFinished[length - 1] = length - 1, nil
  end
  isFinished[-1], ownRefs = nil, nil
  -- An element may be any string, so the mark for removal includes what no producer can know.
  local mark = 'finished:' .. group.consumer .. commands.now()
  for _, key in ipairs({ backupKeys(group, group.consumer) }) do
    if length < #all then
      shorten(key, 0, length - 1, length == 0)
    end
    for index in pairs(isFinished) do
      call('LSET', key, index, mark)
    end
    if next(isFinished) then
      call('LREM', key, 0, mark)
    end
  end
end

function reader.moveOut(group, move)
  local refs = {}
  move(function(count)
    local entries = reader.read(group, count)
    for index = 1, #entries do
      refs[#refs + 1] = entries[index][1]
    end
    return entries
  end)
  reader.acknowledge(group, refs, 1, #refs)
end

function reader.holds(group, ref)
  return select(2, holdings(group))[ref] ~= nil
end

function reader.fields(group, ref)
  return { call('LINDEX', (backupKeys(group, group.consumer)), select(2, holdings(group))[ref]) }
end

function reader.holdsAny(group, consumer)
  return call('EXISTS', (backupKeys(group, consumer))) == 1
end

-- The consumer's own lease covers its backup list, so this only returns what is not in there.
function reader.renew(group, refs)
  return commands.missingFrom((holdings(group)), refs)
end

function reader.ownRefs(group)
  local refs, all = {}, holdings(group)
  for place = #all, 1, -1 do
    refs[#refs + 1] = all[place]
  end
  return refs
end

function reader.reclaim(group, consumer, _, recovery)
  local backupKey, refsKey = backupKeys(group, consumer)
  local count = 0
  while not recovery.budget.isSpent() do
    local ref, element = call('LINDEX', refsKey, -count - 1), call('LINDEX', backupKey, -count - 1)
    if not ref then
      break
    end
    recovery.park(ref, element and { element }, 1)
    count = count + 1
  end
  require('store/lanes').commit(group)
  dropOldest(count, backupKey, refsKey)
end

function reader.hasUnannounced(group)
  return call('EXISTS', group.base .. layout.arrived) == 1
end

-- A list has no cursor, pending list, consumer records or history.
local function nothing() end
reader.cursor, reader.reclaimExpired, reader.forget = nothing, nothing, nothing
reader.findStrangers, reader.trim = nothing, nothing

return reader
