-- A pattern's steady time, for all that waits or lasts: Redis's clock, plus an offset that cancels its steps.
--
-- A step back shows against the mark, which is the latest time that any script has used. A step forward
-- looks like time passing, so it takes `pattern.witnessJson`: what the caller's own clocks say (see witness.ts).
-- Once a script has asked the time, `pattern.clockReading` is what to tell that caller.

local commands = require('store/commands')
local layout = require('layout')
local protocol = require('protocol')

local clock = {}

local MARK_GAP_MS = 500

local function read(pattern, mayWrite)
  local infoKey = pattern.base .. layout.info
  local witness = (pattern.witnessJson or '') ~= '' and cjson.decode(pattern.witnessJson) or nil
  local stored = redis.call('HMGET', infoKey, protocol.info.clockOffset, protocol.info.clockMark)
  local oldOffset, mark = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0
  local seen, isDoubtful = commands.now() + oldOffset, nil
  local isOffsetNew = witness and witness.offset ~= oldOffset
  local earliest = math.max(mark, witness and not isOffsetNew and witness.earliest or 0)
  local limit = witness and witness.latest + protocol.clockToleranceMs or math.huge
  local time = seen
  if seen < earliest - protocol.clockToleranceMs then
    time = earliest
  -- Once a script has stored times from after a step, going back on it would make those late.
  elseif seen > limit and mark <= limit then
    isDoubtful = not witness.isSure or nil
    -- Both ways, what waits then ends late rather than early.
    local slackMs = isDoubtful and 0 or witness.latestByTimer - witness.earliest
    time = math.max(witness.latest - slackMs, mark)
  end
  local offset = isDoubtful and oldOffset or time - commands.now()
  if mayWrite and not isDoubtful and (offset ~= oldOffset or time > mark + MARK_GAP_MS) then
    local newOffset, newMark = commands.digits(offset), commands.digits(time)
    redis.call(
      'HSET',
      infoKey,
      protocol.info.clockOffset,
      newOffset,
      protocol.info.clockMark,
      newMark
    )
  end
  local hasStepped = time ~= seen
    or isOffsetNew
    or witness and seen > witness.latestByTimer + protocol.clockToleranceMs
  pattern.clockReading = {
    time = isDoubtful and seen or time,
    offset = offset,
    isDoubtful = isDoubtful,
    hasStepped = hasStepped or nil,
  }
  pattern.steadyTime = time
  return time
end

-- In milliseconds. It stands still for the length of a script.
function clock.now(pattern)
  return pattern.steadyTime or read(pattern, true)
end

-- For a script that stores no time.
function clock.peek(pattern)
  return read(pattern, false)
end

-- A time of day as steady time. After a step, the sender's clock tells which side of it was right.
function clock.ofDate(pattern, date, sendersNow)
  local wasRightBefore = math.abs(clock.now(pattern) - sendersNow)
    < math.abs(commands.now() - sendersNow)
  return wasRightBefore and date or date + pattern.clockReading.offset
end

return clock
