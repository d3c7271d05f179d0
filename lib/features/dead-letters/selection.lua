-- Walks over the dead letters that a request selects, as many as fit in a short script.
--
-- request  { limit, error?, after?, upTo?, isNewestFirst? }; `after` and `upTo` are serial numbers
-- ids      if there are any, it looks at only these

local budgets = require('store/budget')
local letters = require('features/dead-letters/letters')
local order = require('features/dead-letters/order')
local protocol = require('protocol')

local function mentions(failure, wanted)
  local text = failure.name
    .. ': '
    .. failure.message
    .. (failure.code and ' (' .. failure.code .. ')' or '')
  if
    string.find(string.lower(text), wanted, 1, true)
    or failure.cause and mentions(failure.cause, wanted)
  then
    return true
  end
  for _, member in ipairs(failure.errors or {}) do
    if mentions(member, wanted) then
      return true
    end
  end
end

local function matches(letter, text)
  return not text or mentions(cjson.decode(letter.errorJson), string.lower(text))
end

local function candidates(group, request, ids)
  local given = {}
  for place, id in ipairs(ids) do
    given[place] = { name = id }
  end
  return ids[1] and given or order.range(group, request)
end

-- Calls `visit(id, letter, position)` for each; a position is a serial number, or a place among the
-- given ids. Returns how many were looked at, the last one's position if there may be more, and the
-- candidates that had no letter.
return function(group, request, ids, visit)
  local budget, seen, position, strays =
    budgets.new(request.limit, protocol.adminStepBytes), 0, nil, {}
  for place, candidate in ipairs(candidates(group, request, ids)) do
    if budget.isSpent() then
      break
    end
    local letter = letters.read(group, candidate.name)
    seen, position = place, string.format('%d', candidate.serial or place)
    budget.spend(letter and letter.bytes + #letter.errorJson + #letter.framesJson or 0)
    if not letter then
      strays[#strays + 1] = candidate
    elseif matches(letter, request.error) then
      visit(candidate.name, letter, position)
    end
  end
  return seen, budget.isSpent() and position, strays
end
