-- Replays or discards dead letters. Those whose order matters are replayed only once the caller has
-- sorted them: the ones that are named by id, and the ones with a key. Until then they are returned.
--
-- args     a GroupSpec, and the request and ids of selection.lua, with { isReplay, isSorted }
-- Returns  { JSON: { removed, seen, total, upTo, position? }, { { id, ref }... } }

local eachSelected = require('features/dead-letters/selection')
local groups = require('store/group')
local lanes = require('store/lanes')
local letters = require('features/dead-letters/letters')
local order = require('features/dead-letters/order')
local patterns = require('store/pattern')

return function(keys, args)
  local group, request, given =
    groups.open(keys, args[1]), cjson.decode(args[2]), { unpack(args, 3) }
  patterns.allowWritesWhenFull(group)
  -- A replayed message that dies again gets a later serial number, so this bound ends the walk.
  local newest = not request.upTo and order.range(group, { limit = 1, isNewestFirst = true })[1]
  request.upTo = request.upTo or string.format('%d', newest and newest.serial or 0)
  local total, removed, unsorted = order.count(group), {}, {}

  local seen, position, strays = eachSelected(group, request, given, function(id, letter)
    if request.isReplay then
      local ref, keyLane = letter.ref, letter.keyLane
      if not request.isSorted and (keyLane ~= '' or given[1]) then
        unsorted[#unsorted + 1] = { id, ref }
        return
      end
      local record = lanes.packRecord(ref, 0, 0, letter.fields, letter.note or '{"isReplay":true}')
      lanes.append(group, keyLane == '' and lanes.ofMessage(ref) or keyLane, record)
    end
    letter.name, removed[#removed + 1] = id, letter
  end)
  lanes.commit(group)
  for _, list in ipairs({ removed, strays }) do
    for _, letter in ipairs(list) do
      letters.remove(group, letter.name, letter)
    end
  end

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
