--@include admin/lua/request
-- Moves a group's place in the stream.
--
-- request  { from }: the first id to deliver, or "$" for whatever comes next

allowWritesWhenFull()
local cursor = request.from
if cursor ~= '$' and cursor ~= '0-0' then
  -- An entry that exists, so that a time in the future cannot hide messages that are yet to come.
  local before = call('XREVRANGE', queue, '(' .. cursor, '-', 'COUNT', 1)[1]
  cursor = before and before[1] or '0-0'
end
-- What is forwarded from now on is no repeat of what was forwarded before.
call('HINCRBY', stateKey, 'epoch', 1)
call('XGROUP', 'SETID', queue, spec.group, cursor)
notify({ kind = 'due', inMs = 0 })
