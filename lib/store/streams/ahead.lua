-- While Redis's clock is behind a stream's last id, new ids only count up from there. A cut script that
-- Redis replays later may have had those ids, and the replay would then refuse the new entries.

local commands = require('store/commands')
local info = require('store/streams/info')

-- More than one script appends.
local GAP = 100000

-- Returns an id that is clear of any such, or nothing if the clock is not behind.
return function(pattern)
  local reply = redis.pcall('XINFO', 'STREAM', pattern.queue)
  local ms, sequence = string.match(info.named(reply)['last-generated-id'] or '', '^(%d+)%-(%d+)$')
  local isBehind = ms and tonumber(ms) > commands.now() and #sequence < 14
  return isBehind and string.format('%s-%d', ms, sequence + GAP) or nil
end
