-- Gathers the replies that a caller may have missed, and some that wait, into its new list.
--
-- keys     the inbox, the caller's new list of taken batches, and the lists that it gave up
-- args     for how many milliseconds to keep them, and the most batches to take from the inbox
-- Returns  the new list

return function(keys, args)
  local inbox, taken, keepMs, maxBatches = keys[1], keys[2], args[1], tonumber(args[2])
  -- At maxmemory Redis refuses a script's writes only until one has succeeded, and this needs no memory.
  redis.call('PEXPIRE', taken, keepMs)
  for index = 3, #keys do
    local hasMore = redis.call('TYPE', keys[index]).ok == 'list'
    while hasMore do
      hasMore = redis.call('RPOPLPUSH', keys[index], taken)
    end
    -- A connection that died silently still has moves waiting. They fail on a string, and take nothing.
    redis.call('SET', keys[index], '', 'PX', keepMs)
  end
  for _ = 1, maxBatches do
    if not redis.call('RPOPLPUSH', inbox, taken) then
      break
    end
  end
  redis.call('PEXPIRE', taken, keepMs)
  return redis.call('LRANGE', taken, 0, -1)
end
