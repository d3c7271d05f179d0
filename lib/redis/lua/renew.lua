--@include source
-- Renews a slice of the leases of a consumer that holds too many for one upkeep.
--
-- ARGV[2]  JSON: { refs }, sorted
-- Returns  JSON: { lostRefs, incidents }

local lostRefs = source.renew(cjson.decode(ARGV[2]).refs)
return cjson.encode({ lostRefs = lostRefs, incidents = next(incidents) and incidents })
