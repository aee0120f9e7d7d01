-- Runs an exported script's examples, then answers each line of inputs and state with the action and next state.
local file = assert(io.open(arg[1]))
local source, found = file:read("a"):gsub("return self_test, PERIOD_MS\n$", "return step, reproduces, EXAMPLES\n")
file:close()
assert(found == 1, "the script is cut short")
local step, reproduces, examples = assert(load(source, "=script", "t", {math = math, tonumber = tonumber}))()

for _, example in ipairs(examples) do
    assert(reproduces(example), "its self-test failed")
end
for line in io.lines() do
    local given = {}
    for word in line:gmatch("%S+") do given[#given + 1] = tonumber(word) end
    for _, value in ipairs(step(given)) do io.write(string.format("%.9g ", value)) end
    io.write("\n")
    io.flush()
end
