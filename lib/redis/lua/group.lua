--@include redis/lua/pattern
-- What every script on a group starts with.
--
-- ARGV[1]  JSON: { group, groupStem, channel }, and for a consumer its name and settings

local spec = cjson.decode(ARGV[1])
local me, groupStem = spec.consumer, spec.groupStem
local consumersKey, stateKey = groupStem .. ':consumers', groupStem .. ':state'

-- Exists while a consumer lives but cannot subscribe.
local function unseenKey(consumer)
  return groupStem .. ':unseen:' .. consumer
end

-- Exists while all of a consumer's handlers hang.
local function stalledKey(consumer)
  return groupStem .. ':stalled:' .. consumer
end

-- Nothing if none is missing.
local function missingFrom(actual, expected)
  local present, missing = setOf(actual), {}
  for _, value in ipairs(expected) do
    missing[#missing + 1] = not present[value] and value or nil
  end
  return missing[1] and missing
end

-- Tells the group's other consumers. An ACL may forbid it; they then poll instead.
local function notify(notice)
  notice.group, notice.from = spec.group, me
  redis.pcall('PUBLISH', spec.channel, cjson.encode(notice))
end

-- Things for the consumer to log, as a count per kind.
local incidents = {}
local function report(kind, count)
  if count > 0 then
    incidents[kind] = (incidents[kind] or 0) + count
  end
end
