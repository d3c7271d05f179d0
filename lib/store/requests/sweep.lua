-- Removes stored requests that are answered or past their deadline. They may hold passwords, and
-- unlike events are of no use as history.
--
-- publish.lua lists them in a sorted set, scored by when to look at them next. A member is a deadline,
-- and on a stream also the first and last id of a run of requests.
--
-- args     the `more` of the step before, or '{}'; the pattern's closing tag; and the caller's time
-- Returns  JSON: { more?, isEmpty }

local budgets = require('store/budget')
local commands = require('store/commands')
local copies = require('store/requests/copies')
local inList = require('store/list/requests')
local inStream = require('store/streams/requests')
local layout = require('layout')
local patterns = require('store/pattern')
local protocol = require('protocol')
local streamIds = require('wire/stream-ids')

-- A consumer that comes a moment late still finds a request, and counts it as expired.
local GRACE_MS = 5000
local LOOK_AGAIN_MS = 9000
-- A younger run may be under way. Were it postponed, the next sweep could not trim what follows it.
local YOUNG_MS = 1000
local MAX_MEMBERS = 400

return function(keys, args)
  local pattern, more = patterns.open(keys), cjson.decode(args[1])
  local now = commands.deadlineTime(tonumber(args[3]))
  pattern.closingTag = args[2]
  local requestsKey, overdueBy = pattern.base .. layout.requests, more.overdueBy or now - GRACE_MS
  local budget = budgets.new(1500, 2 * 1024 * 1024)
  local young = more.young or 0
  local due = redis.call('ZRANGEBYSCORE', requestsKey, '-inf', now, 'LIMIT', young, MAX_MEMBERS)
  local runs, overdue, removed, postponed = {}, {}, {}, {}
  local function postpone(member, time)
    postponed[#postponed + 1], postponed[#postponed + 2] = commands.digits(time), member
  end

  for _, member in ipairs(due) do
    local deadline, first, last = string.match(member, '^(%d+) ?(%S*) ?(%S*)$')
    local ageMs = commands.now() - (string.match(last, '^%d+') or 0)
    if ageMs >= 0 and ageMs < YOUNG_MS then
      young = young + 1
    elseif first ~= '' then
      runs[#runs + 1] =
        { member = member, deadline = tonumber(deadline), first = first, last = last }
    elseif tonumber(deadline) <= overdueBy then
      overdue[#overdue + 1] = member
    else
      postpone(member, deadline + GRACE_MS)
    end
  end

  patterns.allowWritesWhenFull(pattern)
  streamIds.sortByFirst(runs)
  local mayHaveCopies = runs[1] and copies.mayExist(pattern)
  for _, run in ipairs(runs) do
    if budget.isSpent() then
      break
    end
    local remove = run.deadline <= overdueBy and inStream.removeAll or inStream.removeFinished
    if remove(pattern, run.first, run.last, budget) then
      removed[#removed + 1] = run.member
      if mayHaveCopies then
        postpone(commands.digits(run.deadline), run.deadline + GRACE_MS)
      end
    else
      postpone(run.member, math.min(now + LOOK_AGAIN_MS, run.deadline + GRACE_MS))
    end
  end

  inStream.commit(pattern)

  local index, cursor
  if #overdue > 0 then
    if not more.cursor and redis.call('TYPE', pattern.queue).ok ~= protocol.keyType.streams then
      inList.removeExpired(pattern.base .. layout.arrived, 0, overdueBy, budget)
      index = inList.removeExpired(pattern.queue, more.index or 0, overdueBy, budget)
    end
    cursor = not index and copies.emptyOverdue(pattern, more.cursor, overdueBy, budget) or nil
    commands.callSliced((index or cursor) and {} or overdue, 'ZREM', requestsKey)
  end
  commands.callSliced(removed, 'ZREM', requestsKey)
  commands.callSliced(postponed, 'ZADD', requestsKey)

  local hasMore = index or cursor or budget.isSpent() or #due == MAX_MEMBERS
  return cjson.encode({
    more = hasMore and {
      young = young,
      index = index,
      cursor = cursor,
      overdueBy = (index or cursor) and overdueBy,
    } or nil,
    isEmpty = redis.call('EXISTS', requestsKey) == 0,
  })
end
