-- What every script on a pattern starts with.
--
-- KEYS[1]  the pattern's stream or list
-- KEYS[2]  the stem of its helper keys
--
-- No key is ever stored under the stem itself. While a slot migrates, Cluster turns away a script
-- that declares a missing key, so ours never run with only some of their helper keys at hand.

local queue, stem = KEYS[1], KEYS[2]
local delayedKey = stem .. ':delayed'
local call, floor, min, max = redis.call, math.floor, math.min, math.max

local MARKER = 'redis-mq:1'
