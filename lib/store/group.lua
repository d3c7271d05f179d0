-- A group is a pattern, with the members of a GroupSpec (see protocol.ts) and its most used keys.

local layout = require('layout')

local groups = {}

function groups.open(keys, specJson)
  local group = cjson.decode(specJson)
  local groupBase = group.groupBase
  group.queue, group.base = keys[1], keys[2]
  group.consumersKey, group.stateKey = groupBase .. layout.consumers, groupBase .. layout.state
  group.readyKey, group.scheduleKey = groupBase .. layout.ready, groupBase .. layout.schedule
  group.retriesKey = groupBase .. layout.retries
  group.lanePrefix, group.heldPrefix = groupBase .. layout.lane, groupBase .. layout.held
  return group
end

-- Tells the group's other consumers. An ACL may forbid it; they then poll instead.
function groups.notify(group, notice)
  notice.group, notice.from = group.name, group.consumer
  redis.pcall('PUBLISH', group.channel, cjson.encode(notice))
end

-- Counts something for the consumer to log.
function groups.report(group, incident, count)
  if count > 0 then
    group.incidents = group.incidents or {}
    group.incidents[incident] = (group.incidents[incident] or 0) + count
  end
end

return groups
