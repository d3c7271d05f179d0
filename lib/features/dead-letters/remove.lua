-- Replays or discards dead letters. Those whose order matters are replayed only once the caller has
-- sorted them: the ones that are named by id, and the ones with a key. Until then they are returned.
--
-- args     a GroupSpec, and the request and ids of selection.lua, with { isReplay, isSorted }
-- Returns  { JSON: { removed, seen, total, upTo, position? }, { { id, ref }... } }

local commands = require('store/commands')
local deadLetters = require('features/dead-letters/hooks')
local eachSelected = require('features/dead-letters/selection')
local groups = require('store/group')
local lanes = require('store/lanes')
local patterns = require('store/pattern')

return function(keys, args)
  local group, request, given =
    groups.open(keys, args[1]), cjson.decode(args[2]), { unpack(args, 3) }
  local idsKey, bodiesKey = deadLetters.keysOf(group)
  patterns.allowWritesWhenFull(group)
  -- A replayed message that dies again gets a later serial number, so this bound ends the walk.
  request.upTo = request.upTo or redis.call('ZRANGE', idsKey, -1, -1, 'WITHSCORES')[2] or '0'
  local total, removed, unsorted = redis.call('ZCARD', idsKey), {}, {}

  local seen, position = eachSelected(group, request, given, function(id, body)
    if request.isReplay then
      local ref, fields, _, _, _, keyLane, _, note = cmsgpack.unpack(body)
      if not request.isSorted and (keyLane ~= '' or given[1]) then
        unsorted[#unsorted + 1] = { id, ref }
        return
      end
      local record = lanes.packRecord(ref, 0, 0, fields, note or '{"isReplay":true}')
      lanes.append(keyLane == '' and lanes.ofMessage(ref) or keyLane, record, 0)
    end
    removed[#removed + 1] = id
  end)
  lanes.commit(group)
  commands.callSliced(removed, 'ZREM', idsKey)
  commands.callSliced(removed, 'HDEL', bodiesKey)

  lanes.announce(group)
  local summary = {
    removed = #removed,
    seen = seen,
    total = total,
    upTo = request.upTo,
    position = position or nil,
  }
  return { cjson.encode(summary), unsorted }
end
