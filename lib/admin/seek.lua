-- Moves a group's place in the stream, and keeps its consumers from there until skip.lua is done.
--
-- request  { from }: the first id to deliver, or "$" for whatever comes next
-- Returns  the group's new cursor: the last id that it passes over

local groups = require('store/group')
local patterns = require('store/pattern')
local protocol = require('protocol')

return function(keys, args)
  local group, cursor = groups.open(keys, args[1]), cjson.decode(args[2]).from
  patterns.allowWritesWhenFull(group)
  if cursor ~= '$' and cursor ~= '0-0' then
    -- An entry that exists, so that a time in the future cannot hide messages that are yet to come.
    local before = redis.call('XREVRANGE', group.queue, '(' .. cursor, '-', 'COUNT', 1)[1]
    cursor = before and before[1] or '0-0'
  end
  redis.call('HINCRBY', group.stateKey, protocol.state.epoch, 1)
  local heldUntil = require('store/clock').peek(group) + protocol.seekHoldMs
  redis.call('HSET', group.stateKey, protocol.state.seekingUntil, heldUntil)
  redis.call('XGROUP', 'SETID', group.queue, group.name, cursor)
  return require('store/streams/info').ofGroup(group)['last-delivered-id']
end
