--@include source
--@include redis/lua/lines
--@include redis/lua/dead-letters
--@include redis/lua/idempotency
--@include redis/lua/rate-limit
-- Deletes some of a group's keys. The group is listed until the last step, so that a removal that
-- was cut short can be run again.
--
-- request  { departed }: the members that are known to be gone
-- Returns  JSON: { donePrefix } once the group is gone, and {} while there is more to delete

local MAX_LINES = 500

local members, isDeparted = call('ZRANGE', consumersKey, 0, -1), setOf(request.departed)
for _, consumer in ipairs(members) do
  if not isDeparted[consumer] then
    refuse('a consumer joined group ' .. cjson.encode(spec.group) .. ' during its removal. Stop it and try again')
  end
end

local function dropLines(names)
  local keys = {}
  for index, name in ipairs(names) do
    keys[index] = linePrefix .. name
  end
  callSliced(keys, 'UNLINK')
  return #names
end

if dropLines(call('LRANGE', readyKey, 0, MAX_LINES - 1)) > 0 then
  call('LTRIM', readyKey, MAX_LINES, -1)
  return '{}'
end
if dropLines(call('ZRANGE', scheduleKey, 0, MAX_LINES - 1)) > 0 then
  call('ZREMRANGEBYRANK', scheduleKey, 0, MAX_LINES - 1)
  return '{}'
end
if members[1] then
  dropLines(call('HKEYS', heldKey(members[1])))
  call('UNLINK', heldKey(members[1]))
  source.dropConsumer(members[1])
  call('ZREM', consumersKey, members[1])
  return '{}'
end

call('UNLINK', deadKey, deadBodiesKey, locksKey, startsKey, stateKey)
source.dropGroup()
-- A group that is created later runs the history again, as after a seek.
call('HSET', stem .. ':info', 'removedAt', now())
call('HDEL', stem .. ':groups', spec.group)
return cjson.encode({ donePrefix = donePrefix })
