-- The hooks that every queue has: a peer may hold locks although this consumer lacks the option.

local commands = require('store/commands')

local locks = {}

-- The hash of locks, and the start of the keys that record success.
function locks.keysOf(group)
  return group.groupBase .. ':locks', group.groupBase .. ':done:'
end

function locks.release(group, consumer, kept)
  local locksKey, keep = locks.keysOf(group), commands.setOf(kept.identities or {})
  local found, freed = redis.call('HGETALL', locksKey), {}
  for index = 1, #found, 2 do
    if found[index + 1] == consumer and not keep[found[index]] then
      freed[#freed + 1] = found[index]
    end
  end
  commands.callSliced(freed, 'HDEL', locksKey)
end

-- Frees the locks of consumers that are no members, which nobody else would.
function locks.reconcile(group)
  local found, isChecked = redis.call('HGETALL', (locks.keysOf(group))), {}
  for index = 2, #found, 2 do
    local holder = found[index]
    if not (isChecked[holder] or redis.call('ZSCORE', group.consumersKey, holder)) then
      locks.release(group, holder, {})
    end
    isChecked[holder] = true
  end
end

function locks.removeGroup(group, leftovers)
  local locksKey, donePrefix = locks.keysOf(group)
  redis.call('UNLINK', locksKey)
  leftovers[#leftovers + 1] = donePrefix
end

return locks
