--@include redis/lua/settle
--@include redis/lua/fetch
--@include redis/lua/idempotency
-- Settles what a consumer has finished and takes its next messages, in one round trip.
--
-- ARGV[2]    JSON: { changes, errors, notes?, finishedIdentities, releasedIdentities, completed, demand? }
-- ARGV[3..]  refs to acknowledge
-- Returns    { JSON summary }, followed if anything was taken by its runs and reads

local request = cjson.decode(ARGV[2])
local summary = {}

allowWritesWhenFull()
if spec.idempotent then
  idempotency.record(request.finishedIdentities)
  idempotency.recordPartly(request.partlyFinished)
  idempotency.unlock(request.releasedIdentities)
end
source.finish(ARGV, 3, #ARGV)
countCompleted(request.completed)
if #request.changes > 0 then
  local refused = settle(request.changes, request.errors, request.notes or {}, request.annotated or {})
  summary.refused = #refused > 0 and refused or nil
end

if request.demand then
  -- A change takes about as long as four plain entries.
  mostEntries = min(mostEntries, max(200, 1000 - 4 * #request.changes / CHANGE_LENGTH))
  summary.state, summary.wakeInMs = fetch(request.demand)
  summary.count, summary.bytes = taken.count, taken.bytes
  summary.identities, summary.expired = taken.identities, taken.expired
  if summary.state == 'empty' and spec.needsCursor then
    summary.cursor = source.cursor()
  end
elseif #request.changes > 0 then
  summary.wakeInMs = lines.nextDue()
end

lines.announce()
summary.incidents = next(incidents) and incidents
if taken.count == 0 then
  return { cjson.encode(summary) }
end
return { cjson.encode(summary), taken.runs, taken.reads }
