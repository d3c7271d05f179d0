-- A group's dead letters: a hash of bodies by name, with order.lua and errors.lua beside it.
--
-- A body is these MessagePack values: its ref or '' if that is its name, the fields or a payload alone,
-- attempts, failedAt, its error's digest, its key's lane or '', its serial number, and the note that its
-- replay is to have, if any. Format 1 has a hash of its own, with the error's JSON in place of the
-- digest, and 1 in place of the serial number.

local commands = require('store/commands')
local errors = require('features/dead-letters/errors')
local format = require('format')
local lanes = require('store/lanes')
local order = require('features/dead-letters/order')
local overdraft = require('store/overdraft')
local protocol = require('protocol')

local letters = {}

local call = redis.call

-- The field of the group's state that counts all that there have been.
local TOTAL = 'buried'

local function keysOf(group)
  return group.groupBase .. ':dead:letters', group.groupBase .. ':dead:bodies'
end

function letters.total(group)
  return tonumber(call('HGET', group.stateKey, TOTAL)) or 0
end

function letters.add(group, ref, fields, lane, id, attempts, failure, note)
  local key, oldKey = keysOf(group)
  -- Two messages may carry the same id, and neither may replace the other.
  local isTaken = call('HEXISTS', key, id) + call('HEXISTS', oldKey, id) > 0
  local serial = call('HINCRBY', group.stateKey, TOTAL, '1')
  local name = isTaken and id .. '~' .. commands.digits(serial) or id
  local body = cmsgpack.pack(
    ref == name and '' or ref,
    #fields == 2 and fields[1] == format.marker and fields[2] or fields,
    attempts,
    commands.now(),
    errors.add(group, failure),
    lane and lanes.isOfKey(lane) and lane or '',
    serial
  )
  call('HSET', key, name, note and body .. cmsgpack.pack(note) or body)
  order.add(group, name, commands.digits(serial))
  overdraft.charge(group, protocol.state.overdraft, body, 1)
end

-- Nothing if there is none of that name.
function letters.read(group, name)
  local key, oldKey = keysOf(group)
  local own = call('HGET', key, name)
  local body = own or call('HGET', oldKey, name)
  if not body then
    return nil
  end
  local ref, fields, attempts, failedAt, failure, keyLane, serial, note = cmsgpack.unpack(body)
  local letter = {
    bytes = #body,
    ref = ref == '' and name or ref,
    fields = type(fields) == 'string' and { format.marker, fields } or fields,
    attempts = attempts,
    failedAt = failedAt,
    errorJson = failure,
    framesJson = '""',
    keyLane = keyLane,
    note = note,
  }
  if own then
    letter.serial, letter.digest = serial, failure
    letter.errorJson, letter.framesJson = errors.read(group, failure)
  end
  return letter
end

-- `letter` is what `read` gave, or only a serial number.
function letters.remove(group, name, letter)
  local key, oldKey = keysOf(group)
  order.remove(group, name, letter.serial)
  call('HDEL', letter.digest and key or oldKey, name)
  errors.release(group, letter.digest or '')
end

-- Deletes some of it all. Returns whether more remains.
function letters.drop(group)
  call('UNLINK', errors.keyOf(group), keysOf(group))
  return order.drop(group)
end

return letters
