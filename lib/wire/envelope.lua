-- Reads keys and ids out of stored messages. The formats are in docs/wire-format.md.
--
-- `fields` are a stream entry's names and values, a list's element as the only one, or the payload
-- of an envelope that has no meta.

local format = require('format')
local json = require('wire/json')

local envelope = {}

local find, member, type = string.find, json.member, type

local ELEMENT_HEAD = format.marker .. ' '

-- Returns the payload and meta texts, or nothing for a flat stream entry.
local function open(fields)
  if type(fields) == 'string' then
    return fields
  end
  local first = fields[1]
  if first == format.marker and #fields > 1 then
    return fields[2], fields[4]
  end
  if #fields == 1 then
    local headEnd = string.sub(first, 1, #ELEMENT_HEAD) == ELEMENT_HEAD
      and find(first, '\n', 1, true)
    if headEnd then
      return string.sub(first, headEnd + 1), string.sub(first, #ELEMENT_HEAD + 1, headEnd - 1)
    end
    return first
  end
end

-- A member of the meta, as text.
function envelope.meta(fields, name)
  local _, meta = open(fields)
  return meta and find(meta, name, 1, true) and member(meta, name)
end

function envelope.hasExpired(fields, time)
  local expiresAt = tonumber(envelope.meta(fields, 'expiresAt'))
  return expiresAt ~= nil and expiresAt <= time
end

-- The fields of an envelope that has meta, with null for its payload. Nothing if it is null already.
function envelope.withoutPayload(fields)
  local payload, meta = open(fields)
  if payload == 'null' then
    return nil
  end
  return #fields == 1 and { ELEMENT_HEAD .. meta .. '\nnull' }
    or { format.marker, 'null', format.metaField, meta }
end

-- A dotted path may also lead into the JSON that a field holds.
local function flatField(fields, path)
  local name, rest = string.match(path, '^([^.]*)%.(.*)$')
  local holder
  for index = #fields - 1, 1, -2 do
    if fields[index] == path then
      return fields[index + 1]
    end
    holder = holder or fields[index] == name and fields[index + 1]
  end
  return holder and member(holder, rest) or nil
end

-- The payload's text, number or boolean at a name or a dotted path, as text.
function envelope.field(fields, path)
  local payload, meta = open(fields)
  if not payload then
    return flatField(fields, path)
  end
  -- Of a serializer's packet, a handler gets the data.
  local isPacket = meta and envelope.meta(fields, 'packet') == 'true'
  return isPacket and member(payload, 'data.' .. path) or member(payload, path)
end

-- Users' text as part of a key name: short, and safe to pass through JSON.
function envelope.safeName(text)
  if #text > 64 or not find(text, '^[%w_.:@-]*$') then
    return '#' .. redis.sha1hex(text)
  end
  return text
end

return envelope
