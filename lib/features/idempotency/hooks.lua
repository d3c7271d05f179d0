-- An identity is locked while a consumer holds a message that has it, and recorded when one succeeds.

local commands = require('store/commands')
local envelope = require('wire/envelope')
local expiring = require('store/expiring')
local groups = require('store/group')
local locks = require('features/idempotency/locks')

local idempotency = { release = locks.release, reconcile = locks.reconcile }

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
    local isDone = done[index] and expiring.open(group, done[index])
    if isDone or holders[index] or isTaken[identity] then
      identities[index], copies[index] = '', isDone and 'finished' or 'running'
      entries[index].willNotStart = true
    else
      copies[index], isTaken[identity], count = '', true, count + 2
      taken[count - 1], taken[count] = identity, group.consumer
    end
  end
  commands.callSliced(taken, 'HSET', locksKey)
  if group.settings.idempotency.hasSiblings then
    for index = 1, #entries do
      doneKeys[index] = doneKeys[index] .. PARTLY
    end
    marks.finishedBy = call('MGET', unpack(doneKeys))
    for index = 1, #entries do
      marks.finishedBy[index] = expiring.open(group, marks.finishedBy[index]) or ''
    end
  end
  marks.identity, marks.copy = identities, count < #entries * 2 and copies or nil
end

-- Sorts out identities that this consumer is done with. Adds those that it has locked to `unlocked`, and
-- returns the ones to remember. If Redis has forgotten the lock on a ref, it may give that ref again.
local function unlock(group, identities, unlocked)
  local meant, place = {}, 0
  for _, holders in ipairs(commands.callSliced(identities, 'HMGET', (locks.keysOf(group)))) do
    for index = 1, #holders do
      place = place + 1
      local identity, isOurs = identities[place], holders[index] == group.consumer
      unlocked[#unlocked + 1] = isOurs and identity or nil
      meant[#meant + 1] = (isOurs or not string.find(identity, '^%d+%-%d+$')) and identity or nil
    end
  end
  return meant
end

function idempotency.complete(group, extras)
  local locksKey, donePrefix = locks.keysOf(group)
  local given, windowMs, unlocked = extras.idempotency, group.settings.idempotency.windowMs, {}
  local finished, partly, handlers = unlock(group, given.finished, unlocked), {}, {}
  for _, identity in ipairs(unlock(group, given.released, unlocked)) do
    if given.finishedBy[identity] then
      partly[#partly + 1], handlers[#handlers + 1] = identity .. PARTLY, given.finishedBy[identity]
    end
  end
  if finished[1] or partly[1] then
    expiring.set(group, donePrefix, finished, windowMs, windowMs)
    expiring.set(group, donePrefix, partly, windowMs, windowMs, handlers)
    expiring.sweep(group)
  end
  commands.callSliced(unlocked, 'HDEL', locksKey)
end

return idempotency
