--@include redis/lua/group
-- A group's dead letters: a sorted set of ids, scored by a serial number, and a hash of bodies.
-- A body is seven MessagePack values: ref, fields, attempts, failedAt, error JSON, line ('' for none)
-- and the format version. An eighth, if there is one, is the note that its replay is to have.

local deadKey, deadBodiesKey = groupStem .. ':dead', groupStem .. ':dead:bodies'

-- Returns false, having stored nothing that counts, if Redis refuses a write.
local function bury(ref, fields, line, id, attempts, errorJson, note)
  local keyLine = line and string.sub(line, 1, 1) == 'k' and line or ''
  local body = cmsgpack.pack(ref, fields, attempts, now(), errorJson, keyLine, 1)
  body = note and body .. cmsgpack.pack(note) or body
  return pcall(function()
    local serial = digits(call('HINCRBY', stateKey, 'buried', '1'))
    -- Two messages may carry the same id, and neither may replace the other.
    local name = call('ZSCORE', deadKey, id) and id .. '~' .. serial or id
    call('HSET', deadBodiesKey, name, body)
    call('ZADD', deadKey, serial, name)
  end)
end
