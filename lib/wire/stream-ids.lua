-- Stream ids, and the refs of a list's elements: milliseconds, a dash and a sequence number.

local streamIds = {}

local function split(id)
  return string.match(id, '^(%d+)%-(%d+)$')
end

function streamIds.timeOf(id)
  return tonumber(string.match(id, '^%d+'))
end

function streamIds.isBefore(left, right)
  local leftMs, leftSequence = split(left)
  local rightMs, rightSequence = split(right)
  return tonumber(leftMs) < tonumber(rightMs)
    or leftMs == rightMs and tonumber(leftSequence) < tonumber(rightSequence)
end

-- Sorts items by their `first` id. Each is parsed once, rather than for every comparison.
function streamIds.sortByFirst(items)
  for _, item in ipairs(items) do
    local ms, sequence = split(item.first)
    item.ms, item.sequence = tonumber(ms), tonumber(sequence)
  end
  table.sort(items, function(left, right)
    return left.ms < right.ms or left.ms == right.ms and left.sequence < right.sequence
  end)
end

function streamIds.earlier(left, right)
  return streamIds.isBefore(left, right) and left or right
end

function streamIds.after(id)
  local ms, sequence = split(id)
  -- A sequence too long to count exactly stays as it is, which only keeps one more entry.
  return #sequence > 14 and id or string.format('%s-%d', ms, sequence + 1)
end

return streamIds
