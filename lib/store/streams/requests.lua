-- Removes requests from a stream. Runs of them must be given oldest first.

local budgets = require('store/budget')
local commands = require('store/commands')
local info = require('store/streams/info')
local streamIds = require('wire/stream-ids')

local requests = {}

local call, isBefore = redis.call, streamIds.isBefore

local groups, readUpTo, firstOwed
-- Whether nothing but removed runs has come so far, and the end of those.
local mayBeAtHead, trimUpTo = true, nil

function requests.withdraw(pattern, id)
  if string.find(id, '^%d+%-%d+$') then
    call('XDEL', pattern.queue, id)
  end
end

local function removeEach(pattern, first, last, budget, stays)
  local ids, hasStayed = {}, false
  for _, entry in ipairs(call('XRANGE', pattern.queue, first, last)) do
    budget.spend(budgets.sizeOf(entry[2]))
    if stays(entry[1]) then
      hasStayed = true
    else
      ids[#ids + 1] = entry[1]
    end
  end
  commands.callSliced(ids, 'XDEL', pattern.queue)
  return not hasStayed
end

-- A stream that holds only requests is trimmed, which is far cheaper than deleting each.
function requests.removeAll(pattern, first, last, budget)
  local from = trimUpTo and '(' .. trimUpTo or '-'
  mayBeAtHead = mayBeAtHead
    and #call('XRANGE', pattern.queue, from, '(' .. first, 'COUNT', '1') == 0
  if mayBeAtHead then
    trimUpTo = last
  else
    removeEach(pattern, first, last, budget, function() end)
  end
  return true
end

function requests.commit(pattern)
  if trimUpTo then
    call('XTRIM', pattern.queue, 'MINID', streamIds.after(trimUpTo))
  end
end

-- Removes those that every group has finished. Returns whether that was all of them.
function requests.removeFinished(pattern, first, last, budget)
  if not groups then
    groups = info.allGroups(pattern)
    for _, group in ipairs(groups) do
      readUpTo =
        streamIds.earlier(readUpTo or group['last-delivered-id'], group['last-delivered-id'])
      local owed = info.firstOwedTo(pattern, group)
      firstOwed = streamIds.earlier(firstOwed or owed, owed)
    end
  end
  if firstOwed and isBefore(last, firstOwed) then
    return requests.removeAll(pattern, first, last, budget)
  end
  if not readUpTo or isBefore(readUpTo, first) then
    return false
  end
  local isPending = {}
  for _, group in ipairs(groups) do
    local rows = group.pending > 0
      and call('XPENDING', pattern.queue, group.name, first, last, commands.MAX_ARGUMENTS)
    for _, row in ipairs(rows or {}) do
      isPending[row[1]] = true
    end
  end
  if not next(isPending) and not isBefore(readUpTo, last) then
    return requests.removeAll(pattern, first, last, budget)
  end
  return removeEach(pattern, first, last, budget, function(id)
    return isPending[id] or isBefore(readUpTo, id)
  end)
end

return requests
