-- Decides how many messages a consumer gets, and from where.

local budgets = require('store/budget')
local hooks = require('store/hooks')
local lanes = require('store/lanes')
local membership = require('store/membership')
local protocol = require('protocol')
local reader = require('mode/reader')
local take = require('store/take')
local timers = require('store/timers')

-- Lanes go first, so that recovered messages run ahead of newer ones.
local function takeInAnyOrder(group, taken, budget, limits, mayHaveLanes)
  return mayHaveLanes and take.fromLanes(group, taken, budget, limits.runLength, take.MAX_LANES)
    or take.fromSource(group, taken, budget)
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
    for _, releaseDue in ipairs(hooks.named('releaseDue')) do
      wanted = math.min(wanted, releaseDue(group, limits.bytes) or wanted)
    end
    lanes.wakeDue(group)
  end
  if redis.call('HEXISTS', group.stateKey, protocol.state.paused) == 1 then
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

  local budget = budgets.new(wanted, limits.bytes)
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
  return taken
end
