-- A consumer's place in its group.

local commands = require('store/commands')
local groups = require('store/group')
local layout = require('layout')
local protocol = require('protocol')

local membership = {}

local call = redis.call

-- Most ACKs pass through no script, so a consumer reports their number with its next one.
function membership.countCompleted(group, count)
  if count > 0 then
    call('HINCRBY', group.stateKey, protocol.state.completed, count)
  end
end

local function join(group, leaseEnd)
  require('store/pattern').claimMode(group, require('mode/source'))
  require('mode/reader').join(group)
  local isNew = call('HSET', group.base .. layout.groups, group.name, cjson.encode(group.retention))
    == 1
  local removedAt = isNew and call('HGET', group.base .. layout.info, protocol.info.removedAt)
  if removedAt then
    call('HSET', group.stateKey, protocol.state.epoch, removedAt)
  end
  call('ZADD', group.consumersKey, leaseEnd, group.consumer)
  groups.notify(group, { kind = 'joined', consumer = group.consumer })
  groups.report(group, 'joined', 1)
end

-- Renews this consumer's lease, and joins the group if it was not a member.
function membership.renew(group)
  local leaseEnd = commands.now() + group.leaseMs
  local isMember = call('ZADD', group.consumersKey, 'XX', 'CH', leaseEnd, group.consumer) == 1
    or call('ZSCORE', group.consumersKey, group.consumer)
  if not isMember then
    join(group, leaseEnd)
  end
end

function membership.standing(group)
  local names, ahead = call('ZRANGE', group.consumersKey, 0, -1), 0
  for _, name in ipairs(names) do
    ahead = ahead + (name < group.consumer and 1 or 0)
  end
  return { members = #names, ahead = ahead }
end

return membership
