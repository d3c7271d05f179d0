-- A sliding window over the group's starts. Each grant is scored by its time and named by the running
-- totals before and after it, so the first and last grant give the count. The set has no TTL, which
-- would let Redis evict it; each fetch and upkeep drops the grants that have left the window.

local clock = require('store/clock')
local commands = require('store/commands')
local envelope = require('wire/envelope')

local rateLimit = {}

local call = redis.call

local total = 0

local function startsKeyOf(group)
  return group.groupBase .. ':starts'
end

function rateLimit.tidy(group)
  local windowStart = clock.now(group) - group.settings.rateLimit.perMs
  call('ZREMRANGEBYSCORE', startsKeyOf(group), '-inf', '(' .. windowStart)
end

function rateLimit.allowance(group)
  local limit, startsKey, now = group.settings.rateLimit, startsKeyOf(group), clock.now(group)
  if group.clockReading.isDoubtful then
    return 0, 0
  end
  rateLimit.tidy(group)
  local oldest = call('ZRANGE', startsKey, 0, 0, 'WITHSCORES')
  if not oldest[1] then
    return limit.max
  end
  total = tonumber(string.match(call('ZRANGE', startsKey, -1, -1)[1], '%d+$'))
  local started = total - tonumber(string.match(oldest[1], '^%d+'))
  return math.max(0, limit.max - started), oldest[2] + limit.perMs + 1 - now
end

local function hasExpired(group, fields, note)
  return envelope.hasExpired(fields, commands.deadlineTime(group.callersNow))
    and not (note and cjson.decode(note).isReplay)
end

-- Counts the messages that will start. It marks the `expired`, since the consumer's clock may not yet
-- say so.
function rateLimit.inspect(group, entries, marks)
  local count, expired = 0, {}
  for place, entry in ipairs(entries) do
    expired[place] = ''
    if hasExpired(group, entry[2], entry[3]) then
      expired[place] = 'yes'
      marks.expired = expired
    elseif not entry.willNotStart then
      count = count + 1
    end
  end
  if count > 0 then
    call(
      'ZADD',
      startsKeyOf(group),
      clock.now(group),
      string.format('%015d-%d', total, total + count)
    )
  end
end

function rateLimit.removeGroup(group)
  call('UNLINK', startsKeyOf(group))
end

return rateLimit
