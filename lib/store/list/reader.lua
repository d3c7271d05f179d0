-- The list, as its one group sees it; streams/reader.lua describes the functions.
--
-- What a consumer holds is its backup list. A second list holds each element's ref at the same index,
-- which tells identical elements apart. A blocked consumer moves one element to the list `arrived`.
-- Whoever fetches next takes that first, so order holds. Elements are copied and then removed by
-- value, for the reason that items.lua gives.

local commands = require('store/commands')
local groups = require('store/group')
local layout = require('layout')

-- Each element is removed by a command of its own.
local reader = { MAX_READ = 600 }

local call, digits = redis.call, commands.digits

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

-- The `count` oldest items of a list, oldest first.
local function oldest(key, count)
  local items = call('LRANGE', key, digits(-count), '-1')
  for index = 1, #items / 2 do
    items[index], items[#items + 1 - index] = items[#items + 1 - index], items[index]
  end
  return items
end

local function removeEach(key, items)
  for index = 1, #items do
    call('LREM', key, '-1', items[index])
  end
end

local function newRefs(group, count)
  local serial = call('HINCRBY', group.base .. layout.info, 'taken', count) - count
  -- The time keeps refs unique even if Redis loses the counter.
  local form, refs = string.format('%d-%%d', commands.now()), {}
  for index = 1, count do
    refs[index] = string.format(form, serial + index)
  end
  return refs
end

-- Gives `store` the entries that fit in the budget with their elements and refs, and then removes them.
-- Returns whether there may be more.
local function moveSome(group, budget, store)
  local arrivedKey, wanted = group.base .. layout.arrived, budget.nextRead()
  hasArrived = hasArrived and call('EXISTS', arrivedKey) == 1
  local key = hasArrived and arrivedKey or group.queue
  local elements, entries = oldest(key, wanted), {}
  for index = 1, #elements do
    entries[index] = { false, { elements[index] } }
  end
  local count, fitting = #elements, budget.spendOn(entries)
  for index = fitting + 1, count do
    entries[index], elements[index] = nil, nil
  end
  if fitting > 0 then
    local refs = newRefs(group, fitting)
    for index = 1, fitting do
      entries[index][1] = refs[index]
    end
    store(entries, elements, refs)
    removeEach(key, elements)
  end
  return hasArrived or count == wanted or fitting < count
end

function reader.take(group, budget)
  local taken = {}
  local hasMore = moveSome(group, budget, function(entries, elements, refs)
    local backupKey, refsKey = backupKeys(group, group.consumer)
    call('LPUSH', backupKey, unpack(elements))
    call('LPUSH', refsKey, unpack(refs))
    taken, ownRefs = entries, nil
  end)
  return taken, hasMore
end

function reader.moveOut(group, budget, store)
  local hasMore = true
  while hasMore and not budget.isSpent() do
    hasMore = moveSome(group, budget, function(entries)
      store(entries, #entries)
      require('store/lanes').commit(group)
    end)
  end
  return hasMore
end

-- Messages mostly finish oldest first, which spares a look at all the others.
local function areOldest(refsKey, refs)
  local found = call('LRANGE', refsKey, digits(-#refs), '-1')
  for place = 1, #refs do
    if found[place] ~= refs[#refs + 1 - place] then
      return false
    end
  end
  return true
end

-- By value, unless that would hit an older element with the same bytes.
local function removeAt(group, key, index)
  local element = call('LINDEX', key, index)
  if redis.pcall('LPOS', key, element, 'RANK', '-1') ~= tonumber(index) then
    -- An element may be any string, so the mark includes what no producer can know.
    element = 'finished:' .. group.consumer .. commands.now()
    call('LSET', key, index, element)
  end
  call('LREM', key, '-1', element)
end

-- If they `areRecent`, they were taken since the last reconnect, so no replayed script has removed them.
function reader.acknowledge(group, refs, areRecent)
  if #refs == 0 then
    return
  end
  local backupKey, refsKey = backupKeys(group, group.consumer)
  if areRecent and areOldest(refsKey, refs) then
    call('LTRIM', backupKey, '0', digits(-#refs - 1))
    call('LTRIM', refsKey, '0', digits(-#refs - 1))
    ownRefs = nil
    return
  end
  local all, isFinished = holdings(group), commands.setOf(refs)
  for index = #all - 1, 0, -1 do
    if isFinished[all[index + 1]] then
      removeAt(group, backupKey, digits(index))
      call('LREM', refsKey, '-1', all[index + 1])
    end
  end
  ownRefs = nil
end

-- Half a script can leave the two lists out of step. New refs then make orphans of all the elements.
local function realign(group, consumer)
  local backupKey, refsKey = backupKeys(group, consumer)
  local count = call('LLEN', backupKey)
  if count ~= call('LLEN', refsKey) then
    call('DEL', refsKey)
    commands.callSliced(newRefs(group, count), 'LPUSH', refsKey)
    ownRefs = nil
  end
end

function reader.verify(group)
  realign(group, group.consumer)
end

function reader.holds(group, ref)
  return select(2, holdings(group))[ref] ~= nil
end

function reader.fields(group, ref)
  return { call('LINDEX', (backupKeys(group, group.consumer)), select(2, holdings(group))[ref]) }
end

function reader.holdsAny(group, consumer)
  return call('EXISTS', backupKeys(group, consumer)) > 0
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
  local refs, elements = {}, {}
  realign(group, consumer)
  while not recovery.budget.isSpent() do
    local ref = call('LINDEX', refsKey, -#refs - 1)
    if not ref then
      break
    end
    local element = call('LINDEX', backupKey, -#refs - 1)
    recovery.park(ref, { element }, 1)
    refs[#refs + 1], elements[#elements + 1] = ref, element
  end
  require('store/lanes').commit(group)
  removeEach(backupKey, elements)
  removeEach(refsKey, refs)
end

function reader.hasUnannounced(group)
  return call('EXISTS', group.base .. layout.arrived) == 1
end

-- A list has no cursor, pending list, consumer records or history.
local function nothing() end
reader.cursor, reader.reclaimExpired, reader.forget = nothing, nothing, nothing
reader.findStrangers, reader.trim = nothing, nothing

-- Its elements have no ids, so only an empty list is surely past one.
function reader.isFinished(group)
  return call('EXISTS', group.queue, group.base .. layout.arrived) == 0
end

return reader
