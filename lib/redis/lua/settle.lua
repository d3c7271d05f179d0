--@include redis/lua/lines
--@include redis/lua/dead-letters
--@include source
-- Writes outcomes other than a plain ACK. Each is made only if this consumer still holds the message,
-- and a repeat finds nothing left to do.

local BURIAL_RETRY_MS = 5000

-- A change is this many values: ref, line (false for none), release, kind, and then
--   done     how many messages of the line, from `ref` on
--   keep     failures, crashes, delayMs
--   dead     attempts, id, the error's place among `errors`
-- with 0 for what is left. Objects would take several times as long to decode.
local CHANGE_LENGTH = 7

-- Returns the refs whose change was not made. `errors` are JSON texts, and so are `notes`, by ref.
local function settle(changes, errors, notes, annotated)
  local refused, finished, released, held = {}, {}, {}, nil

  -- Does what a verdict needs before its message is removed. Returns failures, crashes and delayMs
  -- if the message is to be kept.
  local function carryOut(ref, line, fields, kind, failures, second, third)
    if kind == 'keep' then
      return failures, second, third
    elseif kind == 'expired' then
      call('HINCRBY', stateKey, 'expired', '1')
    elseif kind == 'dead' and not bury(ref, fields, line, second, failures, errors[third], notes[ref]) then
      report('burialFailed', 1)
      refused[#refused + 1] = ref
      return max(0, failures - 1), 0, BURIAL_RETRY_MS
    end
  end

  local function settleEntry(ref, _, _, ...)
    if not source.holds(ref) then
      return false
    end
    local fields = source.fields(ref)
    finished[#finished + 1] = ref
    if not fields then
      report('deleted', 1)
      return false
    end
    local failures, crashes, delayMs = carryOut(ref, false, fields, ...)
    if failures then
      lines.park(ref, fields, failures, crashes, delayMs, notes[ref])
    end
    return true
  end

  local function settleLine(ref, name, release, kind, count, ...)
    held = held or setOf(call('HKEYS', heldKey(me)))
    if not held[name] then
      return false
    end
    local key, fields = linePrefix .. name, nil
    -- A single message's line is named after it, so success need not look at its head.
    if kind ~= 'done' or string.sub(name, 1, 1) ~= 'm' then
      local head = call('LINDEX', key, '0')
      if not head or select(2, cmsgpack.unpack_one(head)) ~= ref then
        return false
      end
      fields = kind ~= 'done' and select(4, unpackRecord(head))
    end
    local failures, crashes, delayMs = carryOut(ref, name, fields, kind, count, ...)
    local isUsedUp = false
    if failures then
      call('LSET', key, '0', packRecord(ref, failures, crashes, fields, notes[ref]))
      for index, record in ipairs(annotated[ref] and call('LRANGE', key, 1, annotated[ref]) or {}) do
        local laterRef, laterFailures, laterCrashes, laterFields, note = unpackRecord(record)
        call('LSET', key, index, packRecord(laterRef, laterFailures, laterCrashes, laterFields, notes[laterRef] or note))
      end
    else
      count = kind == 'done' and count or 1
      isUsedUp = call('LLEN', key) <= count
      shorten(key, count, -1, isUsedUp)
      lines.countRemoved(count)
    end
    if release or failures and kind == 'dead' then
      held[name], released[#released + 1] = nil, name
      if not isUsedUp then
        lines.enqueue(name, delayMs or 0)
      end
    end
    return true
  end

  for first = 1, #changes, CHANGE_LENGTH do
    local settleOne = changes[first + 1] and settleLine or settleEntry
    if not settleOne(unpack(changes, first, first + CHANGE_LENGTH - 1)) then
      refused[#refused + 1] = changes[first]
    end
  end
  lines.commit()
  callSliced(released, 'HDEL', heldKey(me))
  source.finish(finished, 1, #finished)
  return refused
end
