-- For wrk: sends the requests of the file "requests" in turn. The arguments are words that each answer must have, and
-- the milliseconds that a connection rests between requests.
-- selene: allow(unused_variable, unscoped_variables, undefined_variable)
do
  local requests, position, words, threads = {}, 0, nil, {}

  function setup(thread)
    table.insert(threads, thread)
  end

  function init(arguments)
    for each in io.open("requests", "rb"):read("*a"):gmatch("[^\30]+") do
      table.insert(requests, each)
    end
    words, wrong = arguments[1], 0
    local pause = tonumber(arguments[2])
    if pause > 0 then
      function delay()
        return pause
      end
    end
  end

  function request()
    position = position % #requests + 1
    return requests[position]
  end

  function response(status, _, body)
    if status ~= 200 or not body:find(words, 1, true) then
      wrong = wrong + 1
    end
  end

  function done(summary)
    local errors = summary.errors
    local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
    print(string.format("answered %d, failed %d", summary.requests, failed))
  end
end
