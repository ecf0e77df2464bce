-- Takes one call out of the buckets under each key, as Limiter::give_back in buckets.rs does.
-- ARGV: how many milliseconds ago admit.lua counted it.
for _, key in ipairs(KEYS) do
  local stored = redis.call("GET", key)
  if stored then
    local at, uses = cmsgpack.unpack(stored)
    for limit, used in pairs(uses) do
      local rate = tonumber(string.match(limit, "(.+)/"))
      uses[limit] = math.max(used - math.max(1 - ARGV[1] * rate, 0), 0)
    end
    redis.call("SET", key, cmsgpack.pack(at, uses), "KEEPTTL")
  end
end
