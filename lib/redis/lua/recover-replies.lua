-- Gathers the replies that a caller may have missed, and some that wait, into its new list.
--
-- KEYS[1]    the inbox
-- KEYS[2]    the caller's new list of taken batches
-- KEYS[3..]  the lists that it gave up
-- ARGV[1]    for how many milliseconds to keep them
-- ARGV[2]    the most batches to take from the inbox
-- Returns    the new list

local inbox, taken = KEYS[1], KEYS[2]

-- At maxmemory Redis refuses a script's writes only until one has succeeded, and this needs no memory.
redis.call('PEXPIRE', taken, ARGV[1])
for index = 3, #KEYS do
  if redis.call('TYPE', KEYS[index]).ok == 'list' then
    while redis.call('RPOPLPUSH', KEYS[index], taken) do end
  end
  -- A connection that died silently still has moves waiting. They fail on a string, and take nothing.
  redis.call('SET', KEYS[index], '', 'PX', ARGV[1])
end
for _ = 1, tonumber(ARGV[2]) do
  if not redis.call('RPOPLPUSH', inbox, taken) then
    break
  end
end
redis.call('PEXPIRE', taken, ARGV[1])
return redis.call('LRANGE', taken, 0, -1)
