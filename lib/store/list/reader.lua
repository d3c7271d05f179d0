-- The list, as its one group sees it; streams/reader.lua describes the functions.
--
-- What a consumer holds is a hash of elements by their refs, which tell identical ones apart. A blocked
-- consumer moves one element to the list `arrived`. Whoever fetches next takes that first, so order
-- holds. Elements are copied and then removed by value, for the reason that items.lua gives.

local commands = require('store/commands')
local groups = require('store/group')
local layout = require('layout')

-- Each element is removed by a command of its own.
local reader = { MAX_READ = 600 }

local call, digits = redis.call, commands.digits

local hasArrived = true

local function elementsKey(group, consumer)
  return group.groupBase .. layout.elements .. consumer
end
reader.elementsKey = elementsKey

-- A consumer of format 1 has a list of elements, and one with the ref of each at the same index.
local function backupKeys(group, consumer)
  return group.groupBase .. layout.backup .. consumer,
    group.groupBase .. layout.backupRefs .. consumer
end
reader.backupKeys = backupKeys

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
    local values = {}
    for index = 1, #refs do
      values[index * 2 - 1], values[index * 2] = refs[index], elements[index]
    end
    call('HSET', elementsKey(group, group.consumer), unpack(values))
    taken = entries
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

function reader.acknowledge(group, refs)
  commands.callSliced(refs, 'HDEL', elementsKey(group, group.consumer))
end

function reader.holds(group, ref)
  return call('HEXISTS', elementsKey(group, group.consumer), ref) == 1
end

function reader.fields(group, ref)
  return { call('HGET', elementsKey(group, group.consumer), ref) }
end

function reader.holdsAny(group, consumer)
  return call('EXISTS', elementsKey(group, consumer), (backupKeys(group, consumer))) > 0
end

-- The consumer's own lease covers all its elements, so this only returns what is not among them.
function reader.renew(group, refs)
  local key, lost = elementsKey(group, group.consumer), {}
  for _, ref in ipairs(refs) do
    lost[#lost + 1] = call('HEXISTS', key, ref) == 0 and ref or nil
  end
  return lost[1] and lost
end

-- Oldest first.
local function refsOf(group, consumer)
  local refs, serialOf = call('HKEYS', elementsKey(group, consumer)), {}
  for _, ref in ipairs(refs) do
    serialOf[ref] = tonumber(string.match(ref, '%d+$'))
  end
  table.sort(refs, function(left, right)
    return serialOf[left] < serialOf[right]
  end)
  return refs
end

function reader.ownRefs(group)
  return refsOf(group, group.consumer)
end

local function reclaimBackup(group, consumer, recovery)
  local backupKey, refsKey = backupKeys(group, consumer)
  local count, refs, elements = call('LLEN', backupKey), {}, {}
  -- Half a script can leave the two lists out of step.
  if count ~= call('LLEN', refsKey) then
    call('DEL', refsKey)
  end
  while #refs < count and not recovery.budget.isSpent() do
    local ref = call('LINDEX', refsKey, -#refs - 1) or newRefs(group, 1)[1]
    local element = call('LINDEX', backupKey, -#refs - 1)
    recovery.park(ref, { element }, 1)
    refs[#refs + 1], elements[#elements + 1] = ref, element
  end
  require('store/lanes').commit(group)
  removeEach(backupKey, elements)
  removeEach(refsKey, refs)
end

function reader.reclaim(group, consumer, _, recovery)
  local key, parked = elementsKey(group, consumer), {}
  reclaimBackup(group, consumer, recovery)
  for index, ref in ipairs(refsOf(group, consumer)) do
    if recovery.budget.isSpent() then
      break
    end
    recovery.park(ref, { call('HGET', key, ref) }, 1)
    parked[index] = ref
  end
  require('store/lanes').commit(group)
  commands.callSliced(parked, 'HDEL', key)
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
