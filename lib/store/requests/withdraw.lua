-- Takes back a request whose caller has gone, and tells any consumer that already has it.
--
-- args  the channel for notices, the request id, and the message id or '' if it is being answered

local patterns = require('store/pattern')
local requests = require('mode/requests')

return function(keys, args)
  local channel, requestId, messageId = unpack(args)
  if messageId ~= '' then
    requests.withdraw(patterns.open(keys), messageId)
  end
  redis.pcall('PUBLISH', channel, cjson.encode({ kind = 'cancel', requestId = requestId }))
end
