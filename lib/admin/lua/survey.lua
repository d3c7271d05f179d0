--@include modes/streams/info
--@include redis/lua/delayed
-- What Redis knows of a pattern, whatever its mode.
--
-- Returns  JSON: { mode?, groups?, foreignGroups?, delayed, due, duplicates }

local MODE_OF_TYPE = { stream = 'streams', list = 'list' }

local keyType = call('TYPE', queue).ok
local groups, foreignGroups = call('HKEYS', stem .. ':groups'), {}
local isOurs = setOf(groups)
for _, group in ipairs(keyType == 'stream' and allGroups() or {}) do
  foreignGroups[#foreignGroups + 1] = not isOurs[group.name] and group.name or nil
end

return cjson.encode({
  mode = MODE_OF_TYPE[keyType] or call('GET', stem .. ':mode') or nil,
  groups = groups[1] and groups,
  foreignGroups = foreignGroups[1] and foreignGroups,
  delayed = call('ZCARD', delayedKey),
  due = call('ZCOUNT', delayedKey, '-inf', now()),
  duplicates = tonumber(call('HGET', stem .. ':info', 'duplicates')) or 0,
})
