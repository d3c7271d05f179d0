--@include redis/lua/pattern
--@include modes/streams/ids

-- XINFO answers with alternating names and values.
local function named(values)
  local object = {}
  for index = 1, #values, 2 do
    object[values[index]] = values[index + 1]
  end
  return object
end

local function allGroups()
  local reply, groups = redis.pcall('XINFO', 'GROUPS', queue), {}
  if failed(reply) and not string.find(reply.err, 'no such key') then
    error(reply.err, 0)
  end
  for index, values in ipairs(reply) do
    groups[index] = named(values)
  end
  return groups
end

-- The first id that a group has not finished.
local function firstOwedTo(group)
  return group.pending > 0 and call('XPENDING', queue, group.name)[2] or idAfter(group['last-delivered-id'])
end
