-- Makes sure that a reader's wake key exists, and may wake it. That key is a stream which the reader
-- blocks on beside its patterns, so an entry in it ends the read. CLIENT UNBLOCK would do that too,
-- but it is an admin command, which many ACLs and managed services withhold.
--
-- keys  the wake key
-- args  the group, the consumer, for how many milliseconds to keep the key, and "wake" or "renew"

return function(keys, args)
  local key, group, consumer, keepMs, action = keys[1], unpack(args)
  -- A write that needs no memory goes first, so that this works at maxmemory.
  redis.call('PEXPIRE', key, keepMs)
  redis.pcall('XGROUP', 'CREATE', key, group, '0', 'MKSTREAM')
  redis.call('XGROUP', 'DELCONSUMER', key, group, consumer)
  if action == 'wake' then
    redis.call('XADD', key, 'MAXLEN', 1, '*', 'wake', '')
  end
  redis.call('PEXPIRE', key, keepMs)
end
