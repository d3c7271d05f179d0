--@include redis/lua/group
--@include redis/lua/envelope
-- An identity is locked while a consumer holds a message that has it, and recorded when one succeeds.

local locksKey, donePrefix = groupStem .. ':locks', groupStem .. ':done:'
local idempotency = {}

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
-- has locked, or "!finished" or "!running" for a copy.
function idempotency.screen(entries)
  local noted, doneKeys = {}, {}
  for index = 1, #entries do
    noted[index] = identityOf(entries[index][1], entries[index][2])
    doneKeys[index] = donePrefix .. noted[index]
  end
  local done, holders = call('MGET', unpack(doneKeys)), call('HMGET', locksKey, unpack(noted))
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
