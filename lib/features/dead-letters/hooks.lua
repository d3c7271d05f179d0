-- Every exchange loads this, so the work is in letters.lua.

local deadLetters = {}

function deadLetters.onFailed(group, ...)
  local isStored = pcall(require('features/dead-letters/letters').add, group, ...)
  require('store/group').report(group, 'deadLetterRefused', isStored and 0 or 1)
  return isStored
end

function deadLetters.measure(group, counts)
  counts.dead = require('features/dead-letters/order').count(group)
  counts.deadLettered = require('features/dead-letters/letters').total(group)
end

function deadLetters.dropSome(group)
  return require('features/dead-letters/letters').drop(group)
end

return deadLetters
