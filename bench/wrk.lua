-- Sends the body in the file args[1], with a fresh number for each @ID@, and checks every reply.
-- A reply must be a 200 that holds args[2] and is at least args[3] bytes long. Its id must be one that was sent and not
-- yet answered. If the body had "#@ID@#", the reply must have that too, with its own id.
local parts, expected, least, tagged, head = {}, nil, 0, false, nil
local open, id = {}, 0
local threads = {}
bad, sample = 0, ""

function setup(thread) table.insert(threads, thread) end

function init(args)
  local body = io.open(args[1], "rb"):read("*a")
  for part in (body .. "@ID@"):gmatch("(.-)@ID@") do table.insert(parts, part) end
  expected, least, id = args[2], tonumber(args[3]), tonumber(args[4])
  tagged = body:find("#@ID@#", 1, true)
  -- Every id has as many digits, so the head never changes.
  local first = table.concat(parts, tostring(id))
  head = wrk.format("POST", nil, nil, first):sub(1, -#first - 1)
end

function request()
  id = id + 1
  open[id] = true
  return head .. table.concat(parts, tostring(id))
end

function response(status, _, body)
  local ends = #body > 1000 and body:sub(1, 500) .. body:sub(-500) or body
  local own = ends:match('"id":(%d+)')
  if not own then own = body:match('"id":(%d+)') end
  local good = status == 200 and own and open[tonumber(own)] and #body >= least and body:find(expected, 1, true)
  if good and tagged then good = body:find("#" .. own .. "#", 1, true) end
  if own then open[tonumber(own)] = nil end
  if not good then bad, sample = bad + 1, status .. " " .. body:sub(1, 200):gsub("[^ -~]", " ") end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("\nRESULT %d %d %d %d %d %s\n", summary.requests, summary.duration, latency:percentile(50),
    latency:percentile(99), threads[1]:get("bad") + errors.connect + errors.read + errors.write, threads[1]:get("sample")))
end
