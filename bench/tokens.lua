-- As wrk.lua, with the bearer tokens of the file that BENCH_TOKENS names, in turn.
dofile("bench/wrk.lua")

local plain, starts, turn = request, {}, 0
local LINE = "POST /mcp HTTP/1.1\r\n"

for token in io.lines(os.getenv("BENCH_TOKENS")) do
  table.insert(starts, LINE .. "Authorization: Bearer " .. token .. "\r\n")
end

function request()
  turn = turn % #starts + 1
  return starts[turn] .. plain():sub(#LINE + 1)
end
