-- Reads one member out of JSON text, as JSON.parse would find it. Numbers and booleans come as text,
-- so that 150 in JSON and "150" in a flat entry are the same.

local json = {}

local byte, find, gsub, match = string.byte, string.find, string.gsub, string.match

-- After this, a quote always begins or ends a string, and a backslash always begins an escape.
local function spellOutEscapes(text)
  return (gsub(text, '\\[\\"]', { ['\\\\'] = '\\u005c', ['\\"'] = '\\u0022' }))
end

-- cjson rejects the lone surrogates that JSON.stringify may write. They get a byte that no UTF-8 has.
local function markLoneSurrogates(text)
  text = gsub(spellOutEscapes(text), '\\u([dD][89abAB]%x%x)\\u([dD][c-fC-F]%x%x)', '\\U%1\\U%2')
  text = gsub(text, '\\u([dD][89a-fA-F]%x%x)', function(digits)
    return '\255' .. string.lower(digits)
  end)
  return (gsub(text, '\\U', '\\u'))
end

local function quoteNumbers(text)
  return (
    gsub(spellOutEscapes(text), '([^"]*)("?[^"]*"?)', function(between, quoted)
      return gsub(between, '%-?%d[%d.eE+-]*', '"%0"') .. quoted
    end)
  )
end

-- An empty table for anything but an object or an array.
function json.decode(text)
  local ok, value = pcall(cjson.decode, text)
  if not ok then
    ok, value = pcall(cjson.decode, markLoneSurrogates(text))
  end
  return ok and type(value) == 'table' and value or {}
end

-- A name that has dots in it goes before the path that it spells.
local function follow(value, path)
  if type(value) ~= 'table' then
    return nil
  end
  local name, rest = match(path, '^([^.]*)%.(.*)$')
  if not name or value[path] ~= nil then
    name, rest = path, nil
  end
  local member = value[name]
  if member == nil and find(name, '^%d+$') then
    member = value[name + 1]
  end
  if rest then
    return follow(member, rest)
  end
  return member
end

local labels = {}

-- The usual case, which spares decoding: plain text or a whole number, with no nested object before
-- it, under a name that the text does not repeat in any spelling.
local function plainMember(text, name)
  local label = labels[name]
  if label == nil then
    label = find(name, '^[%w_-]+$') and '"' .. name .. '"' or false
    labels[name] = label
  end
  local start, labelEnd = find(text, label or '', 2, true)
  local before = label and start and byte(text, start - 1)
  if before ~= 44 and before ~= 123 or (find(text, '{', 2, true) or start) < start then
    return nil
  end
  local value = match(text, '^:(%d+)[,}]', labelEnd + 1)
    or match(text, '^:"([^"\\]*)"', labelEnd + 1)
  local mayRepeat = find(text, label, labelEnd, true)
    or find(text, '\\', labelEnd, true) and find(text, '\\u00[2-7]', labelEnd)
  return not mayRepeat and value or nil
end

-- The text, number or boolean at a name or a dotted path.
function json.member(text, path)
  local value = plainMember(text, path)
  if value then
    return value
  end
  value = follow(json.decode(text), path)
  local kind = type(value)
  if kind == 'string' or kind == 'boolean' then
    return kind == 'string' and value or tostring(value)
  elseif kind ~= 'number' then
    return nil
  elseif math.abs(value) < 2 ^ 53 then
    return string.format(value % 1 == 0 and '%d' or '%.17g', value)
  end
  -- As a double, an integer this large would equal its neighbours.
  local literal = follow(json.decode(quoteNumbers(text)), path)
  return find(literal, '^%-?%d+$') and literal or string.format('%.17g', value)
end

return json
