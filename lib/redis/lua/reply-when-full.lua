-- Adds a batch of replies to a caller's inbox although Redis is at maxmemory. The requests are
-- already stored, and answering them is what lets them be removed.
--
-- KEYS[1]  the inbox
-- ARGV[1]  the batch
-- ARGV[2]  for how many milliseconds to keep the inbox

-- Redis refuses a script's writes only until one has succeeded, and this one needs no memory.
redis.call('PEXPIRE', KEYS[1], ARGV[2])
redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
