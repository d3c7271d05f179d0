-- Reads XINFO, which answers with alternating names and values.

local streamIds = require('wire/stream-ids')

local info = {}

function info.named(values)
  local object = {}
  for index = 1, #values, 2 do
    object[values[index]] = values[index + 1]
  end
  return object
end

function info.allGroups(pattern)
  local reply, found = redis.pcall('XINFO', 'GROUPS', pattern.queue), {}
  if reply.err and not string.find(reply.err, 'no such key') then
    error(reply.err, 0)
  end
  for index, values in ipairs(reply) do
    found[index] = info.named(values)
  end
  return found
end

-- The first id that one of `allGroups` has not finished.
function info.firstOwedTo(pattern, group)
  return group.pending > 0 and redis.call('XPENDING', pattern.queue, group.name)[2]
    or streamIds.after(group['last-delivered-id'])
end

-- Nothing if the stream has no such group.
function info.ofGroup(group)
  for _, candidate in ipairs(info.allGroups(group)) do
    if candidate.name == group.name then
      return candidate
    end
  end
end

return info
