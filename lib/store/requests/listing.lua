-- Lists a batch's requests for sweep.lua. A user who may not list them is still served.

local layout = require('layout')

-- Requests that come one at a time share a run for this long, since the sweep pays for each run.
local RUN_MS = 20

-- Returns where the run starts that the request `id` can join, having unlisted it; or else `id`.
local function joinRun(pattern, run, deadline, id)
  local runDeadline, first, firstMs, last = string.match(run, '^(%d+) ((%d+)%S+) (%S+)$')
  local isJoined = runDeadline == deadline
    and string.match(id, '^%d+') - firstMs < RUN_MS
    and next(redis.pcall('XRANGE', pattern.queue, '(' .. last, '(' .. id, 'COUNT', '1')) == nil
    and redis.pcall('ZREM', pattern.base .. layout.requests, run) == 1
  return isJoined and first or id
end

-- `deadline` and `runs` are those of PUBLISH. Takes and returns the producer's last run.
return function(pattern, deadline, runs, ids, lastRun)
  local members = runs == '' and { '0', deadline } or {}
  for first, last in string.gmatch(runs, '(%d+)-(%d+)') do
    local firstId = #ids == 1 and joinRun(pattern, lastRun, deadline, ids[1])
      or ids[tonumber(first)]
    lastRun = deadline .. ' ' .. firstId .. ' ' .. ids[tonumber(last)]
    members[#members + 1], members[#members + 2] = '0', lastRun
  end
  redis.pcall('ZADD', pattern.base .. layout.requests, unpack(members))
  return lastRun
end
