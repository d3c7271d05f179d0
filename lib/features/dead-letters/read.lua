-- args     a GroupSpec, and the request and ids of selection.lua
-- Returns  { the position to go on from or nil, { { id, body, position }... } }

local eachSelected = require('features/dead-letters/selection')
local groups = require('store/group')

return function(keys, args)
  local letters = {}
  local _, position = eachSelected(
    groups.open(keys, args[1]),
    cjson.decode(args[2]),
    { unpack(args, 3) },
    function(...)
      letters[#letters + 1] = { ... }
    end
  )
  return { position, letters }
end
