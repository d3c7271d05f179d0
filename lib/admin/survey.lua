-- What Redis knows of a pattern, whatever its mode.
--
-- Returns  JSON: { keyType, mode?, groups?, foreignGroups? }, and the features' counts

local commands = require('store/commands')
local hooks = require('store/hooks')
local info = require('store/streams/info')
local layout = require('layout')
local patterns = require('store/pattern')
local protocol = require('protocol')

return function(keys)
  local pattern = patterns.open(keys)
  local keyType = redis.call('TYPE', pattern.queue).ok
  local names, foreignNames = redis.call('HKEYS', pattern.base .. layout.groups), {}
  local isOurs = commands.setOf(names)
  for _, group in ipairs(keyType == protocol.keyType.streams and info.allGroups(pattern) or {}) do
    foreignNames[#foreignNames + 1] = not isOurs[group.name] and group.name or nil
  end
  local survey = {
    keyType = keyType,
    mode = redis.call('GET', pattern.base .. layout.mode) or nil,
    groups = names[1] and names,
    foreignGroups = foreignNames[1] and foreignNames,
  }
  hooks.run('survey', pattern, survey)
  return cjson.encode(survey)
end
