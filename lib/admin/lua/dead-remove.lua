--@include admin/lua/dead-selection
--@include redis/lua/lines
-- Replays or discards dead letters.
--
-- request  also { isReplay }
-- Returns  JSON: { removed, seen, total, upTo, position? }

allowWritesWhenFull()
-- A replayed message that dies again gets a later serial number, so this bound ends the walk.
request.upTo = request.upTo or call('ZRANGE', deadKey, -1, -1, 'WITHSCORES')[2] or '0'
local total, ids = call('ZCARD', deadKey), {}

local seen, position = eachSelected(function(id, body)
  if request.isReplay then
    local ref, fields, _, _, _, line = cmsgpack.unpack(body)
    if line == '' then
      lines.park(ref, fields, 0, 0, 0)
    else
      lines.append(line, packRecord(ref, 0, 0, fields), 0)
    end
  end
  ids[#ids + 1] = id
end)
lines.commit()
callSliced(ids, 'ZREM', deadKey)
callSliced(ids, 'HDEL', deadBodiesKey)

lines.announce()
return cjson.encode({ removed = #ids, seen = seen, total = total, upTo = request.upTo, position = position or nil })
