--@include admin/lua/dead-selection
--@include redis/lua/lines
-- Replays or discards dead letters.
--
-- Letters whose order matters are replayed only once the caller has sorted them: those that are named
-- by id, and those with an ordered key. Until then their ids and refs are returned.
--
-- request  also { isReplay, isSorted }
-- Returns  { JSON: { removed, seen, total, upTo, position? }, { { id, ref }... } }

allowWritesWhenFull()
-- A replayed message that dies again gets a later serial number, so this bound ends the walk.
request.upTo = request.upTo or call('ZRANGE', deadKey, -1, -1, 'WITHSCORES')[2] or '0'
local total, ids, unsorted = call('ZCARD', deadKey), {}, {}

local seen, position = eachSelected(function(id, body)
  if request.isReplay then
    local ref, fields, _, _, _, line, _, note = cmsgpack.unpack(body)
    if not request.isSorted and (line ~= '' or #ARGV > 2) then
      unsorted[#unsorted + 1] = { id, ref }
      return
    end
    lines.append(line == '' and 'm' .. ref or line, packRecord(ref, 0, 0, fields, note or '{"isReplay":true}'), 0)
  end
  ids[#ids + 1] = id
end)
lines.commit()
callSliced(ids, 'ZREM', deadKey)
callSliced(ids, 'HDEL', deadBodiesKey)

lines.announce()
local summary = { removed = #ids, seen = seen, total = total, upTo = request.upTo, position = position or nil }
return { cjson.encode(summary), unsorted }
