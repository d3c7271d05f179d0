-- What a group has added to a Redis that is full. Consumers go on writing then, since they are what frees
-- memory, but failing handlers would copy the whole backlog into retries and dead letters.
--
-- An account is a field of the group's state, in bytes. It is cleared once Redis has room again.

local protocol = require('protocol')

local overdraft = {}

local ALLOWANCE_BYTES = 64 * 1024
-- What Redis spends on a record besides its bytes.
local BYTES_PER_RECORD = 120

-- `count` is 1 for a record that is written, and -1 for one that is removed.
function overdraft.charge(group, account, record, count)
  if group.isFull then
    redis.call('HINCRBY', group.stateKey, account, count * (#record + BYTES_PER_RECORD))
  end
end

function overdraft.isSpent(group, account)
  return group.isFull
    and (tonumber(redis.call('HGET', group.stateKey, account)) or 0) > ALLOWANCE_BYTES
end

function overdraft.clear(group)
  redis.call('HDEL', group.stateKey, protocol.state.overdraft, protocol.state.errorsOverdraft)
end

return overdraft
