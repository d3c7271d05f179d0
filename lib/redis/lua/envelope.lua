--@include redis/lua/pattern
-- Reads keys and ids out of stored messages. The formats are in docs/wire-format.md.

local byte, find, match, type = string.byte, string.find, string.match, type

local function decodeObject(json)
  local ok, value = pcall(cjson.decode, json)
  if not ok then
    -- cjson rejects the lone surrogates that JSON.stringify may write.
    ok, value = pcall(cjson.decode, (string.gsub(json, '\\u[dD]([89a-fA-F])', '\\u0%1')))
  end
  return ok and type(value) == 'table' and value or {}
end

-- Finds a member whose value is plain text or a whole number, and that no nested object precedes.
-- That is the usual case, and it spares decoding the whole payload.
local labels = {}
local function plainMember(json, name)
  local label = labels[name]
  if not label then
    label = '"' .. name .. '":'
    labels[name] = label
  end
  local start, labelEnd = find(json, label, 2, true)
  local before = start and byte(json, start - 1)
  if (before == 44 or before == 123) and (find(json, '{', 2, true) or start) >= start then
    return match(json, '^(%d+)[,}]', labelEnd + 1) or match(json, '^"([^"\\]*)"', labelEnd + 1)
  end
end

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
  local value = meta and (plainMember(meta, name) or decodeObject(meta)[name])
  return type(value) == 'string' and value or nil
end

-- A top-level field as text, so that 150 in JSON and "150" in a flat entry are the same.
local function fieldOf(fields, name)
  local payload = openEnvelope(fields)
  if not payload then
    for index = #fields - 1, 1, -2 do
      if fields[index] == name then
        return fields[index + 1]
      end
    end
    return nil
  end
  local value = plainMember(payload, name)
  if value then
    return value
  end
  value = decodeObject(payload)[name]
  local kind = type(value)
  if kind == 'string' then
    return value
  elseif kind == 'number' and math.abs(value) >= 2 ^ 53 then
    -- As a double it would equal its neighbours, so its digits are taken from the text.
    return match(payload, '"' .. string.gsub(name, '%p', '%%%0') .. '"%s*:%s*([%d.eE+-]+)')
  elseif kind == 'number' then
    return string.format(value % 1 == 0 and '%d' or '%.17g', value)
  elseif kind == 'boolean' then
    return tostring(value)
  end
end

-- Users' text as part of a key name: short, and safe to pass through JSON.
local function safeName(text)
  if #text > 64 or not find(text, '^[%w_.:@-]*$') then
    return '#' .. redis.sha1hex(text)
  end
  return text
end
