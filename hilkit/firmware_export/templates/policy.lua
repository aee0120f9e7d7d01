-- The policy "$name" for an ArduPilot helicopter, written by hilkit $version.
-- $purpose
--
-- Copy this file to APM/scripts, set SCR_ENABLE to 1, and set a switch's RCx_OPTION to 300.
-- Take off, select GUIDED and raise the switch: the policy holds that position and heading.
-- Lower the switch, or select another mode, to take back. The script never arms, changes mode or sets a parameter.

local PERIOD_MS = $period_ms
local MAX_LATENESS_MS = $max_lateness_ms
local SWITCH_OPTION = 300
local SIMULATION_ONLY = $simulation_only
local STATES = $states
local HOVER_ACTION = {$hover_action}
local OBSERVATION_LIMITS = {$limits}

-- It lets go beyond any of these limits, and engages only within a share of them.
local CALM = $calm
local MAX_OFFSET = $max_offset -- m along any axis
local MAX_SPEED = $max_speed -- m/s along any axis
local MAX_RATE = $max_rate -- rad/s about any axis
local MAX_ANGLE = $max_angle -- rad from level flight on the target's heading

-- It also lets go when the estimate fails these.
local MAX_VARIANCE = 0.8 -- of the EKF's normalised innovations, where ArduPilot's own failsafe starts by default
local MAX_POSITION_JUMP = 0.5 -- m in one tick that the velocity does not explain
local MIN_JUMP_QW = 0.999 -- 5 degrees in one tick that the rates do not explain

-- The body rates (roll, pitch, yaw), in rad/s, at which the vehicle settles: RESPONSE times (action - OFFSETS).
local RESPONSE = {
$response
}
local OFFSETS = {$offsets}
local MAX_COMMAND = $max_command -- rad/s

-- ArduPilot's parameters: the name, what it must be, and the test of that.
local function positive(value) return value > 0 end
local RULES = {
    {"ATC_RAT_RLL_P", "above 0", positive}, -- passthrough gains leave no rate feedback
    {"ATC_RAT_PIT_P", "above 0", positive},
    {"ATC_RAT_YAW_P", "above 0", positive},
    {"H_FLYBAR_MODE", "0", function(mode) return mode == 0 end, optional = true},
    -- This is how long ArduPilot would hold the last rates if the script were stopped.
    {"GUID_TIMEOUT", "0.2 to 1", function(seconds) return seconds > 0.199 and seconds <= 1 end},
    {"FS_THR_ENABLE", "above 0", positive},
    {"FS_EKF_ACTION", "1, 2 or 3", function(action) return action >= 1 and action <= 3 end},
}

-- Each row: observation, last action, state; the expected action and next state; the tolerance.
-- They are text because ArduPilot's heap is small, and its compiler needs about 100 bytes for every number.
local EXAMPLES = {
$examples
}

local GUIDED, HELICOPTER, HIGH, CRITICAL, WARNING, INFO = 4, 4, 2, 2, 4, 6

---------------------------------------------------------------------------------------------------------------
-- The network

-- NaN stays NaN in all of these.
local function within(x, limit)
    return x > limit and limit or x < -limit and -limit or x
end

$functions-- From the observation, last action and state in one list, to the action and next state in one list.
local function step(given)
$statements
end

local function all_finite(numbers)
    for i = 1, #numbers do
        if not (math.abs(numbers[i]) < math.huge) then return false end
    end
    return true
end

