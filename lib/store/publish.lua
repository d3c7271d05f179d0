-- Stores a producer's batch. Its receipt is kept for a while, so a resend stores nothing twice.
-- A single request waits for all of this, so the usual batch decodes little and loads few modules.
--
-- keys     the queue, the base, and those that features watch
-- args     those that protocol.ts lists, and then the values of all messages
-- Returns  the receipt: the ids that the source gave, separated by spaces. If there is more to tell,
--          { the receipt, a PublishSummary }.

local format = require('format')
local layout = require('layout')
local protocol = require('protocol')
local source = require('mode/source')

local byte, call = string.byte, redis.call

-- `store` is called as source.append is, and finds the message's place in `batch.place`.
local function storeEach(batch, args, store)
  local forms, ids, at = args[protocol.publish.forms], {}, protocol.publishLength + 1
  for place = 1, #forms do
    local form = byte(forms, place)
    batch.place = place
    if form == protocol.form.payload then
      ids[place], at = store(batch, format.marker, args[at]), at + 1
    elseif form == protocol.form.payloadAndMeta then
      ids[place], at = store(batch, format.marker, args[at], format.metaField, args[at + 1]), at + 2
    elseif form == protocol.form.element then
      ids[place], at = store(batch, args[at]), at + 1
    else
      local last = at + args[at]
      ids[place], at = store(batch, unpack(args, at + 1, last)), last + 1
    end
  end
  return ids
end

return function(keys, args)
  local batch =
    { queue = keys[1], base = keys[2], place = 0, witnessJson = args[protocol.publish.witness] }
  local receiptsKey = batch.base .. layout.receipts .. args[protocol.publish.producer]
  local sequence, receiptField =
    args[protocol.publish.sequence], args[protocol.publish.receiptField]
  local known = call('HMGET', receiptsKey, 'sequence', 'run')
  local stored, lastRun = tonumber(known[1]) or 0, known[2] or ''
  if stored >= tonumber(sequence) then
    -- Being a write, this also gives a WAIT that follows something to wait for.
    call('HSET', receiptsKey, 'sequence', known[1])
    return call('HGET', receiptsKey, receiptField)
  end
  if stored < tonumber(args[protocol.publish.after]) then
    return redis.error_reply('TRYAGAIN the batch before this one was not stored')
  end

  local extrasJson = args[protocol.publish.extras]
  if stored == 0 or extrasJson ~= '' then
    require('store/pattern').claimMode(batch, source)
    require('store/pattern').claimHistory(batch, source)
  end
  if stored == 0 then
    -- This asks the time, which also makes the producer a witness from here on.
    require('store/receipts').watch(
      batch,
      receiptsKey,
      0,
      tonumber(args[protocol.publish.keepReceiptMs])
    )
    require('store/expiring').sweep(batch)
  end
  local isResuming = args[protocol.publish.isResuming] ~= ''
  if isResuming then
    source.resume(batch)
  end
  local ids
  if extrasJson ~= '' or keys[3] and call('EXISTS', unpack(keys, 3)) > 0 then
    local features, store = require('features'), source.append
    local extras = extrasJson ~= '' and cjson.decode(extrasJson) or {}
    -- Last to first, so that the first feature is the first to see a message and the last to finish.
    for index = #features, 1, -1 do
      store = features[index].wrapStore(batch, extras, store)
    end
    ids = storeEach(batch, args, store)
    for index = #features, 1, -1 do
      features[index].finishBatch(batch, extras)
    end
  else
    ids = storeEach(batch, args, source.append)
  end
  if args[protocol.publish.largest] ~= '' then
    require('store/sizes').noteLarge(batch, tonumber(args[protocol.publish.largest]), ids)
  end
  local deadline, runs = args[protocol.publish.requestDeadline], args[protocol.publish.requestRuns]
  if deadline ~= '' then
    lastRun = require('store/requests/listing')(batch, deadline, runs, ids, lastRun)
  end

  local receipt = table.concat(ids, ' ')
  call('HSET', receiptsKey, 'sequence', sequence, receiptField, receipt, 'run', lastRun)
  if stored > 0 and not isResuming and not batch.clockReading then
    return receipt
  end
  return {
    receipt,
    cjson.encode({
      isFirst = stored == 0,
      hasResumed = source.hasResumed(),
      clock = batch.clockReading,
    }),
  }
end
