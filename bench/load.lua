-- For wrk: sends the requests of the file "requests" in turn. The arguments are words that each answer must have, the
-- milliseconds that a connection rests between requests, and a name for this run. Where a request says
-- UNIQUE-KEY-000000000, it gets a text of that length that no other has.
-- selene: allow(unused_variable, unscoped_variables, undefined_variable)
do
  local requests, sent, words, run, threads = {}, 0, nil, nil, {}

  function setup(thread)
    table.insert(threads, thread)
  end

  function init(arguments)
    for each in io.open("requests", "rb"):read("*a"):gmatch("[^\30]+") do
      table.insert(requests, each)
    end
    words, wrong = arguments[1], 0
    run = requests[1]:find("UNIQUE-KEY", 1, true) and arguments[3]
    local pause = tonumber(arguments[2])
    if pause > 0 then
      function delay()
        return pause
      end
    end
  end

  function request()
    sent = sent + 1
    local text = requests[(sent - 1) % #requests + 1]
    return run and (text:gsub("UNIQUE%-KEY%-0+", string.format("%s-%09d", run, sent), 1)) or text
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
