-- Stores a message only if its id has not been seen within a window.
--
-- extras.dedupe  the `tuple` of index.ts for each message that has such an id

local dedupe = {}

local layout = require('layout')
local protocol = require('protocol')
local tuple = require('features/dedupe/tuple')

local call = redis.call

-- Most windows that are shortened have ended by then.
local FIRST_LOOK_MS = 120000

-- Some hosts place a key by its last braces.
local function nameOf(id)
  return string.find(id, '[{}]') and '#' .. redis.sha1hex(id) or id
end

local function prefixOf(pattern)
  return pattern.base .. ':seen:'
end

-- The name under which `id` is remembered, if any. Format 1 left braces as they were.
local function liveName(pattern, id)
  local expiring, name = require('store/expiring'), nameOf(id)
  if expiring.open(pattern, call('GET', prefixOf(pattern) .. name)) then
    return name
  end
  return name ~= id and redis.pcall('EXISTS', prefixOf(pattern) .. id) == 1 and id
end

function dedupe.wrapStore(part, extras, store)
  local values, at, isSeen = extras.dedupe, 0, {}
  if not values then
    return store
  end
  local namesByWindow = {}
  part.dedupe = { namesByWindow = namesByWindow, repeats = 0 }
  return function(_, ...)
    if values[at + tuple.field.place] ~= part.place then
      return store(part, ...)
    end
    local id, windowMs = values[at + tuple.field.id], values[at + tuple.field.windowMs]
    at = at + tuple.length
    local result = (isSeen[id] or liveName(part, id)) and protocol.skipped or store(part, ...)
    if result == protocol.skipped then
      part.dedupe.repeats = part.dedupe.repeats + 1
    else
      local names = namesByWindow[windowMs] or {}
      isSeen[id], namesByWindow[windowMs], names[#names + 1] = true, names, nameOf(id)
    end
    return result
  end
end

-- After all else, so that an id is never marked as seen without its message.
function dedupe.finishPart(part)
  if not part.dedupe then
    return
  end
  local namesByWindow, repeats = part.dedupe.namesByWindow, part.dedupe.repeats
  if repeats > 0 then
    call('HINCRBY', part.base .. layout.info, 'duplicates', repeats)
  end
  for windowMs, names in pairs(namesByWindow) do
    require('store/expiring').set(part, prefixOf(part), names, windowMs, FIRST_LOOK_MS)
  end
  if next(namesByWindow) then
    require('store/expiring').sweep(part)
  end
end

function dedupe.shorten(pattern, ids, windowMs)
  local names = {}
  for _, id in ipairs(ids) do
    names[#names + 1] = liveName(pattern, id) or nil
  end
  require('store/expiring').set(pattern, prefixOf(pattern), names, windowMs, windowMs)
end

function dedupe.forgetId(pattern, id)
  local name = liveName(pattern, id)
  if name then
    call('DEL', prefixOf(pattern) .. name)
  end
end

function dedupe.survey(pattern, counts)
  counts.duplicates = tonumber(call('HGET', pattern.base .. layout.info, 'duplicates')) or 0
end

return dedupe
