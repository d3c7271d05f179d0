-- A group's own store for messages that have left the pattern's stream or list.
--
-- A lane is a list of records that run in order: the messages of one key, or a single message that
-- waits for a retry or was handed back. Every lane is named in exactly one place: the ready list, the
-- sorted set of retries, or the hash of the consumer that holds it.

local commands = require('store/commands')
local format = require('format')
local groups = require('store/group')
local protocol = require('protocol')

local lanes = {}

local call, digits, now = redis.call, commands.digits, commands.now

-- A lane's name is one of these, and then the key or the message's ref.
local OF_KEY, OF_MESSAGE = 'k', 'm'
lanes.OF_KEY = OF_KEY

function lanes.ofMessage(ref)
  return OF_MESSAGE .. ref
end

function lanes.isOfKey(name)
  return string.sub(name, 1, 1) == OF_KEY
end

-- A record is four MessagePack values: ref, failures, crashes, and the fields or a payload alone.
-- A fifth, if there is one, is the consumers' note as JSON.
function lanes.packRecord(ref, failures, crashes, fields, note)
  if note then
    return cmsgpack.pack(ref, failures, crashes, fields, note)
  end
  return cmsgpack.pack(ref, failures, crashes, fields)
end

function lanes.unpackRecord(record)
  local ref, failures, crashes, fields, note = cmsgpack.unpack(record)
  return ref,
    failures,
    crashes,
    type(fields) == 'string' and { format.marker, fields } or fields,
    note
end

-- Nothing if the lane is empty.
function lanes.headRef(group, name)
  local head = call('LINDEX', group.lanePrefix .. name, '0')
  return head and select(2, cmsgpack.unpack_one(head)), head
end

-- Changes gather here, and `lanes.commit` makes them with few commands.
local appended, recordsOf, delayOf, readied, sleeping, counted = {}, {}, {}, {}, {}, 0
local wasReadied, shortestSleepMs = false, nil

-- Makes a lane that nobody holds ready, at once or after a delay.
function lanes.enqueue(name, delayMs)
  if delayMs > 0 then
    -- now() is rounded down, and nothing may run early.
    sleeping[#sleeping + 1], sleeping[#sleeping + 2] = digits(now() + delayMs + 1), name
    shortestSleepMs = math.min(shortestSleepMs or math.huge, delayMs + 1)
  else
    readied[#readied + 1] = name
  end
end

-- `delayMs` applies if the record starts the lane. Most lanes get one record, which needs no table.
function lanes.append(name, record, delayMs)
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

-- Gives an entry of the stream or list a lane of its own.
function lanes.park(ref, fields, failures, crashes, delayMs, note)
  lanes.append(OF_MESSAGE .. ref, lanes.packRecord(ref, failures, crashes, fields, note), delayMs)
end

function lanes.replaceFirst(group, name, record)
  call('LSET', group.lanePrefix .. name, '0', record)
end

-- Gives the `count` records behind the first their notes, which are by ref.
function lanes.annotateFollowers(group, name, count, notes)
  local key = group.lanePrefix .. name
  for index, record in ipairs(count > 0 and call('LRANGE', key, 1, count) or {}) do
    local ref, failures, crashes, fields, note = lanes.unpackRecord(record)
    call('LSET', key, index, lanes.packRecord(ref, failures, crashes, fields, notes[ref] or note))
  end
end

-- Removes the first records of a lane. Returns whether that was all of them.
function lanes.removeFirst(group, name, count)
  local key = group.lanePrefix .. name
  local isUsedUp = call('LLEN', key) <= count
  commands.shorten(key, count, -1, isUsedUp)
  counted = counted - count
  return isUsedUp
end

-- Has to come before the messages are removed from where they were.
function lanes.commit(group)
  local failure
  local try, type, prefix = redis.pcall, type, group.lanePrefix
  for index = 1, #appended do
    local name = appended[index]
    local records, count = recordsOf[name], 1
    local length
    if type(records) == 'string' then
      length = try('RPUSH', prefix .. name, records)
    else
      count, length = #records, try('RPUSH', prefix .. name, unpack(records))
    end
    if length == count then
      lanes.enqueue(name, delayOf[name] or 0)
    elseif type(length) == 'table' then
      failure = length.err
      break
    end
    counted = counted + count
  end
  -- Even after a failure, or the lanes that were started would be named nowhere.
  commands.callSliced(sleeping, 'ZADD', group.retriesKey)
  if #readied > 0 then
    local length = commands.callSliced(readied, 'RPUSH', group.readyKey)[1]
    wasReadied = wasReadied or length == math.min(#readied, commands.MAX_ARGUMENTS)
  end
  -- The number of records in all lanes would take long to count.
  if counted ~= 0 then
    call('HINCRBY', group.stateKey, protocol.state.records, counted)
  end
  if failure then
    error(failure, 0)
  end
  appended, recordsOf, delayOf, readied, sleeping, counted = {}, {}, {}, {}, {}, 0
end

-- Makes the lanes whose delay has passed ready.
function lanes.wakeDue(group)
  local due =
    call('ZRANGEBYSCORE', group.retriesKey, '-inf', now(), 'LIMIT', 0, commands.MAX_ARGUMENTS)
  if #due > 0 then
    for index = 1, #due do
      lanes.enqueue(due[index], 0)
    end
    lanes.commit(group)
    call('ZREMRANGEBYRANK', group.retriesKey, 0, #due - 1)
  end
end

-- Wakes the other consumers if this script left work that they cannot know of.
function lanes.announce(group)
  if wasReadied and call('EXISTS', group.readyKey) == 1 then
    groups.notify(group, { kind = 'due', inMs = 0 })
  elseif shortestSleepMs and commands.firstScore(group.retriesKey) == now() + shortestSleepMs then
    groups.notify(group, { kind = 'due', inMs = shortestSleepMs })
  end
end

return lanes
