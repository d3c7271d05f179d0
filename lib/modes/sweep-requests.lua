--@include modes/streams/requests
--@include modes/list/requests
--@include modes/scrub-requests
-- Removes stored requests that are answered or past their deadline. They may hold passwords, and
-- unlike events are of no use as history.
--
-- publish.lua lists them in a sorted set, scored by when to look at them next. A member is a deadline,
-- and on a stream also the first and last id of a run of requests.
--
-- ARGV[1]  the `more` of the step before, or '{}'
-- Returns  JSON: { more?, isEmpty }

-- A consumer that comes a moment late still finds a request, and counts it as expired.
local GRACE_MS = 5000
local LOOK_AGAIN_MS = 9000
local MAX_MEMBERS = 400

local requestsKey, more = stem .. ':requests', cjson.decode(ARGV[1])
local budget, overdueBy = newBudget(1500, 2 * 1024 * 1024), more.overdueBy or now() - GRACE_MS

local due = call('ZRANGEBYSCORE', requestsKey, '-inf', now(), 'LIMIT', 0, MAX_MEMBERS)
local runs, overdue, removed, postponed = {}, {}, {}, {}
local function postpone(member, time)
  postponed[#postponed + 1], postponed[#postponed + 2] = digits(time), member
end

for _, member in ipairs(due) do
  local deadline, first, last = string.match(member, '^(%d+) ?(%S*) ?(%S*)$')
  if first ~= '' then
    local ms, sequence = parseId(first)
    runs[#runs + 1] = { member = member, deadline = tonumber(deadline), first = first, last = last, ms = ms, sequence = sequence }
  elseif tonumber(deadline) <= overdueBy then
    overdue[#overdue + 1] = member
  else
    postpone(member, deadline + GRACE_MS)
  end
end

allowWritesWhenFull()
table.sort(runs, function(left, right)
  return left.ms < right.ms or left.ms == right.ms and left.sequence < right.sequence
end)
local mayHaveCopies = runs[1] and copies.mayExist()
for _, run in ipairs(runs) do
  if budget.isSpent() then
    break
  end
  local remove = run.deadline <= overdueBy and streamRequests.removeAll or streamRequests.removeFinished
  if remove(run.first, run.last, budget) then
    removed[#removed + 1] = run.member
    if mayHaveCopies then
      postpone(digits(run.deadline), run.deadline + GRACE_MS)
    end
  else
    postpone(run.member, min(now() + LOOK_AGAIN_MS, run.deadline + GRACE_MS))
  end
end

streamRequests.commit()

local index, cursor
if #overdue > 0 then
  if not more.cursor and call('TYPE', queue).ok ~= 'stream' then
    listRequests.removeExpired(stem .. ':arrived', 0, overdueBy, budget)
    index = listRequests.removeExpired(queue, more.index or 0, overdueBy, budget)
  end
  cursor = not index and copies.scrub(more.cursor, overdueBy, budget) or nil
  callSliced((index or cursor) and {} or overdue, 'ZREM', requestsKey)
end
callSliced(removed, 'ZREM', requestsKey)
callSliced(postponed, 'ZADD', requestsKey)

local hasMore = index or cursor or budget.isSpent() or #due == MAX_MEMBERS
return cjson.encode({
  more = hasMore and { index = index, cursor = cursor, overdueBy = (index or cursor) and overdueBy } or nil,
  isEmpty = call('EXISTS', requestsKey) == 0,
})
