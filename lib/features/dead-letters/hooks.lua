-- A group's dead letters: a sorted set of ids, scored by a serial number, and a hash of bodies.
-- A body is seven MessagePack values: ref, fields, attempts, failedAt, error JSON, its key's lane or
-- '', and the format version. An eighth, if there is one, is the note that its replay is to have.

local commands = require('store/commands')
local groups = require('store/group')
local lanes = require('store/lanes')

local deadLetters = {}

local call = redis.call

-- The field of the group's state that counts them all.
local TOTAL = 'buried'

-- The sorted set and the hash.
function deadLetters.keysOf(group)
  return group.groupBase .. ':dead', group.groupBase .. ':dead:bodies'
end

function deadLetters.onFailed(group, ref, fields, lane, id, attempts, errorJson, note)
  local keyLane = lane and lanes.isOfKey(lane) and lane or ''
  local body = cmsgpack.pack(ref, fields, attempts, commands.now(), errorJson, keyLane, 1)
  local isStored = pcall(function()
    local idsKey, bodiesKey = deadLetters.keysOf(group)
    local serial = commands.digits(call('HINCRBY', group.stateKey, TOTAL, '1'))
    -- Two messages may carry the same id, and neither may replace the other.
    local name = call('ZSCORE', idsKey, id) and id .. '~' .. serial or id
    call('HSET', bodiesKey, name, note and body .. cmsgpack.pack(note) or body)
    call('ZADD', idsKey, serial, name)
  end)
  if not isStored then
    groups.report(group, 'deadLetterRefused', 1)
  end
  return isStored
end

function deadLetters.measure(group, counts)
  counts.dead = call('ZCARD', (deadLetters.keysOf(group)))
  counts.deadLettered = tonumber(call('HGET', group.stateKey, TOTAL)) or 0
end

function deadLetters.removeGroup(group)
  call('UNLINK', deadLetters.keysOf(group))
end

return deadLetters
