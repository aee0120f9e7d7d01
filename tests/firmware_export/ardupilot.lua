-- Stands in for ArduPilot around an exported script. Scenarios change `world` and call `run`.
-- Every command and message is printed as a line, and so is the longest call's count of instructions.

world = {
    ms = 2147483000, -- soon past the largest signed 32-bit number
    mode = 4, armed = true, flying = true, interlock = true, frame = 4, switch = 0, signal = true, has_switch = true,
    healthy = true, variance = 0.1, failsafe = false, accepts = true,
    position = {10, -20, -5}, velocity = {0, 0, 0}, rates = {0, 0, 0}, attitude = {1, 0, 0, 0},
    parameters = {
        SIM_SPEEDUP = 1, ATC_RAT_RLL_P = 0.024, ATC_RAT_PIT_P = 0.024, ATC_RAT_YAW_P = 0.18, H_FLYBAR_MODE = 0,
        GUID_TIMEOUT = 0.5, FS_THR_ENABLE = 1, FS_EKF_ACTION = 1,
    },
}

local function getter(name)
    return function() return world[name] end
end

local function userdata(values, fields)
    local object = {}
    for i, field in ipairs(fields) do object[field] = function() return values[i] end end
    return object
end

local function vector(name)
    return function() return world[name] and userdata(world[name], {"x", "y", "z"}) end
end

local function command(name)
    return function(_, ...)
        print(name, ...)
        return world.accepts
    end
end

local function quaternion()
    local w, x, y, z = table.unpack(world.attitude)
    local yaw = math.atan(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return userdata({w, x, y, z, yaw}, {"q1", "q2", "q3", "q4", "get_euler_yaw"})
end

-- Only what ArduPilot's sandbox has. Nothing here can arm, change mode or set a parameter.
local sandbox = {
    error = error, ipairs = ipairs, pairs = pairs, pcall = pcall, tonumber = tonumber, table = table, math = math,
    millis = function() return userdata({world.ms}, {"toint"}) end,
    Vector3f = function() return "zero" end,
    ahrs = {
        get_relative_position_NED_origin = vector("position"),
        get_velocity_NED = vector("velocity"),
        get_gyro = vector("rates"),
        get_quaternion = quaternion,
        get_variances = function() return world.variance, world.variance, world.variance end,
        healthy = getter("healthy"),
    },
    vehicle = {
        get_mode = getter("mode"),
        get_likely_flying = getter("flying"),
        has_ekf_failsafed = getter("failsafe"),
        set_target_rate_and_throttle = command("rates"),
        set_target_angle_and_climbrate = command("level"),
        set_target_velocity_NED = command("stop"),
    },
    arming = {is_armed = getter("armed")},
    motors = {get_interlock = getter("interlock")},
    gcs = {frame_type = getter("frame"), send_text = function(_, _, text) print("text", text) end},
    param = {get = function(_, name) return world.parameters[name] end},
    rc = {
        has_valid_input = getter("signal"),
        find_channel_for_option = function(_, option)
            return world.has_switch and option == 300 and {get_aux_switch_pos = getter("switch")} or nil
        end,
    },
}
math.tanh = nil

local next_call = assert(loadfile(arg[1], "t", sandbox))
local most = 0

function run(calls)
    for _ = 1, calls do
        if not next_call then return end
        local count = 0
        debug.sethook(function()
            if debug.getinfo(2, "S").source == "@" .. arg[1] then count = count + 1 end
        end, "", 1)
        local ok, following, delay = pcall(next_call)
        debug.sethook()
        if not ok then print("died", following) end
        most = math.max(most, count)
        next_call, world.ms = ok and following, world.ms + (delay or 0)
    end
end

function engage()
    world.switch = 0
    run(7)
    world.switch = 2
    run(1)
end

assert(load(arg[2]))()
print("instructions", most)
