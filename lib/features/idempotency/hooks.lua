-- An identity is locked while a consumer holds a message that has it, and recorded when one succeeds.

local commands = require('store/commands')
local envelope = require('wire/envelope')
local groups = require('store/group')
local locks = require('features/idempotency/locks')

local idempotency = { release = locks.release }

local call = redis.call

-- Each message costs several commands, so fewer fit in a short script than plain entries do.
local MAX_FETCHED = 400

-- After a record's key, this names the handlers that have succeeded while others have not.
local PARTLY = ' partly'

local function identityOf(group, by, ref, fields)
  local value = by and envelope.field(fields, by)
  if not value or value == '' then
    if by then
      groups.report(group, 'lacksIdempotentBy', 1)
    end
    value = envelope.meta(fields, 'id')
  end
  return value and envelope.safeName(value) or ref
end

function idempotency.allowance()
  return MAX_FETCHED
end

-- Marks each message with the `identity` that it has locked, or as a `copy` of one that is "finished"
-- or "running"; and with the handlers that a copy was `finishedBy`.
function idempotency.inspect(group, entries, marks)
  local by, locksKey, donePrefix = group.settings.idempotency.by, locks.keysOf(group)
  local identities, doneKeys = {}, {}
  for index = 1, #entries do
    identities[index] = identityOf(group, by, entries[index][1], entries[index][2])
    doneKeys[index] = donePrefix .. identities[index]
  end
  local done, holders = call('MGET', unpack(doneKeys)), call('HMGET', locksKey, unpack(identities))
  local copies, isTaken, taken, count = {}, {}, {}, 0
  for index = 1, #entries do
    local identity = identities[index]
    if done[index] or holders[index] or isTaken[identity] then
      identities[index], copies[index] = '', done[index] and 'finished' or 'running'
      entries[index].willNotStart = true
    else
      copies[index], isTaken[identity], count = '', true, count + 2
      taken[count - 1], taken[count] = identity, group.consumer
    end
  end
  commands.callSliced(taken, 'HSET', locksKey)
  if group.settings.idempotency.hasSiblings then
    marks.finishedBy = {}
    for index = 1, #entries do
      marks.finishedBy[index] = call('GET', doneKeys[index] .. PARTLY) or ''
    end
  end
  marks.identity, marks.copy = identities, count < #entries * 2 and copies or nil
end

function idempotency.complete(group, extras)
  local locksKey, donePrefix = locks.keysOf(group)
  local finished, windowMs =
    extras.idempotency.finished, commands.digits(group.settings.idempotency.windowMs)
  for index = 1, #finished do
    call('SET', donePrefix .. finished[index], '1', 'PX', windowMs)
  end
  commands.callSliced(finished, 'HDEL', locksKey)
  local partly = extras.idempotency.partlyFinished
  for index = 1, #partly, 2 do
    call('SET', donePrefix .. partly[index] .. PARTLY, partly[index + 1], 'PX', windowMs)
  end
  for _, identity in ipairs(extras.idempotency.released) do
    if call('HGET', locksKey, identity) == group.consumer then
      call('HDEL', locksKey, identity)
    end
  end
end

return idempotency
