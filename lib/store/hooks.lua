-- Finds the hooks of the features that a script was linked with. CONTRIBUTING.md lists them.

local features = require('features')

local hooks = {}

-- In the order in which the features are registered.
function hooks.named(name)
  local found = {}
  for index = 1, #features do
    found[#found + 1] = features[index][name]
  end
  return found
end

function hooks.run(name, ...)
  for index = 1, #features do
    local hook = features[index][name]
    if hook then
      hook(...)
    end
  end
end

return hooks
