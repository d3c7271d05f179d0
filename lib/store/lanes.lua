-- A group's own store for messages that have left the pattern's stream or list.
--
-- A lane is a list of records that run in order: the messages of one key, or a single message that
-- was handed back or is due again. Every lane is named in exactly one place: the ready list, the
-- schedule, or the hash of the consumer that holds it. A single message that waits for a retry has
-- no lane: its record is a member of the sorted set of retries, which takes a third of the memory.

local commands = require('store/commands')
local format = require('format')
local groups = require('store/group')
local protocol = require('protocol')

local lanes = {}

local call, digits = redis.call, commands.digits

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

function lanes.refOf(record)
  return (select(2, cmsgpack.unpack_one(record)))
end

function lanes.firstRecords(group, name, count)
  return call('LRANGE', group.lanePrefix .. name, '0', digits(count - 1))
end

local function charge(group, record, count)
  require('store/overdraft').charge(group, protocol.state.overdraft, record, count)
end

-- Changes gather here, and `lanes.commit` makes them with few commands.
local appended, recordsOf, readied, scheduled, retried, counted = {}, {}, {}, {}, {}, 0
local wasReadied, soonest = false, {}

local function addTimed(group, key, members, member, delayMs)
  -- The clock is rounded down, and nothing may run early.
  local dueAt = require('store/clock').now(group) + delayMs + 1
  members[#members + 1], members[#members + 2] = digits(dueAt), member
  soonest[key] = math.min(soonest[key] or dueAt, dueAt)
end

-- Makes a lane that nobody holds ready, at once or after a delay.
function lanes.enqueue(group, name, delayMs)
  if delayMs > 0 then
    addTimed(group, group.scheduleKey, scheduled, name, delayMs)
  else
    readied[#readied + 1] = name
  end
end

-- Most lanes get one record, which needs no table.
function lanes.append(group, name, record)
  local records = recordsOf[name]
  if not records then
    appended[#appended + 1], recordsOf[name] = name, record
  elseif type(records) == 'string' then
    recordsOf[name] = { records, record }
  else
    records[#records + 1] = record
  end
  if group.isFull then
    charge(group, record, 1)
  end
end

-- Stores a single message, to run again at once or after a delay.
function lanes.park(group, ref, record, delayMs)
  if delayMs == 0 then
    return lanes.append(group, OF_MESSAGE .. ref, record)
  end
  addTimed(group, group.retriesKey, retried, record, delayMs)
  if group.isFull then
    charge(group, record, 1)
  end
end

-- Removes records that follow the first `skipped` of a lane. Returns whether the lane is then empty.
function lanes.remove(group, name, records, skipped)
  counted = counted - #records
  for index = 1, group.isFull and #records or 0 do
    charge(group, records[index], -1)
  end
  return require('store/items').remove(group, group.lanePrefix .. name, records, skipped)
end

-- Whether the group stores more than `count` records, whatever their place.
function lanes.hasMoreThan(group, count)
  local inLanes = (tonumber(call('HGET', group.stateKey, protocol.state.records)) or 0) + counted
  local left = count - inLanes - #appended - #retried / 2
  return left < 0 or #call('ZRANGE', group.retriesKey, left, left) > 0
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
      readied[#readied + 1] = name
    elseif type(length) == 'table' then
      failure = length.err
      break
    end
    counted = counted + count
  end
  -- Even after a failure, or the lanes that were started would be named nowhere.
  commands.callSliced(scheduled, 'ZADD', group.scheduleKey)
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
  commands.callSliced(retried, 'ZADD', group.retriesKey)
  appended, recordsOf, readied, scheduled, retried, counted = {}, {}, {}, {}, {}, 0
end

-- Wakes the other consumers if this script left work that they cannot know of.
function lanes.announce(group)
  if wasReadied and call('EXISTS', group.readyKey) == 1 then
    return groups.notify(group, { kind = 'due', inMs = 0 })
  end
  for key, dueAt in pairs(soonest) do
    if commands.firstScore(key) == dueAt then
      groups.notify(group, { kind = 'due', inMs = dueAt - require('store/clock').now(group) })
    end
  end
end

return lanes
