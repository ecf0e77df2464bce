-- KEYS: the records, and then for each change of an index its key and the key of its total bytes.
-- ARGV: the number of records, and the lifetime of indexes in milliseconds. Then three for each record: the value
-- expected ("*" for any), the value to set, and its lifetime. Then five for each change of an index: ZADD or ZREM, the
-- entry, its bytes, and the start and the length of a limit. Empty stands for none.
-- Returns 1 if all is changed, 0 if a record differs, and 2 if an index is full.
local records = tonumber(ARGV[1])
local index_changes = (#KEYS - records) / 2

local function record(number)
  return KEYS[number], unpack(ARGV, number * 3, number * 3 + 2)
end

local function index_change(number)
  local key, argument = records + number * 2 - 1, records * 3 + number * 5 - 2
  return KEYS[key], KEYS[key + 1], unpack(ARGV, argument, argument + 4)
end

for number = 1, records do
  local key, expected = record(number)
  if expected ~= "*" and (redis.call("GET", key) or "") ~= expected then
    return 0
  end
end
for number = 1, index_changes do
  local index, _, _, _, _, since, most = index_change(number)
  if since ~= "" and redis.call("ZLEXCOUNT", index, "[" .. since, "+") >= tonumber(most) then
    return 2
  end
end

-- Setting comes first: a full server refuses a script at its first write, or not at all.
for number = 1, records do
  local key, _, value, lifetime = record(number)
  if value ~= "" then
    redis.call("SET", key, value, "PX", lifetime)
  end
end
for number = 1, records do
  local key, _, value = record(number)
  if value == "" then
    redis.call("DEL", key)
  end
end
for number = 1, index_changes do
  local index, total, command, entry, bytes, since = index_change(number)
  if since ~= "" then
    redis.call("ZREMRANGEBYLEX", index, "-", "(" .. since)
  end
  local growth
  if command == "ZADD" then
    growth = bytes * redis.call("ZADD", index, 0, entry)
  else
    growth = -bytes * redis.call("ZREM", index, entry)
  end
  redis.call("PEXPIRE", index, ARGV[2])
  if growth ~= 0 then
    redis.call("INCRBY", total, growth)
    redis.call("PEXPIRE", total, ARGV[2])
  end
end
return 1
