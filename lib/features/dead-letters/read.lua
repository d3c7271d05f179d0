-- args     a GroupSpec, and the request and ids of selection.lua
-- Returns  { the position to go on from or nil, { { id, body, position }... } }. A body is MessagePack:
--          ref, fields, attempts, failedAt, and the error and its frames as JSON.

local eachSelected = require('features/dead-letters/selection')
local groups = require('store/group')

return function(keys, args)
  local letters = {}
  local _, position = eachSelected(
    groups.open(keys, args[1]),
    cjson.decode(args[2]),
    { unpack(args, 3) },
    function(id, letter, place)
      local body = cmsgpack.pack(
        letter.ref,
        letter.fields,
        letter.attempts,
        letter.failedAt,
        letter.errorJson,
        letter.framesJson
      )
      letters[#letters + 1] = { id, body, place }
    end
  )
  return { position, letters }
end
