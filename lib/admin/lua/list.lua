--@include admin/lua/request
--@include redis/lua/envelope
--@include modes/list/group
-- The list, as the admin sees it.

-- Adds the elements that wait, and those in the backup lists of `consumers`.
function source.measure(counts, noteTime, consumers)
  for _, consumer in ipairs(consumers) do
    local elementsKey, elementRefsKey = backupKeys(consumer)
    local held = call('LLEN', elementsKey)
    if held > 0 then
      counts.running = counts.running + held
      noteTime(timeOf(call('LINDEX', elementRefsKey, -1) or ''))
    end
  end
  counts.waiting = counts.waiting + call('LLEN', arrivedKey) + call('LLEN', queue)
  local oldest = call('LINDEX', arrivedKey, -1) or call('LINDEX', queue, -1)
  if oldest then
    local _, meta = openEnvelope({ oldest })
    local sentAt = meta and tonumber(json.decode(meta).at)
    counts.isAgeUnknown = not sentAt
    noteTime(sentAt)
  end
end

function source.dropConsumer(consumer)
  call('UNLINK', backupKeys(consumer))
end

-- What waits in the list is left for the next group.
function source.dropGroup() end
