--@include redis/lua/keys
-- The part of publish.lua that lists requests for modes/sweep-requests.lua. A user who may not list
-- them is still served.

-- Requests that come one at a time share a run for this long, since the sweep pays for each run.
local RUN_MS = 20
local requestsKey, members, runStart = stem .. ':requests', source.hasKeys and {} or { '0', deadline }, nil

-- Returns where the run starts that the request `id` can join, having unlisted it; or else `id`.
local function joinLastRun(id)
  local runDeadline, first, firstMs, last = string.match(lastRun or '', '^(%d+) ((%d+)%S+) (%S+)$')
  local isJoined = runDeadline == deadline
    and string.match(id, '^%d+') - firstMs < RUN_MS
    and next(redis.pcall('XRANGE', queue, '(' .. last, '(' .. id, 'COUNT', '1')) == nil
    and redis.pcall('ZREM', requestsKey, lastRun) == 1
  return isJoined and first or id
end

for index = 1, #shapes do
  runStart = runStart or shapes[index] == -3 and (#shapes == 1 and joinLastRun(ids[1]) or ids[index])
  if runStart and shapes[index + 1] ~= -3 then
    lastRun = deadline .. ' ' .. runStart .. ' ' .. ids[index]
    members[#members + 1], members[#members + 2], runStart = '0', lastRun, nil
  end
end
redis.pcall('ZADD', requestsKey, unpack(members))
