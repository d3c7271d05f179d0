--@include redis/lua/group
-- A group's own store for messages that have left the pattern's stream or list.
--
-- A line is a list of records that run in order: "k<key>" holds an ordered key's messages, and
-- "m<ref>" a single message that waits for a retry or was handed back. Every line is named in exactly
-- one place: the ready list, the schedule, or the hash of the consumer that holds it.

local readyKey, scheduleKey = groupStem .. ':ready', groupStem .. ':schedule'
local linePrefix = groupStem .. ':line:'
local lines = {}

local function heldKey(consumer)
  return groupStem .. ':held:' .. consumer
end

-- A record is four MessagePack values: ref, failures, crashes, and the fields or a payload alone.
-- A fifth, if there is one, is the consumers' note as JSON.
local function packRecord(ref, failures, crashes, fields, note)
  if note then
    return cmsgpack.pack(ref, failures, crashes, fields, note)
  end
  return cmsgpack.pack(ref, failures, crashes, fields)
end

local function unpackRecord(record)
  local ref, failures, crashes, fields, note = cmsgpack.unpack(record)
  return ref, failures, crashes, type(fields) == 'string' and { MARKER, fields } or fields, note
end

-- Changes gather here, and `lines.commit` makes them with few commands.
local appended, recordsOf, delayOf, readied, scheduled, counted = {}, {}, {}, {}, {}, 0
local wasReadied, earliestScheduled = false, nil

function lines.enqueue(name, delayMs)
  if delayMs > 0 then
    -- now() is rounded down, and nothing may run early.
    scheduled[#scheduled + 1], scheduled[#scheduled + 2] = digits(now() + delayMs + 1), name
    earliestScheduled = min(earliestScheduled or math.huge, delayMs + 1)
  else
    readied[#readied + 1] = name
  end
end

-- Keeps the number of records in all lines, which would take long to count.
function lines.countRemoved(count)
  counted = counted - count
end

-- `delayMs` applies if the record starts the line. Most lines get one record, which needs no table.
function lines.append(name, record, delayMs)
  local records = recordsOf[name]
  if not records then
    local place = #appended + 1
    appended[place], recordsOf[name] = name, record
    if delayMs > 0 then
      delayOf[name] = delayMs
    end
  elseif type(records) == 'string' then
    recordsOf[name] = { records, record }
  else
    records[#records + 1] = record
  end
end

-- Gives an entry of the stream or list a line of its own.
function lines.park(ref, fields, failures, crashes, delayMs, note)
  lines.append('m' .. ref, packRecord(ref, failures, crashes, fields, note), delayMs)
end

-- Has to come before the messages are removed from where they were.
function lines.commit()
  local failure
  local try, type = redis.pcall, type
  for index = 1, #appended do
    local name = appended[index]
    local records, count, length = recordsOf[name], 1, nil
    if type(records) == 'string' then
      length = try('RPUSH', linePrefix .. name, records)
    else
      count, length = #records, try('RPUSH', linePrefix .. name, unpack(records))
    end
    if length == count then
      lines.enqueue(name, delayOf[name] or 0)
    elseif type(length) == 'table' then
      failure = length.err
      break
    end
    counted = counted + count
  end
  -- Even after a failure, or the lines that were started would be named nowhere.
  callSliced(scheduled, 'ZADD', scheduleKey)
  if #readied > 0 and callSliced(readied, 'RPUSH', readyKey)[1] == min(#readied, MAX_ARGUMENTS) then
    wasReadied = true
  end
  if counted ~= 0 then
    call('HINCRBY', stateKey, 'lined', counted)
  end
  if failure then
    error(failure, 0)
  end
  appended, recordsOf, delayOf, readied, scheduled, counted = {}, {}, {}, {}, {}, 0
end

local function firstScore(key)
  return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2])
end

-- Wakes the other consumers if this script left work that they cannot know of.
function lines.announce()
  if wasReadied and call('EXISTS', readyKey) == 1 then
    notify({ kind = 'due', inMs = 0 })
  elseif earliestScheduled and firstScore(scheduleKey) == now() + earliestScheduled then
    notify({ kind = 'due', inMs = earliestScheduled })
  end
end

-- Milliseconds until a line or a delayed message is due, or nil if none waits.
function lines.nextDue()
  if call('EXISTS', readyKey, scheduleKey, delayedKey) == 0 then
    return nil
  end
  if call('EXISTS', readyKey) == 1 then
    return 0
  end
  local due = min(firstScore(scheduleKey) or math.huge, firstScore(delayedKey) or math.huge)
  return max(0, due - now())
end
