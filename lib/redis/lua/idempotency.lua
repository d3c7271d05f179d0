--@include redis/lua/group
--@include redis/lua/envelope
-- An identity is locked while a consumer holds a message that has it, and recorded when one succeeds.

local locksKey, donePrefix = groupStem .. ':locks', groupStem .. ':done:'
local idempotency = {}
-- After a record's key, this names the handlers that have succeeded while others have not.
local PARTLY = ' partly'

local function identityOf(ref, fields)
  local by = spec.idempotent.by
  local value = by and fieldOf(fields, by)
  if not value or value == '' then
    report('lacksIdempotentBy', by and 1 or 0)
    value = metaOf(fields, 'id')
  end
  return value and safeName(value) or ref
end

-- Takes { ref, fields } entries in the order of their delivery. Returns for each the identity that it
-- has locked, with the handlers that are done with it after commas, or "!finished" or "!running" for a copy.
function idempotency.screen(entries)
  local noted, doneKeys = {}, {}
  for index = 1, #entries do
    noted[index] = identityOf(entries[index][1], entries[index][2])
    doneKeys[index] = donePrefix .. noted[index]
  end
  local done, holders = call('MGET', unpack(doneKeys)), call('HMGET', locksKey, unpack(noted))
  local partly = {}
  for index = 1, spec.hasSiblings and #noted or 0 do
    partly[index] = call('GET', doneKeys[index] .. PARTLY)
  end
  local taken, locks, count = {}, {}, 0
  for index = 1, #noted do
    local identity = noted[index]
    if done[index] then
      noted[index] = '!finished'
    elseif holders[index] or taken[identity] then
      noted[index] = '!running'
    else
      taken[identity], count = true, count + 2
      locks[count - 1], locks[count] = identity, me
      noted[index] = partly[index] and identity .. ',' .. partly[index] or identity
    end
  end
  callSliced(locks, 'HSET', locksKey)
  return noted
end

function idempotency.record(identities)
  local windowMs = digits(spec.idempotent.windowMs)
  for index = 1, #identities do
    call('SET', donePrefix .. identities[index], '1', 'PX', windowMs)
  end
  callSliced(identities, 'HDEL', locksKey)
end

function idempotency.recordPartly(values)
  for index = 1, #values, 2 do
    call('SET', donePrefix .. values[index] .. PARTLY, values[index + 1], 'PX', digits(spec.idempotent.windowMs))
  end
end

function idempotency.unlock(identities)
  for _, identity in ipairs(identities) do
    if call('HGET', locksKey, identity) == me then
      call('HDEL', locksKey, identity)
    end
  end
end

-- Frees a consumer's locks, but for those in the set `keep`.
function idempotency.unlockAll(consumer, keep)
  local locks, freed = call('HGETALL', locksKey), {}
  for index = 1, #locks, 2 do
    if locks[index + 1] == consumer and not keep[locks[index]] then
      freed[#freed + 1] = locks[index]
    end
  end
  callSliced(freed, 'HDEL', locksKey)
end
