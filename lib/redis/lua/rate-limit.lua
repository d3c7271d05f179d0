--@include redis/lua/group
--@include redis/lua/envelope
-- A sliding window over the group's starts. Each grant is scored by its time and named by the running
-- totals before and after it, so the first and last grant give the count.

local startsKey = groupStem .. ':starts'
local rateLimit = {}
local total, oldestAt = 0, nil

-- How many messages may start now.
function rateLimit.allowance()
  call('ZREMRANGEBYSCORE', startsKey, '-inf', '(' .. (now() - spec.rateLimit.perMs))
  local oldest = call('ZRANGE', startsKey, 0, 0, 'WITHSCORES')
  if not oldest[1] then
    return spec.rateLimit.max
  end
  oldestAt = tonumber(oldest[2])
  total = tonumber(string.match(call('ZRANGE', startsKey, -1, -1)[1], '%d+$'))
  return max(0, spec.rateLimit.max - (total - tonumber(string.match(oldest[1], '^%d+'))))
end

local function isExpired(fields, note)
  local expiresAt = tonumber(metaOf(fields, 'expiresAt'))
  return expiresAt and expiresAt <= now() and not (note and cjson.decode(note).isReplay)
end

-- Counts those of the { ref, fields, note } entries that will start. Returns the places of any that
-- have expired, since the consumer's clock may not yet say so.
function rateLimit.spendOn(entries, identities)
  local count, expired = 0, {}
  for place, entry in ipairs(entries) do
    if isExpired(entry[2], entry[3]) then
      expired[#expired + 1] = place
    elseif not (identities and string.sub(identities[place], 1, 1) == '!') then
      count = count + 1
    end
  end
  if count > 0 then
    call('ZADD', startsKey, now(), string.format('%015d-%d', total, total + count))
    call('PEXPIRE', startsKey, spec.rateLimit.perMs + 1000)
  end
  return expired[1] and expired
end

function rateLimit.reopensInMs()
  return (oldestAt or now()) + spec.rateLimit.perMs + 1 - now()
end
