--@include redis/lua/lines
--@include modes/list/source
-- The list's one group. What a consumer holds is its backup list. A second list holds each element's
-- ref at the same index, which tells identical elements apart.

-- A blocked consumer moves one element here. Whoever fetches next takes it first, so order holds.
local arrivedKey = stem .. ':arrived'

local function backupKeys(consumer)
  return groupStem .. ':backup:' .. consumer, groupStem .. ':backup-refs:' .. consumer
end

local backupKey, refsKey = backupKeys(me or '')
local ownRefs, indexOf

-- This consumer's refs, newest first, and each one's index.
local function holdings()
  if not ownRefs then
    ownRefs, indexOf = call('LRANGE', refsKey, 0, -1), {}
    for place, ref in ipairs(ownRefs) do
      indexOf[ref] = place - 1
    end
  end
  return ownRefs, indexOf
end

function source.join()
  local groups = call('HKEYS', stem .. ':groups')
  report('inherited', #groups == 0 and call('LLEN', queue) or 0)
  for _, group in ipairs(groups) do
    if group ~= spec.group then
      refuse('group ' .. cjson.encode(group) .. ' consumes this list, and a second group would split '
        .. 'its messages. Use mode "streams" for several groups, or remove the old group with RedisMqAdmin.removeGroup')
    end
  end
end

-- Each element is moved by a command of its own.
source.mostEntries = 600

local hasArrived = true

function source.read(count)
  local entries, refs = {}, {}
  while #entries < count do
    local element = hasArrived and call('RPOPLPUSH', arrivedKey, backupKey)
    hasArrived = element and true
    element = element or call('RPOPLPUSH', queue, backupKey)
    if not element then
      break
    end
    entries[#entries + 1] = { false, { element } }
  end
  if #entries > 0 then
    local serial = call('HINCRBY', stem .. ':info', 'taken', #entries) - #entries
    -- The time keeps refs unique even if Redis loses the counter.
    local form = string.format('%d-%%d', now())
    for index, entry in ipairs(entries) do
      refs[index] = string.format(form, serial + index)
      entry[1] = refs[index]
    end
    call('LPUSH', refsKey, unpack(refs))
    ownRefs = nil
  end
  return entries
end

local function dropOldest(count, elementsKey, elementRefsKey)
  local isUsedUp = call('LLEN', elementRefsKey) <= count
  shorten(elementsKey, 0, -count - 1, isUsedUp)
  shorten(elementRefsKey, 0, -count - 1, isUsedUp)
end

-- Messages mostly finish oldest first, and then come off the end in one step.
local function finishOldest(refs, first, last)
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

function source.finish(refs, first, last)
  if last < first or finishOldest(refs, first, last) then
    return
  end
  local all, indexes = holdings()
  local isFinished, length = {}, #all
  for place = first, last do
    isFinished[indexes[refs[place]] or -1] = true
  end
  while length > 0 and isFinished[length - 1] do
    length, isFinished[length - 1] = length - 1, nil
  end
  isFinished[-1], ownRefs = nil, nil
  -- An element may be any string, so the mark for removal includes what no producer can know.
  local mark = 'finished:' .. me .. now()
  for _, key in ipairs({ backupKey, refsKey }) do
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

-- Calls `move` with a function like `source.read`, and `move` stores elsewhere all that it reads.
function source.moveOut(move)
  local refs = {}
  move(function(count)
    local entries = source.read(count)
    for index = 1, #entries do
      refs[#refs + 1] = entries[index][1]
    end
    return entries
  end)
  source.finish(refs, 1, #refs)
end

function source.holds(ref)
  return select(2, holdings())[ref] ~= nil
end

function source.fields(ref)
  return { call('LINDEX', backupKey, select(2, holdings())[ref]) }
end

function source.holdsAny(consumer)
  return call('EXISTS', (backupKeys(consumer))) == 1
end

-- The consumer's own lease covers its backup list, so this only returns what is not in there.
function source.renew(refs)
  return missingFrom((holdings()), refs)
end

-- Oldest first.
function source.ownRefs()
  local refs, all = {}, holdings()
  for place = #all, 1, -1 do
    refs[#refs + 1] = all[place]
  end
  return refs
end

function source.abandon(consumer, _, recovery)
  local elementsKey, elementRefsKey = backupKeys(consumer)
  local count = 0
  while not recovery.budget.isSpent() do
    local ref, element = call('LINDEX', elementRefsKey, -count - 1), call('LINDEX', elementsKey, -count - 1)
    if not ref then
      break
    end
    recovery.park(ref, element and { element }, 1)
    count = count + 1
  end
  lines.commit()
  dropOldest(count, elementsKey, elementRefsKey)
end

function source.hasUnannounced()
  return call('EXISTS', arrivedKey) == 1
end

-- A list has no cursor, pending list, consumer records or history.
local function nothing() end
source.cursor, source.sweep, source.forget = nothing, nothing, nothing
source.inspect, source.trim = nothing, nothing
