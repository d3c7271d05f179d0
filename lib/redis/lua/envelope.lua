--@include redis/lua/pattern
--@include redis/lua/json
-- Reads keys and ids out of stored messages. The formats are in docs/wire-format.md.

-- Returns the payload and meta texts, or nothing for a flat stream entry.
local function openEnvelope(fields)
  if type(fields) == 'string' then
    return fields
  end
  local first = fields[1]
  if first == MARKER and #fields > 1 then
    return fields[2], fields[4]
  end
  if #fields == 1 then
    local _, headEnd, meta = find(first, '^redis%-mq:1 ([^\n]*)\n')
    return headEnd and string.sub(first, headEnd + 1) or first, meta
  end
end

local function metaOf(fields, name)
  local _, meta = openEnvelope(fields)
  return meta and find(meta, name, 1, true) and json.member(meta, name)
end

-- A flat entry's field. A dotted path may also lead into the JSON that a field holds.
local function flatField(fields, path)
  local name, rest = match(path, '^([^.]*)%.(.*)$')
  local holder
  for index = #fields - 1, 1, -2 do
    if fields[index] == path then
      return fields[index + 1]
    end
    holder = holder or fields[index] == name and fields[index + 1]
  end
  return holder and json.member(holder, rest) or nil
end

-- The payload's text, number or boolean at a name or a dotted path, as text.
local function fieldOf(fields, path)
  local payload, meta = openEnvelope(fields)
  if not payload then
    return flatField(fields, path)
  end
  -- Of a serializer's packet, a handler gets the data.
  local isPacket = meta and metaOf(fields, 'packet') == 'true'
  return isPacket and json.member(payload, 'data.' .. path) or json.member(payload, path)
end

-- Users' text as part of a key name: short, and safe to pass through JSON.
local function safeName(text)
  if #text > 64 or not find(text, '^[%w_.:@-]*$') then
    return '#' .. redis.sha1hex(text)
  end
  return text
end
