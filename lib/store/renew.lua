-- Renews a slice of the leases of a consumer that holds too many for one upkeep.
--
-- args     a GroupSpec, and { refs }, sorted
-- Returns  the lostRefs and incidents of an UpkeepSummary

local groups = require('store/group')
local reader = require('mode/reader')

return function(keys, args)
  local group = groups.open(keys, args[1])
  local lostRefs = reader.renew(group, cjson.decode(args[2]).refs)
  return cjson.encode({ lostRefs = lostRefs, incidents = group.incidents })
end
