--@include redis/lua/lines
--@include redis/lua/envelope
--@include source

-- Moves new entries to the back of their key's line. Reading and appending in one script is what
-- keeps publish order across replicas. Returns whether the source may hold more.
local function sortIntoLines(budget)
  local by, hasKeys, hasMore = spec.ordered.by, source.hasKeys, true
  local nameOf, refs, count = {}, {}, 0
  while hasMore and not budget.isSpent() do
    local wanted = budget.nextRead()
    local entries = source.read(wanted)
    budget.spendOn(entries)
    for index = 1, #entries do
      local ref, fields = entries[index][1], entries[index][2]
      local key = hasKeys and (by and fieldOf(fields, by) or not by and metaOf(fields, 'key')) or ''
      nameOf[key] = nameOf[key] or 'k' .. safeName(key)
      lines.append(nameOf[key], packRecord(ref, 0, 0, fields), 0)
      refs[count + index] = ref
    end
    count, hasMore = count + #entries, #entries == wanted
  end
  lines.commit()
  source.finish(refs, 1, #refs)
  return hasMore
end
