-- Walks over the dead letters that a request selects, as many as fit in a short script.
--
-- request  { limit, error?, after?, upTo?, isNewestFirst? }; `after` and `upTo` are serial numbers
-- ids      if there are any, it looks at only these

local budgets = require('store/budget')
local deadLetters = require('features/dead-letters/hooks')
local protocol = require('protocol')

local call = redis.call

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

local function matches(body, text)
  return mentions(cjson.decode((select(5, cmsgpack.unpack(body)))), string.lower(text))
end

-- Alternating ids and positions. A position is a serial number, or a place among the given ids.
local function candidates(idsKey, request, ids)
  local after = request.after and '(' .. request.after
  if ids[1] then
    local given = {}
    for place, id in ipairs(ids) do
      given[place * 2 - 1], given[place * 2] = id, place
    end
    return given
  elseif request.isNewestFirst then
    return call(
      'ZREVRANGEBYSCORE',
      idsKey,
      after or '+inf',
      '-inf',
      'WITHSCORES',
      'LIMIT',
      0,
      request.limit
    )
  end
  return call(
    'ZRANGEBYSCORE',
    idsKey,
    after or '-inf',
    request.upTo or '+inf',
    'WITHSCORES',
    'LIMIT',
    0,
    request.limit
  )
end

-- Calls `visit(id, body, position)` for each. Returns how many were looked at, and the last one's
-- position if there may be more.
return function(group, request, ids, visit)
  local idsKey, bodiesKey = deadLetters.keysOf(group)
  local found, budget, seen =
    candidates(idsKey, request, ids), budgets.new(request.limit, protocol.adminStepBytes), 0
  while seen * 2 < #found and not budget.isSpent() do
    seen = seen + 1
    local id = found[seen * 2 - 1]
    local body = call('HGET', bodiesKey, id)
    budget.spend(body and #body or 0)
    if body and (not request.error or matches(body, request.error)) then
      visit(id, body, found[seen * 2])
    end
  end
  return seen, budget.isSpent() and tostring(found[seen * 2])
end
