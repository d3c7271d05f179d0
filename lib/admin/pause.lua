-- Pauses or resumes a group.
--
-- request  { isPaused }

local groups = require('store/group')
local patterns = require('store/pattern')
local protocol = require('protocol')

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  patterns.allowWritesWhenFull(group)
  if request.isPaused then
    redis.call('HSET', group.stateKey, protocol.state.paused, 1)
    groups.notify(group, { kind = 'pause' })
  else
    redis.call('HDEL', group.stateKey, protocol.state.paused)
    groups.notify(group, { kind = 'due', inMs = 0 })
  end
end
