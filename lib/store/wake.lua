-- Makes ready what has waited long enough: the lanes in the schedule, and the records among the retries.

local budgets = require('store/budget')
local clock = require('store/clock')
local commands = require('store/commands')
local lanes = require('store/lanes')
local protocol = require('protocol')

local call = redis.call

local function due(group, key, skipped, count)
  return call(
    'ZRANGEBYSCORE',
    key,
    '-inf',
    commands.digits(clock.now(group)),
    'LIMIT',
    skipped,
    count
  )
end

local function dueRetries(group, budget)
  local records = {}
  while not budget.isSpent() do
    local count = budget.nextRead(true)
    local read = due(group, group.retriesKey, #records, count)
    for _, record in ipairs(read) do
      records[#records + 1] = record
      budget.spend(#record)
    end
    if #read < count then
      break
    end
  end
  return records
end

-- A lane takes more memory than a retry, so retries get one only while fewer than `enough` are ready.
return function(group, enough, bytes)
  local names = due(group, group.scheduleKey, 0, commands.MAX_ARGUMENTS)
  local records =
    dueRetries(group, budgets.new(enough - call('LLEN', group.readyKey), bytes, group))
  for _, name in ipairs(names) do
    lanes.enqueue(group, name, 0)
  end
  for _, record in ipairs(records) do
    lanes.park(group, lanes.refOf(record), record, 0)
    if group.isFull then
      require('store/overdraft').charge(group, protocol.state.overdraft, record, -1)
    end
  end
  lanes.commit(group)
  commands.callSliced(names, 'ZREM', group.scheduleKey)
  commands.callSliced(records, 'ZREM', group.retriesKey)
end
