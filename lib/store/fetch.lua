-- Decides how many messages a consumer gets, and from where.

local budgets = require('store/budget')
local hooks = require('store/hooks')
local membership = require('store/membership')
local protocol = require('protocol')
local reader = require('mode/reader')
local take = require('store/take')
local timers = require('store/timers')

-- Nothing announces that a closed source may be read again.
local CLOSED_POLL_MS = 1000

-- Whether the group has to work off its records before it may copy more out of the stream or list.
local function isOverdrawn(group)
  local overdraft = require('store/overdraft')
  if not group.isFull then
    return overdraft.clear(group)
  end
  -- Otherwise finished messages would count against it until the next upkeep.
  reader.trim(group, 0)
  return overdraft.isSpent(group, protocol.state.overdraft)
    and require('store/lanes').hasMoreThan(group, protocol.probes - 1)
end

-- Lanes go first, so that recovered messages run ahead of newer ones.
local function takeInAnyOrder(group, taken, budget, limits, mayHaveLanes)
  return mayHaveLanes and take.fromLanes(group, taken, budget, limits.runLength, take.MAX_LANES)
    or not limits.isSourceClosed and take.fromSource(group, taken, budget)
end

-- Lets features look into what was taken. Returns their marks, each with a word for every message.
local function inspect(group, entries)
  local marks = {}
  hooks.run('inspect', group, entries, marks)
  for name, words in pairs(marks) do
    marks[name] = table.concat(words, ' ')
  end
  return next(marks) and marks
end

-- Returns what take.lua describes, and puts its state, count, bytes, marks and wakeInMs in `summary`.
return function(group, limits, summary)
  membership.renew(group)
  local wanted = math.min(limits.messages, reader.MAX_READ)
  local isAnythingWaiting = timers.isAnythingWaiting(group)
  if isAnythingWaiting then
    -- The caller's next call will tell whether the clock has stepped.
    if require('store/clock').now(group) and group.clockReading.isDoubtful then
      summary.state = 'more'
      return nil
    end
    for _, releaseDue in ipairs(hooks.named('releaseDue')) do
      wanted = math.min(wanted, releaseDue(group, limits.bytes) or wanted)
    end
    require('store/wake')(group, take.MAX_LANES, limits.bytes)
  end
  local state = redis.call(
    'HMGET',
    group.stateKey,
    protocol.state.paused,
    protocol.state.overdraft,
    protocol.state.seekingUntil
  )
  if state[1] then
    summary.state = 'paused'
    return nil
  end
  for _, allowance in ipairs(hooks.named('allowance')) do
    local count, reopensInMs = allowance(group)
    if count == 0 then
      summary.state, summary.wakeInMs = 'limited', reopensInMs
      return nil
    end
    wanted = math.min(wanted, count)
  end

  local isSeeking = state[3] and tonumber(state[3]) > require('store/clock').now(group)
  limits.isSourceClosed = isSeeking or state[2] and isOverdrawn(group)
  local budget = budgets.new(wanted, limits.bytes, group)
  local taken = { runs = {}, reads = {}, count = 0, entries = hooks.named('inspect')[1] and {} }
  local hasMore = (hooks.named('take')[1] or takeInAnyOrder)(
    group,
    taken,
    budget,
    limits,
    isAnythingWaiting
  )
  summary.count, summary.bytes = taken.count, limits.bytes - budget.bytesLeft()
  summary.marks = taken.entries and taken.count > 0 and inspect(group, taken.entries) or nil
  summary.wakeInMs = not hasMore and timers.nextDue(group) or nil
  summary.state = (hasMore or summary.wakeInMs == 0) and 'more' or 'empty'
  if summary.state == 'empty' and (limits.isSourceClosed or group.isAtPendingLimit) then
    summary.state = 'limited'
    summary.wakeInMs = math.min(summary.wakeInMs or math.huge, CLOSED_POLL_MS)
    require('store/group').report(
      group,
      'overdrawn',
      limits.isSourceClosed and not isSeeking and 1 or 0
    )
  end
  return taken
end
