-- What publish.lua does for a part that has PartDetails (see protocol.ts), or that goes wrong.

local protocol = require('protocol')
local source = require('mode/source')

local parts = {}

local function summaryOf(batch, number)
  batch.parts = batch.parts or {}
  batch.parts[tostring(number)] = batch.parts[tostring(number)] or {}
  return batch.parts[tostring(number)]
end

-- Returns the PublishSummary that asks for the batch again, if it would need the time without a witness.
function parts.lackOfWitness(batch, details, watched)
  local isLacking = batch.isFirst and not details.home
  for number in pairs(watched or {}) do
    local own = details.parts and details.parts[number]
    summaryOf(batch, number).isWatched = true
    isLacking = isLacking or not (own and own.witness)
  end
  return isLacking
    and cjson.encode({ lacksWitness = true, isFirst = batch.isFirst, parts = batch.parts or {} })
end

local function storeThroughFeatures(part, extras, ids, storeEach)
  local features, store = require('features'), source.append
  -- Last to first, so that the first feature is the first to see a message and the last to finish.
  for index = #features, 1, -1 do
    store = features[index].wrapStore(part, extras, store)
  end
  local at = storeEach(part, store, ids)
  for index = #features, 1, -1 do
    features[index].finishPart(part, extras)
  end
  return at
end

-- Adds the part's ids to `allIds`, and returns what `storeEach` does.
function parts.store(batch, part, details, allIds, storeEach)
  local ids = {}
  part.witnessJson = details.witness
  if details.isResuming or details.extras then
    require('store/pattern').claimMode(part, source)
    require('store/pattern').claimHistory(part, source)
  end
  if details.isResuming then
    -- Asking the time makes the producer a witness from here on.
    require('store/clock').now(part)
    source.resume(part)
  end
  local at = (details.extras or part.isWatched)
      and storeThroughFeatures(part, details.extras or {}, ids, storeEach)
    or storeEach(part, source.append, ids)
  if details.largest then
    require('store/sizes').noteLarge(part, details.largest, ids)
  end
  if details.requestDeadline then
    require('store/requests/listing')(part, details.requestDeadline, details.requestRuns, ids)
  end
  if part.clockReading then
    local summary = summaryOf(batch, part.number)
    summary.clock = part.clockReading
    summary.hasResumed = details.isResuming and not part.nextId or nil
  end
  local count = #allIds
  for place = 1, #ids do
    allIds[count + place] = ids[place]
  end
  return at
end

-- Gives the error in place of the ids that follow the first `count`.
function parts.noteFailure(batch, part, failure, ids, count)
  batch.errors = batch.errors or {}
  batch.errors[#batch.errors + 1] = type(failure) == 'table' and failure.err or failure
  for place = 1, part.count do
    ids[count + place] = protocol.failed .. #batch.errors
  end
end

return parts
