-- Writes verdicts other than a plain ACK. Each is made only if this consumer still holds the message,
-- and a repeat finds nothing left to do.

local commands = require('store/commands')
local groups = require('store/group')
local hooks = require('store/hooks')
local lanes = require('store/lanes')
local protocol = require('protocol')
local reader = require('mode/reader')

local call = redis.call

-- A failed message that Redis refuses to store elsewhere stays owed, and runs again after this.
local REFUSED_RETRY_MS = 5000

-- Takes the `changes`, `errors` and `notes` of exchange.lua's request. Returns the refs whose change was
-- not made. Below, `at` is the index before a change's first value.
return function(group, request)
  local changes, notes, onFailed = request.changes, request.notes or {}, hooks.named('onFailed')
  local heldKey = group.heldPrefix .. group.consumer
  local refused, finished, released, held = {}, {}, {}, nil

  -- Does what a verdict needs before its message is removed. Returns failures, crashes and delayMs
  -- if the message is to be kept.
  local function carryOut(at, ref, lane, fields)
    local kind, failures =
      changes[at + protocol.change.kind], changes[at + protocol.change.failures]
    if kind == 'keep' then
      return failures, changes[at + protocol.change.crashes], changes[at + protocol.change.delayMs]
    elseif kind == 'expired' then
      call('HINCRBY', group.stateKey, protocol.state.expired, '1')
    elseif kind == 'failed' then
      local id, errorJson =
        changes[at + protocol.change.id], request.errors[changes[at + protocol.change.error]]
      for index = 1, #onFailed do
        if not onFailed[index](group, ref, fields, lane, id, failures, errorJson, notes[ref]) then
          refused[#refused + 1] = ref
          return math.max(0, failures - 1), 0, REFUSED_RETRY_MS
        end
      end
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
    local failures, crashes, delayMs = carryOut(at, ref, false, fields)
    if failures then
      lanes.park(ref, fields, failures, crashes, delayMs, notes[ref])
    end
    return true
  end

  local function settleInLane(at, ref, lane)
    held = held or commands.setOf(call('HKEYS', heldKey))
    if not held[lane] then
      return false
    end
    local kind, fields = changes[at + protocol.change.kind], nil
    -- A single message's lane is named after it, so success need not look at its head.
    if kind ~= 'done' or lanes.isOfKey(lane) then
      local headRef, head = lanes.headRef(group, lane)
      if headRef ~= ref then
        return false
      end
      fields = kind ~= 'done' and select(4, lanes.unpackRecord(head))
    end
    local failures, crashes, delayMs = carryOut(at, ref, lane, fields)
    local isUsedUp = false
    if failures then
      lanes.replaceFirst(group, lane, lanes.packRecord(ref, failures, crashes, fields, notes[ref]))
      lanes.annotateFollowers(group, lane, changes[at + protocol.change.count] - 1, notes)
    else
      isUsedUp = lanes.removeFirst(group, lane, changes[at + protocol.change.count])
    end
    local wasRefused = failures and kind == 'failed'
    if changes[at + protocol.change.release] or wasRefused then
      held[lane], released[#released + 1] = nil, lane
      if not isUsedUp then
        lanes.enqueue(lane, delayMs or 0)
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
  commands.callSliced(released, 'HDEL', heldKey)
  reader.acknowledge(group, finished, 1, #finished)
  return refused
end
