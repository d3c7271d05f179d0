-- Stores a producer's batch, which has a part for each pattern. Its receipt is kept for a while, so a
-- resend stores nothing twice. A single emit waits for all of this, so the usual batch decodes nothing
-- and loads few modules.
--
-- keys     each part's queue and base, unless the details have them
-- args     those that protocol.ts lists, and then the values of all messages
-- Returns  the receipt: the ids that the source gave, separated by spaces, and then any errors as a line
--          of JSON. If there is more to tell, { the receipt, a PublishSummary }.

local format = require('format')
local protocol = require('protocol')
local source = require('mode/source')

local byte, call = string.byte, redis.call

local NO_DETAILS = {}

-- Has `store` store the part's messages, and adds their ids to `ids`. It is called as source.append is,
-- and finds the message's place in `part.place`.
local function storeEach(part, store, ids)
  local args = part.args
  local forms, at, before, count = args[protocol.publish.forms], part.at, part.before, #ids
  for place = 1, part.count do
    local form = byte(forms, before + place)
    local id
    part.place = place
    if form == protocol.form.payload then
      id, at = store(part, format.marker, args[at]), at + 1
    elseif form == protocol.form.payloadAndMeta then
      id, at = store(part, format.marker, args[at], format.metaField, args[at + 1]), at + 2
    elseif form == protocol.form.element then
      id, at = store(part, args[at]), at + 1
    else
      local last = at + args[at]
      id, at = store(part, unpack(args, at + 1, last)), last + 1
    end
    ids[count + place] = id
  end
  return at
end

-- The parts that have a key which a feature watches, as a set of their places. Nothing if none has.
local function findWatched(keys)
  local watched, ends = {}, require('watched')
  for index = 2, #keys, 2 do
    for _, ending in ipairs(ends) do
      watched[#watched + 1] = keys[index] .. ending
    end
  end
  if not watched[1] or redis.pcall('EXISTS', unpack(watched)) == 0 then
    return nil
  end
  local places = {}
  for index, key in ipairs(watched) do
    local place = math.ceil(index / #ends)
    places[place] = places[place] or #watched == 1 or redis.pcall('EXISTS', key) == 1 or nil
  end
  return places
end

return function(keys, args)
  local receiptsKey = args[protocol.publish.receiptsKey]
  local sequence, receiptField =
    args[protocol.publish.sequence], args[protocol.publish.receiptField]
  local known = call('HGET', receiptsKey, 'sequence')
  local stored = tonumber(known) or 0
  if stored >= tonumber(sequence) then
    -- Being a write, this also gives a WAIT that follows something to wait for.
    require('store/pattern').allowWritesWhenFull({ base = receiptsKey .. ':' })
    call('HSET', receiptsKey, 'sequence', known)
    return call('HGET', receiptsKey, receiptField)
  end
  if stored < tonumber(args[protocol.publish.after]) then
    return redis.error_reply('TRYAGAIN the batch before this one was not stored')
  end

  local json = args[protocol.publish.details]
  local details = json ~= '' and cjson.decode(json) or NO_DETAILS
  keys = details.keys or keys
  local watched = findWatched(keys)
  local batch = { isFirst = stored == 0 }
  local refusal = (watched or batch.isFirst)
    and require('store/parts').lackOfWitness(batch, details, watched)
  if refusal then
    return { '', refusal }
  end

  local forms, ids, before, at = args[protocol.publish.forms], {}, 0, protocol.publishLength + 1
  for place = 1, #keys / 2 do
    local last = (string.find(forms, protocol.partBreak, before + 1, true) or #forms + 1) - 1
    local part = {
      queue = keys[place * 2 - 1],
      base = keys[place * 2],
      args = args,
      before = before,
      count = last - before,
      at = at,
      place = 0,
    }
    local own, isWatched = details.parts and details.parts[place], watched and watched[place]
    local count = #ids
    local isStored, result
    -- One pattern's trouble, such as a key of another type, must not fail the others.
    if own then
      part.number, part.isWatched = place, isWatched
      isStored, result = pcall(require('store/parts').store, batch, part, own, ids, storeEach)
    else
      isStored, result = pcall(storeEach, part, source.append, ids)
    end
    if not isStored then
      require('store/parts').noteFailure(batch, part, result, ids, count)
      result = storeEach(part, function() end, {})
    end
    before, at = last + 1, result
  end

  if batch.isFirst then
    local home = details.home
    require('store/receipts').watch(home, receiptsKey, 0, home.keepReceiptMs)
    require('store/expiring').sweep(home)
  end
  local receipt = table.concat(ids, ' ')
  receipt = batch.errors and receipt .. '\n' .. cjson.encode(batch.errors) or receipt
  call('HSET', receiptsKey, 'sequence', sequence, receiptField, receipt)
  if batch.parts or batch.isFirst then
    return { receipt, cjson.encode({ isFirst = batch.isFirst, parts = batch.parts or {} }) }
  end
  return receipt
end
