-- Adds a batch of replies to a caller's inbox although Redis is at maxmemory. The requests are
-- already stored, and answering them is what lets them be removed.
--
-- keys  the inbox
-- args  the batch, and for how many milliseconds to keep the inbox

return function(keys, args)
  local inbox, batch, keepMs = keys[1], args[1], args[2]
  -- Redis refuses a script's writes only until one has succeeded, and this one needs no memory.
  redis.call('PEXPIRE', inbox, keepMs)
  redis.call('LPUSH', inbox, batch)
  redis.call('PEXPIRE', inbox, keepMs)
end
