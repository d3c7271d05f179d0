-- Takes messages back from consumers, this one included, and makes them ready for any other.

local budgets = require('store/budget')
local commands = require('store/commands')
local groups = require('store/group')
local hooks = require('store/hooks')
local lanes = require('store/lanes')
local reader = require('mode/reader')

local call = redis.call

-- Begins a recovery, which does as much as fits in one short script.
return function(group)
  local budget = budgets.new(200, 1024 * 1024, group)
  local recovery = { budget = budget, reclaimed = 0 }

  function recovery.park(ref, fields, crashes)
    if fields then
      lanes.park(group, ref, lanes.packRecord(ref, 0, crashes, fields), 0)
      recovery.reclaimed = recovery.reclaimed + crashes
    end
    groups.report(group, 'deleted', fields and 0 or 1)
    budget.spend(fields and budgets.sizeOf(fields) or 0)
  end

  -- Parks entries that XAUTOCLAIM has just given to this consumer.
  function recovery.parkClaimed(refs)
    for _, ref in ipairs(refs) do
      recovery.park(ref, reader.fields(group, ref), 1)
    end
    lanes.commit(group)
    reader.acknowledge(group, refs)
  end

  local function countCrash(lane, count)
    local old, new = lanes.firstRecords(group, lane, math.max(1, count)), {}
    for index, record in ipairs(old) do
      local ref, failures, crashes, fields, note = lanes.unpackRecord(record)
      new[index] = crashes < group.maxCountedCrashes
          and lanes.packRecord(ref, failures, crashes + 1, fields, note)
        or record
      budget.spend(#record)
      recovery.reclaimed = recovery.reclaimed + 1
    end
    require('store/items').replaceFirst(group, group.lanePrefix .. lane, old, new)
  end

  -- Frees a consumer's lanes, but for those in the set `keep`.
  local function freeLanes(consumer, keep, hasCrashed)
    local held, freed = call('HGETALL', group.heldPrefix .. consumer), {}
    for index = 1, #held, 2 do
      if budget.isSpent() then
        break
      end
      if not keep[held[index]] then
        if hasCrashed then
          countCrash(held[index], held[index + 1])
        end
        freed[#freed + 1] = held[index]
        lanes.enqueue(group, held[index], 0)
      end
    end
    lanes.commit(group)
    commands.callSliced(freed, 'HDEL', group.heldPrefix .. consumer)
  end

  -- Hands back what reached this consumer's name in Redis but, through a lost reply, not its process.
  function recovery.releaseOrphans(held)
    local known, orphans = commands.setOf(held.refs), {}
    for _, ref in ipairs(reader.ownRefs(group)) do
      if not known[ref] and not budget.isSpent() then
        recovery.park(ref, reader.fields(group, ref), 0)
        orphans[#orphans + 1] = ref
      end
    end
    lanes.commit(group)
    reader.acknowledge(group, orphans)
    freeLanes(group.consumer, commands.setOf(held.lanes), false)
    hooks.run('release', group, group.consumer, held.extras)
  end

  -- `idleMs` is how long a stream entry must have gone without renewal.
  function recovery.takeFrom(consumer, idleMs)
    hooks.run('release', group, consumer, {})
    freeLanes(consumer, {}, true)
    reader.reclaim(group, consumer, idleMs, recovery)
  end

  return recovery
end
