--@include redis/lua/lines
--@include redis/lua/idempotency
--@include source
-- Takes messages back from consumers, this one included, and makes them ready for any other.

-- A crash is blamed on everything that the process held, up to this count. From there on a message
-- runs by itself, and its consumer records each try beforehand.
local SUSPECT_CRASHES = 2

local recovery = { budget = newBudget(200, 1024 * 1024), reclaimed = 0 }

function recovery.park(ref, fields, crashes)
  if fields then
    lines.park(ref, fields, 0, crashes, 0)
    recovery.reclaimed = recovery.reclaimed + crashes
  end
  report('deleted', fields and 0 or 1)
  recovery.budget.spend(fields and sizeOf(fields) or 0)
end

-- Parks entries that XAUTOCLAIM has just given to this consumer.
function recovery.parkClaimed(refs)
  for _, ref in ipairs(refs) do
    recovery.park(ref, source.fields(ref), 1)
  end
  lines.commit()
  source.finish(refs, 1, #refs)
end

local function blame(name, count)
  local key = linePrefix .. name
  for index, record in ipairs(call('LRANGE', key, 0, count - 1)) do
    local ref, failures, crashes, fields, note = unpackRecord(record)
    if crashes < SUSPECT_CRASHES then
      call('LSET', key, index - 1, packRecord(ref, failures, crashes + 1, fields, note))
    end
    recovery.budget.spend(#record)
    recovery.reclaimed = recovery.reclaimed + 1
  end
end

-- Frees a consumer's lines, but for those in the set `keep`.
function recovery.freeLines(consumer, keep, hasCrashed)
  local held, freed = call('HGETALL', heldKey(consumer)), {}
  for index = 1, #held, 2 do
    if recovery.budget.isSpent() then
      break
    end
    if not keep[held[index]] then
      if hasCrashed then
        blame(held[index], held[index + 1])
      end
      freed[#freed + 1] = held[index]
      lines.enqueue(held[index], 0)
    end
  end
  lines.commit()
  callSliced(freed, 'HDEL', heldKey(consumer))
end

-- Hands back what reached this consumer's name in Redis but, through a lost reply, not its process.
function recovery.releaseStrays(held, ownRefs)
  local known, strays = setOf(held.refs), {}
  for _, ref in ipairs(ownRefs) do
    if not known[ref] and not recovery.budget.isSpent() then
      recovery.park(ref, source.fields(ref), 0)
      strays[#strays + 1] = ref
    end
  end
  lines.commit()
  source.finish(strays, 1, #strays)
  recovery.freeLines(me, setOf(held.lines), false)
  idempotency.unlockAll(me, setOf(held.identities))
end

-- `idleMs` is how long a stream entry must have gone without renewal.
function recovery.takeFrom(consumer, idleMs)
  idempotency.unlockAll(consumer, {})
  recovery.freeLines(consumer, {}, true)
  source.abandon(consumer, idleMs, recovery)
end
