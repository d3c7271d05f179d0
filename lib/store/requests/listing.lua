-- Lists a part's requests for sweep.lua. A user who may not list them is still served.

local layout = require('layout')

-- `deadline` and `runs` are those of PartDetails.
return function(pattern, deadline, runs, ids)
  local members = runs == '' and { '0', deadline } or {}
  for first, last in string.gmatch(runs, '(%d+)-(%d+)') do
    members[#members + 1], members[#members + 2] =
      '0', deadline .. ' ' .. ids[tonumber(first)] .. ' ' .. ids[tonumber(last)]
  end
  redis.pcall('ZADD', pattern.base .. layout.requests, unpack(members))
end
