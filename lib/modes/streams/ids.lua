-- Stream ids: milliseconds, a dash and a sequence number.

local function parseId(id)
  local ms, sequence = string.match(id, '^(%d+)%-(%d+)$')
  return tonumber(ms), tonumber(sequence)
end

local function isBefore(left, right)
  local leftMs, leftSequence = parseId(left)
  local rightMs, rightSequence = parseId(right)
  return leftMs < rightMs or leftMs == rightMs and leftSequence < rightSequence
end

local function earlier(left, right)
  return isBefore(left, right) and left or right
end

local function idAfter(id)
  local ms, sequence = string.match(id, '^(%d+)%-(%d+)$')
  -- A sequence too long to count exactly stays as it is, which only keeps one more entry.
  return #sequence > 14 and id or string.format('%s-%d', ms, sequence + 1)
end
