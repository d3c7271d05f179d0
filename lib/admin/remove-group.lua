-- Deletes some of a group's keys. The group is listed until the last step, so that a removal that
-- was cut short can be run again.
--
-- request  { departed }: the members that are known to be gone
-- Returns  JSON: { isRemoved, leftovers? }. Those are the prefixes of keys that nothing lists.

local commands = require('store/commands')
local groups = require('store/group')
local hooks = require('store/hooks')
local inspector = require('mode/inspector')
local layout = require('layout')
local protocol = require('protocol')

local call = redis.call

local MAX_LANES = 500

local function dropLanes(group, names)
  local keys = {}
  for index, name in ipairs(names) do
    keys[index] = group.lanePrefix .. name
  end
  commands.callSliced(keys, 'UNLINK')
  return #names
end

-- Returns whether it found anything to drop.
local function dropSome(group, member)
  if dropLanes(group, call('LRANGE', group.readyKey, 0, MAX_LANES - 1)) > 0 then
    call('LTRIM', group.readyKey, MAX_LANES, -1)
  elseif dropLanes(group, call('ZRANGE', group.scheduleKey, 0, MAX_LANES - 1)) > 0 then
    call('ZREMRANGEBYRANK', group.scheduleKey, 0, MAX_LANES - 1)
  elseif member then
    dropLanes(group, call('HKEYS', group.heldPrefix .. member))
    call('UNLINK', group.heldPrefix .. member)
    inspector.dropConsumer(group, member)
    call('ZREM', group.consumersKey, member)
  else
    for _, dropOwn in ipairs(hooks.named('dropSome')) do
      if dropOwn(group) then
        return true
      end
    end
    return false
  end
  return true
end

return function(keys, args)
  local group, request = groups.open(keys, args[1]), cjson.decode(args[2])
  local members = call('ZRANGE', group.consumersKey, 0, -1)
  if commands.missingFrom(request.departed, members) then
    commands.refuse(
      'a consumer joined group '
        .. cjson.encode(group.name)
        .. ' during its removal. Stop it and try again'
    )
  end
  if dropSome(group, members[1]) then
    return cjson.encode({ isRemoved = false })
  end

  for consumer in pairs(require('store/presence').all(group)) do
    inspector.dropConsumer(group, consumer)
  end
  local leftovers = {}
  hooks.run('removeGroup', group, leftovers)
  call('UNLINK', group.stateKey, group.retriesKey, group.groupBase .. layout.presence)
  inspector.dropGroup(group)
  -- A group that is created later runs the history again, as after a seek.
  call('HSET', group.base .. layout.info, protocol.info.removedAt, commands.now())
  call('HDEL', group.base .. layout.groups, group.name)
  return cjson.encode({ isRemoved = true, leftovers = leftovers[1] and leftovers })
end
