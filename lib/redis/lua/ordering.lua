--@include redis/lua/lines
--@include redis/lua/envelope
--@include source

-- Moves new entries to the back of their key's line. Reading and appending in one script is what
-- keeps publish order across replicas. Returns whether the source may hold more.
local function sortIntoLines(budget)
  local by, hasKeys, hasMore = spec.ordered.by, source.hasKeys, true
  source.moveOut(function(read)
    local append = lines.append
    while hasMore and not budget.isSpent() do
      local wanted = budget.nextRead()
      local entries = read(wanted)
      budget.spendOn(entries)
      for index = 1, #entries do
        local entry = entries[index]
        local fields = entry[2]
        local key = hasKeys and (by and fieldOf(fields, by) or not by and metaOf(fields, 'key'))
        if by and not key then
          report('lacksOrderedBy', 1)
        end
        append('k' .. safeName(key or ''), packRecord(entry[1], 0, 0, fields), 0)
      end
      hasMore = #entries == wanted
    end
    lines.commit()
  end)
  return hasMore
end