local function reproduces(row)
    local example = {}
    for word in row:gmatch("%S+") do example[#example + 1] = tonumber(word) end
    local result = step(example)
    for i = 1, 4 + STATES do
        if not (math.abs(result[i] - example[16 + STATES + i]) <= example[#example]) then return false end
    end
    return true
end

---------------------------------------------------------------------------------------------------------------
-- The estimate. Vectors are {x, y, z} and quaternions {x, y, z, w}, from the body to north-east-down.

local function multiply(a, b)
    return {
        a[4] * b[1] + a[1] * b[4] + a[2] * b[3] - a[3] * b[2],
        a[4] * b[2] - a[1] * b[3] + a[2] * b[4] + a[3] * b[1],
        a[4] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[4],
        a[4] * b[4] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
    }
end

local function conjugate(q)
    return {-q[1], -q[2], -q[3], q[4]}
end

local function to_body(attitude, vector)
    return multiply(multiply(conjugate(attitude), {vector[1], vector[2], vector[3], 0}), attitude)
end

local function heading_of(q)
    return math.atan(2 * (q[4] * q[3] + q[1] * q[2]), 1 - 2 * (q[2] * q[2] + q[3] * q[3]))
end

local function largest(vector)
    return math.max(math.abs(vector[1]), math.abs(vector[2]), math.abs(vector[3]))
end

local function list_of(vector)
    return {vector:x(), vector:y(), vector:z()}
end

-- Nil unless the estimate is fit to fly on.
local function read_estimate()
    local position, velocity = ahrs:get_relative_position_NED_origin(), ahrs:get_velocity_NED()
    local q = ahrs:get_quaternion()
    local speed_variance, position_variance, height_variance = ahrs:get_variances()
    if not (position and velocity and q and speed_variance and ahrs:healthy()) then return nil end
    if not (speed_variance < MAX_VARIANCE and position_variance < MAX_VARIANCE) then return nil end
    if not (height_variance < MAX_VARIANCE) or vehicle:has_ekf_failsafed() then return nil end
    local estimate = {
        position = list_of(position),
        velocity = list_of(velocity),
        rates = list_of(ahrs:get_gyro()),
        attitude = {q:q2(), q:q3(), q:q4(), q:q1()},
    }
    for _, part in pairs(estimate) do
        if not all_finite(part) then return nil end
    end
    return estimate
end

-- Scripts are not told of an estimator's resets, so this looks for a move that the motion does not explain.
local function has_jumped(before, now, seconds)
    local turn = {}
    for i = 1, 3 do
        local moved = seconds * (before.velocity[i] + now.velocity[i]) / 2
        if math.abs(now.position[i] - before.position[i] - moved) > MAX_POSITION_JUMP then return true end
        turn[i] = seconds * (before.rates[i] + now.rates[i]) / 4
    end
    turn[4] = math.sqrt(math.max(0, 1 - turn[1] * turn[1] - turn[2] * turn[2] - turn[3] * turn[3]))
    return math.abs(multiply(conjugate(multiply(before.attitude, turn)), now.attitude)[4]) < MIN_JUMP_QW
end

-- Fills the first twelve places of `given`. Returns which limit the state is beyond a share of, or nil.
local function observe(estimate, target, given, share)
    local position, attitude = estimate.position, estimate.attitude
    local offset = {position[1] - target[1], position[2] - target[2], position[3] - target[3]}
    local relative = multiply({0, 0, -math.sin(target.heading / 2), math.cos(target.heading / 2)}, attitude)
    local velocity, body_offset = to_body(attitude, estimate.velocity), to_body(attitude, offset)
    for i = 1, 3 do
        given[i], given[3 + i], given[6 + i] = velocity[i], body_offset[i], estimate.rates[i]
        given[9 + i] = relative[4] < 0 and -relative[i] or relative[i]
    end
    for i = 1, 12 do given[i] = within(given[i], OBSERVATION_LIMITS[i]) end
    if largest(offset) > share * MAX_OFFSET then return "too far from the target" end
    if largest(estimate.velocity) > share * MAX_SPEED then return "too fast" end
    if largest(estimate.rates) > share * MAX_RATE then return "turning too fast" end
    if math.abs(relative[4]) < math.cos(share * MAX_ANGLE / 2) then return "tilted or turned too far" end
    return nil
end

---------------------------------------------------------------------------------------------------------------
-- Hand-over

local flight = nil -- while the policy flies: its target, its inputs, and the last tick's time and estimate
local was_low = false -- the switch, on the last tick
local examples_passed = 0
local due_ms = nil

local function say(severity, text)
    gcs:send_text(severity, "hilkit: " .. text)
end

-- Nil where there is no switch or no signal, so that a receiver coming back does not count as a switch.
local function switch_is_high()
    local channel = rc:find_channel_for_option(SWITCH_OPTION)
    if not (channel and rc:has_valid_input()) then return nil end
    return channel:get_aux_switch_pos() == HIGH
end

local function setup_problem()
    if gcs:frame_type() ~= HELICOPTER then return "this is not a helicopter" end
    if SIMULATION_ONLY and not param:get("SIM_SPEEDUP") then return "SITL only: export with --vehicle" end
    if not rc:find_channel_for_option(SWITCH_OPTION) then return "set an RCx_OPTION to " .. SWITCH_OPTION end
    for _, rule in ipairs(RULES) do
        local name, wanted, allows = table.unpack(rule)
        local value = param:get(name)
        if not (value and allows(value) or not value and rule.optional) then return name .. " must be " .. wanted end
    end
    return nil
end

local function flight_problem(estimate)
    if vehicle:get_mode() ~= GUIDED then return "not in GUIDED" end
    if not (arming:is_armed() and vehicle:get_likely_flying() and motors:get_interlock()) then
        return "not flying"
    end
    return not estimate and "bad estimate" or nil
end

local function engage(now_ms, estimate)
    local problem = setup_problem() or flight_problem(estimate)
    if problem then return say(WARNING, "refused: " .. problem) end
    local position, given = estimate.position, {}
    local target = {position[1], position[2], position[3], heading = heading_of(estimate.attitude)}
    problem = observe(estimate, target, given, CALM)
    if problem then return say(WARNING, "refused: " .. problem) end
    for i = 1, 4 + STATES do given[12 + i] = HOVER_ACTION[i] or 0.0 end
    flight = {target = target, given = given, estimate = estimate, time_ms = now_ms, steps = 0}
    say(INFO, "engaged")
end

-- ArduPilot would hold the last rates until its time-out. So level off, then let it stop if it knows its speed.
local function release(reason, estimate)
    flight = nil
    if vehicle:get_mode() == GUIDED then
        local q = ahrs:get_quaternion()
        local heading = q and math.deg(q:get_euler_yaw()) or 0
        vehicle:set_target_angle_and_climbrate(0, 0, math.abs(heading) <= 360 and heading or 0, 0, false, 0)
        if estimate then vehicle:set_target_velocity_NED(Vector3f()) end
    end
    say(WARNING, "let go: " .. reason)
end

-- One control step. Returns why it could not be flown, or nil.
local function fly(now_ms, estimate)
    local elapsed_ms, given = now_ms - flight.time_ms, flight.given
    if elapsed_ms > PERIOD_MS + MAX_LATENESS_MS then return "the script ran late" end
    if has_jumped(flight.estimate, estimate, elapsed_ms / 1000) then return "the estimate jumped" end
    flight.steps = flight.steps + 1
    -- Looking up parameters is slow, so that is done once a second.
    local problem = flight.steps % 10 == 0 and setup_problem() or observe(estimate, flight.target, given, 1)
    if problem then return problem end
    local result = step(given)
    if not all_finite(result) then return "the policy gave NaN" end
    local aileron, elevator, rudder = result[1] - OFFSETS[1], result[2] - OFFSETS[2], result[3] - OFFSETS[3]
    local rates = {}
    for i, row in ipairs(RESPONSE) do
        rates[i] = math.deg(within(row[1] * aileron + row[2] * elevator + row[3] * rudder, MAX_COMMAND))
    end
    if not vehicle:set_target_rate_and_throttle(rates[1], rates[2], rates[3], (result[4] + 1) / 2) then
        return "the command was refused"
    end
    table.move(result, 1, 4 + STATES, 13, given)
    flight.time_ms, flight.estimate = now_ms, estimate
    return nil
end

local function tick(now_ms)
    local high = switch_is_high()
    local raised = high and was_low
    was_low = high == false
    if not (flight or raised) then return end
    local estimate = read_estimate()
    if not flight then engage(now_ms, estimate) end
    if flight then
        local problem = high == nil and "no RC signal" or not high and "switched off"
        problem = problem or flight_problem(estimate) or fly(now_ms, estimate)
        if problem then release(problem, estimate) end
    end
end

local function update()
    local now_ms = millis():toint()
    local ok, message = pcall(tick, now_ms)
    if not ok then
        if flight then release("script error", nil) end
        error(message, 0)
    end
    -- Deadlines are absolute, so that the scheduler's small delays do not add up.
    due_ms = ((due_ms and now_ms - due_ms < MAX_LATENESS_MS) and due_ms or now_ms) + PERIOD_MS
    return update, due_ms - now_ms
end

-- One example a call, to stay within the instruction budget.
local function self_test()
    if not reproduces(EXAMPLES[examples_passed + 1]) then
        say(CRITICAL, "self-test failed, stopped")
        return
    end
    examples_passed = examples_passed + 1
    if examples_passed < #EXAMPLES then return self_test, PERIOD_MS end
    say(INFO, "self-test passed")
    local problem = setup_problem()
    if problem then say(WARNING, problem) end
    return update, PERIOD_MS
end

return self_test, PERIOD_MS
