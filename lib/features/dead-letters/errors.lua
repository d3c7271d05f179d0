-- The errors of a group's dead letters, each stored once in a hash, under its digest. The frames of a stack
-- are stored apart, since errors that name their message share them. A text is two MessagePack values:
-- JSON, and the digest of its frames or ''. Beside it, "#" and its digest counts its users.

local overdraft = require('store/overdraft')
local protocol = require('protocol')

local errors = {}

local call = redis.call

local MISSING =
  '{"name":"Error","message":"Redis was full or failed, and kept no error. The log has it."}'

function errors.keyOf(group)
  return group.groupBase .. ':dead:errors'
end

local function digestOf(text)
  return string.sub(redis.sha1hex(text), 1, 12)
end

-- Returns whether the text was new.
local function use(group, digest, text)
  local isNew = call('HINCRBY', errors.keyOf(group), '#' .. digest, '1') == 1
  if isNew then
    call('HSET', errors.keyOf(group), digest, text)
    overdraft.charge(group, protocol.state.errorsOverdraft, text, 1)
  end
  return isNew
end

-- `failure` is { json, frames }, as changes.ts makes it. Returns its digest, or '' if there is no room.
function errors.add(group, failure)
  if not failure.text then
    failure.framesDigest = digestOf(failure.frames)
    failure.text = cmsgpack.pack(failure.json, failure.framesDigest)
    failure.digest = digestOf(failure.text)
  end
  local isRefused = overdraft.isSpent(group, protocol.state.errorsOverdraft)
    and call('HEXISTS', errors.keyOf(group), failure.digest) == 0
  if isRefused then
    return ''
  end
  if use(group, failure.digest, failure.text) then
    use(group, failure.framesDigest, cmsgpack.pack(failure.frames, ''))
  end
  return failure.digest
end

local texts = {}

local function read(group, digest)
  texts[digest] = texts[digest] or call('HGET', errors.keyOf(group), digest) or ''
  return cmsgpack.unpack(texts[digest])
end

-- Returns the error and its frames, both as JSON.
function errors.read(group, digest)
  local json, framesDigest = read(group, digest)
  return json or MISSING, json and read(group, framesDigest) or '""'
end

function errors.release(group, digest)
  if digest ~= '' and call('HINCRBY', errors.keyOf(group), '#' .. digest, '-1') <= 0 then
    local _, framesDigest = read(group, digest)
    call('HDEL', errors.keyOf(group), digest, '#' .. digest)
    errors.release(group, framesDigest or '')
  end
end

return errors
