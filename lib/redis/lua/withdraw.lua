--@include source
-- Takes back a request whose caller has gone, and tells any consumer that already has it.
--
-- ARGV[1]  the channel for notices
-- ARGV[2]  the request id
-- ARGV[3]  the message id, or '' if a consumer has begun to answer

if ARGV[3] ~= '' then
  source.withdraw(ARGV[3])
end
redis.pcall('PUBLISH', ARGV[1], cjson.encode({ kind = 'cancel', requestId = ARGV[2] }))
