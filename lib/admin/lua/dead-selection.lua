--@include admin/lua/request
--@include redis/lua/dead-letters
-- Walks over the dead letters that a request selects, as many as fit in a short script.
--
-- request    { limit, error?, after?, upTo?, isNewestFirst? }; `after` and `upTo` are serial numbers
-- ARGV[3..]  ids, to look at only these

local function mentions(failure, wanted)
  local text = failure.name .. ': ' .. failure.message .. (failure.code and ' (' .. failure.code .. ')' or '')
  if string.find(string.lower(text), wanted, 1, true) or failure.cause and mentions(failure.cause, wanted) then
    return true
  end
  for _, member in ipairs(failure.errors or {}) do
    if mentions(member, wanted) then
      return true
    end
  end
end

local function matches(body)
  return mentions(cjson.decode((select(5, cmsgpack.unpack(body)))), string.lower(request.error))
end

-- Alternating ids and positions. A position is a serial number, or a place among the given ids.
local function candidates()
  local after = request.after and '(' .. request.after
  if #ARGV > 2 then
    local given = {}
    for index = 3, #ARGV do
      given[#given + 1] = ARGV[index]
      given[#given + 1] = index - 2
    end
    return given
  elseif request.isNewestFirst then
    return call('ZREVRANGEBYSCORE', deadKey, after or '+inf', '-inf', 'WITHSCORES', 'LIMIT', 0, request.limit)
  end
  return call('ZRANGEBYSCORE', deadKey, after or '-inf', request.upTo or '+inf', 'WITHSCORES', 'LIMIT', 0, request.limit)
end

-- Calls `visit(id, body, position)` for each. Returns how many were looked at, and the last one's
-- position if there may be more.
local function eachSelected(visit)
  local found, budget, seen = candidates(), newBudget(request.limit, STEP_BYTES), 0
  while seen * 2 < #found and not budget.isSpent() do
    seen = seen + 1
    local id = found[seen * 2 - 1]
    local body = call('HGET', deadBodiesKey, id)
    budget.spend(body and #body or 0)
    if body and (not request.error or matches(body)) then
      visit(id, body, found[seen * 2])
    end
  end
  return seen, budget.isSpent() and tostring(found[seen * 2])
end
