--@include modes/streams/info
--@include modes/streams/ids
-- Removes runs of requests from a stream. Runs must be given oldest first.

local streamRequests = {}
local groups, readUpTo, firstOwed
-- Whether nothing but removed runs has come so far, and the end of those.
local mayBeAtHead, trimUpTo = true, nil

local function removeEach(first, last, budget, stays)
  local ids, hasStayed = {}, false
  for _, entry in ipairs(call('XRANGE', queue, first, last)) do
    budget.spend(sizeOf(entry[2]))
    if stays(entry[1]) then
      hasStayed = true
    else
      ids[#ids + 1] = entry[1]
    end
  end
  callSliced(ids, 'XDEL', queue)
  return not hasStayed
end

-- A stream that holds only requests is trimmed, which is far cheaper than deleting each.
function streamRequests.removeAll(first, last, budget)
  mayBeAtHead = mayBeAtHead and #call('XRANGE', queue, trimUpTo and '(' .. trimUpTo or '-', '(' .. first, 'COUNT', '1') == 0
  if mayBeAtHead then
    trimUpTo = last
  else
    removeEach(first, last, budget, function() end)
  end
  return true
end

function streamRequests.commit()
  if trimUpTo then
    call('XTRIM', queue, 'MINID', idAfter(trimUpTo))
  end
end

-- Removes those that every group has finished. Returns whether that was all of them.
function streamRequests.removeFinished(first, last, budget)
  if not groups then
    groups = allGroups()
    for _, group in ipairs(groups) do
      readUpTo = earlier(readUpTo or group['last-delivered-id'], group['last-delivered-id'])
      local owed = firstOwedTo(group)
      firstOwed = earlier(firstOwed or owed, owed)
    end
  end
  if firstOwed and isBefore(last, firstOwed) then
    return streamRequests.removeAll(first, last, budget)
  end
  if not readUpTo or isBefore(readUpTo, first) then
    return false
  end
  local isPending = {}
  for _, group in ipairs(groups) do
    for _, row in ipairs(group.pending > 0 and call('XPENDING', queue, group.name, first, last, MAX_ARGUMENTS) or {}) do
      isPending[row[1]] = true
    end
  end
  if not next(isPending) and not isBefore(readUpTo, last) then
    return streamRequests.removeAll(first, last, budget)
  end
  return removeEach(first, last, budget, function(id)
    return isPending[id] or isBefore(readUpTo, id)
  end)
end
