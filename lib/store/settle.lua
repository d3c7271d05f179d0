-- Writes verdicts other than a plain ACK. Each is made only if this consumer still holds the message,
-- and a repeat finds nothing left to do.

local commands = require('store/commands')
local groups = require('store/group')
local hooks = require('store/hooks')
local lanes = require('store/lanes')
local protocol = require('protocol')
local reader = require('mode/reader')

local call = redis.call

-- A failed message that cannot be stored elsewhere stays owed, and runs again after this.
local REFUSED_RETRY_MS = 5000

-- An overdrawn group keeps some failed messages, by which to see its handlers work again. There are
-- several, so that a few bad ones do not stop it.
local function isNeededAsProbe(group, lane)
  return require('store/overdraft').isSpent(group, protocol.state.overdraft)
    and not lanes.hasMoreThan(group, protocol.probes - (lane and 0 or 1))
end

-- The lanes that this consumer holds, each with the number of records that it was given.
local function heldLanes(heldKey)
  local found, held = call('HGETALL', heldKey), {}
  for index = 1, #found, 2 do
    held[found[index]] = tonumber(found[index + 1])
  end
  return held
end

local function annotated(record, notes)
  local ref, failures, crashes, fields = lanes.unpackRecord(record)
  return notes[ref] and lanes.packRecord(ref, failures, crashes, fields, notes[ref]) or record
end

-- Takes the `changes`, `errors` and `notes` of exchange.lua's request. Returns the refs whose change was
-- not made. Below, `at` is the index before a change's first value.
return function(group, request)
  local changes, notes, onFailed = request.changes, request.notes or {}, hooks.named('onFailed')
  local heldKey = group.heldPrefix .. group.consumer
  local refused, finished, moved, released, recounted, held = {}, {}, {}, {}, {}, nil

  -- Does what a verdict needs before its message is removed. Returns its new record and the delay if
  -- the message is to be kept.
  local function carryOut(at, ref, lane, oldCrashes, fields, oldNote)
    local kind, failures =
      changes[at + protocol.change.kind], changes[at + protocol.change.failures]
    if kind == 'keep' then
      local crashes = changes[at + protocol.change.crashes]
      return lanes.packRecord(ref, failures, crashes, fields, notes[ref]),
        changes[at + protocol.change.delayMs]
    elseif kind == 'expired' then
      call('HINCRBY', group.stateKey, protocol.state.expired, '1')
      return nil
    end
    local id, failure =
      changes[at + protocol.change.id], request.errors[changes[at + protocol.change.error]]
    local isStored = not (group.isFull and isNeededAsProbe(group, lane))
    for index = 1, #onFailed do
      isStored = isStored
        and onFailed[index](group, ref, fields, lane, id, failures, failure, notes[ref])
    end
    if not isStored then
      refused[#refused + 1] = ref
      local note = notes[ref] or oldNote
      return lanes.packRecord(ref, math.max(0, failures - 1), oldCrashes, fields, note),
        REFUSED_RETRY_MS
    end
  end

  local function settleEntry(at, ref)
    if not reader.holds(group, ref) then
      return false
    end
    local fields = reader.fields(group, ref)
    finished[#finished + 1] = ref
    if not fields then
      groups.report(group, 'deleted', 1)
      return false
    end
    local record, delayMs = carryOut(at, ref, false, 0, fields)
    if record then
      lanes.park(group, ref, record, delayMs)
    end
    return true
  end

  local function release(lane, delayMs)
    held[lane], released[#released + 1] = nil, lane
    if delayMs then
      lanes.enqueue(group, lane, delayMs)
    end
  end

  -- The change's records, unless Redis has forgotten or repeated something since they were handed out.
  local function recordsOf(at, ref, lane)
    local count = changes[at + protocol.change.count]
    local records = count <= held[lane] and lanes.firstRecords(group, lane, count) or {}
    local lastRef = changes[at + protocol.change.lastRef]
    return #records == count
      and lanes.refOf(records[1]) == ref
      and (not lastRef or lanes.refOf(records[count]) == lastRef)
      and records
  end

  local function keepInLane(lane, records, record)
    local new = { record }
    for index = 2, #records do
      new[index] = annotated(records[index], notes)
    end
    require('store/items').replaceFirst(group, group.lanePrefix .. lane, records, new)
  end

  local function settleInLane(at, ref, lane)
    held = held or heldLanes(heldKey)
    local isLast = changes[at + protocol.change.release]
    local records = held[lane] and recordsOf(at, ref, lane)
    if not records then
      -- The lane goes on from wherever Redis has it.
      if held[lane] and isLast then
        release(lane, 0)
      end
      return false
    end
    local kind, record, delayMs = changes[at + protocol.change.kind], nil, nil
    if kind ~= 'done' then
      record, delayMs = carryOut(at, ref, lane, select(3, lanes.unpackRecord(records[1])))
    end
    if not record then
      local isUsedUp = lanes.remove(group, lane, records, 0)
      if isLast then
        release(lane, not isUsedUp and 0)
      else
        held[lane] = held[lane] - #records
        recounted[#recounted + 1], recounted[#recounted + 2] = lane, commands.digits(held[lane])
      end
    elseif delayMs > 0 and not lanes.isOfKey(lane) then
      lanes.park(group, ref, record, delayMs)
      moved[lane] = records[1]
      release(lane, nil)
    else
      keepInLane(lane, records, record)
      if isLast or kind == 'failed' then
        release(lane, delayMs)
      end
    end
    return true
  end

  for at = 0, #changes - 1, protocol.changeLength do
    local ref, lane = changes[at + protocol.change.ref], changes[at + protocol.change.lane]
    if not (lane and settleInLane or settleEntry)(at, ref, lane) then
      refused[#refused + 1] = ref
    end
  end
  lanes.commit(group)
  if next(moved) then
    for lane, record in pairs(moved) do
      if not lanes.remove(group, lane, { record }, 0) then
        lanes.enqueue(group, lane, 0)
      end
    end
    lanes.commit(group)
  end
  commands.callSliced(recounted, 'HSET', heldKey)
  commands.callSliced(released, 'HDEL', heldKey)
  reader.acknowledge(group, finished)
  return refused
end
