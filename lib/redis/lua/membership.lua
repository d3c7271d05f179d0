--@include redis/lua/group
--@include source

-- Most ACKs pass through no script, so a consumer reports their number with its next one.
local function countCompleted(count)
  if count > 0 then
    call('HINCRBY', stateKey, 'completed', count)
  end
end

-- Renews this consumer's lease, and joins the group if it was not a member.
local function renewMembership()
  if call('ZADD', consumersKey, 'XX', 'CH', now() + spec.leaseMs, me) == 1 then
    return
  end
  if call('ZSCORE', consumersKey, me) then
    return
  end
  claimMode(source.mode, source.keyType)
  source.join()
  local isNew = call('HSET', stem .. ':groups', spec.group, cjson.encode(spec.retention)) == 1
  local removedAt = isNew and call('HGET', stem .. ':info', 'removedAt')
  if removedAt then
    call('HSET', stateKey, 'epoch', removedAt)
  end
  call('ZADD', consumersKey, now() + spec.leaseMs, me)
  notify({ kind = 'joined', consumer = me })
  report('joined', 1)
end
