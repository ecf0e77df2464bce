-- The same buckets as in buckets.rs. It counts a call against every limit, or against none.
-- ARGV: the most calls at once (0 for any), this call's id and its lifetime in milliseconds; then, for each key of
-- buckets, how many limits it has, and for each "calls per millisecond/burst" and the calls that the gateway admitted
-- during an outage. The key of running calls comes last.
-- Returns the wait in milliseconds; which limit set it, with 0 if the call is admitted and -1 for too many at once; and
-- how much of each limit is now used.
local time = redis.call("TIME")
local now = time[1] * 1000 + time[2] / 1000
local most = tonumber(ARGV[1])
local groups, position, asked = {}, 4, {}
local longest, exceeded = 0, 0
local has_changed = {}

local function bucket(limit, used)
  local rate, burst = string.match(limit, "(.+)/(.+)")
  return { rate = tonumber(rate), burst = tonumber(burst), used = used }
end

local function save(index, calls)
  local uses, lifetime = {}, 1
  for limit, each in pairs(groups[index]) do
    uses[limit] = math.min(each.used + calls, each.burst)
    lifetime = math.max(lifetime, uses[limit] / each.rate)
  end
  redis.call("SET", KEYS[index], cmsgpack.pack(now, uses), "PX", string.format("%d", math.min(lifetime + 1, 1e12)))
end

local function answer(wait, cause, calls)
  local uses = {}
  for number, each in ipairs(asked) do
    uses[number] = tostring(each.used + calls)
  end
  return { wait, cause, uses }
end

-- A bucket can change without this call: by an outage's calls, or by what an edited limit has inherited.
local function refuse(wait, cause)
  for index in pairs(has_changed) do
    save(index, 0)
  end
  return answer(wait, cause, 0)
end

for index = 1, #KEYS - (most > 0 and 1 or 0) do
  local buckets, highest = {}, 0
  local stored = redis.call("GET", KEYS[index])
  local at, uses = now, {}
  if stored then
    at, uses = cmsgpack.unpack(stored)
  end
  for limit, used in pairs(uses) do
    local old = bucket(limit, used)
    old.used = used - math.max(now - at, 0) * old.rate
    if old.used > 0 then
      buckets[limit], highest = old, math.max(highest, old.used)
    end
  end
  for offset = 1, tonumber(ARGV[position]) do
    local limit, unreported = ARGV[position + 2 * offset - 1], tonumber(ARGV[position + 2 * offset])
    if not buckets[limit] then
      buckets[limit] = bucket(limit, 0)
      buckets[limit].used = uses[limit] and 0 or math.min(highest, buckets[limit].burst)
      if buckets[limit].used > 0 then
        has_changed[index] = true
      end
    end
    local current = buckets[limit]
    if unreported > 0 then
      current.used, has_changed[index] = math.min(current.used + unreported, current.burst), true
    end
    local excess = current.used + 1 - current.burst
    table.insert(asked, current)
    if excess > 1e-6 and excess / current.rate > longest then
      longest, exceeded = excess / current.rate, #asked
    end
  end
  position = position + 1 + 2 * tonumber(ARGV[position])
  groups[index] = buckets
end
if exceeded > 0 then
  return refuse(math.ceil(longest), exceeded)
end

if most > 0 then
  local running = KEYS[#KEYS]
  redis.call("ZREMRANGEBYSCORE", running, "-inf", now)
  if redis.call("ZCARD", running) >= most then
    return refuse(0, -1)
  end
  redis.call("ZADD", running, now + ARGV[3], ARGV[2])
  redis.call("PEXPIRE", running, math.max(tonumber(ARGV[3]), redis.call("PTTL", running)))
end
for index in ipairs(groups) do
  save(index, 1)
end
return answer(0, 0, 1)
