-- The list, as the admin sees it.

local envelope = require('wire/envelope')
local layout = require('layout')
local reader = require('store/list/reader')
local streamIds = require('wire/stream-ids')

local inspector = {}

local call = redis.call

-- Adds the elements that wait, and those that `consumers` hold.
function inspector.measure(group, counts, noteTime, consumers)
  for _, consumer in ipairs(consumers) do
    local refs, oldest = call('HKEYS', reader.elementsKey(group, consumer)), nil
    for _, ref in ipairs(refs) do
      oldest = (not oldest or ref < oldest) and ref or oldest
    end
    counts.running = counts.running + #refs
    noteTime(streamIds.timeOf(oldest or ''))
    local backupKey, refsKey = reader.backupKeys(group, consumer)
    local held = call('LLEN', backupKey)
    if held > 0 then
      counts.running = counts.running + held
      noteTime(streamIds.timeOf(call('LINDEX', refsKey, -1) or ''))
    end
  end
  local arrivedKey = group.base .. layout.arrived
  counts.waiting = counts.waiting + call('LLEN', arrivedKey) + call('LLEN', group.queue)
  local oldest = call('LINDEX', arrivedKey, -1) or call('LINDEX', group.queue, -1)
  if oldest then
    local sentAt = tonumber(envelope.meta({ oldest }, 'at'))
    counts.isAgeUnknown = not sentAt
    noteTime(sentAt)
  end
end

function inspector.dropConsumer(group, consumer)
  call('UNLINK', reader.elementsKey(group, consumer), reader.backupKeys(group, consumer))
end

-- What waits in the list is left for the next group.
function inspector.dropGroup() end

return inspector
