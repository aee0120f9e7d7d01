"""The numbers of the MAVLink standard that hilkit uses, and those by which its own vehicle is known."""

# MAV_TYPE
HELICOPTER = 4
GROUND_STATION = 6
ONBOARD_CONTROLLER = 18

# MAV_AUTOPILOT
GENERIC = 0
ARDUPILOT = 3
NO_AUTOPILOT = 8
PX4 = 12

# MAV_MODE_FLAG
CUSTOM_MODE = 1
HIL = 32
ARMED = 128

# MAV_STATE
ACTIVE = 4
CRITICAL = 5
POWERING_OFF = 7
TERMINATED = 8

# MAV_LANDED_STATE
ON_GROUND = 1
IN_AIR = 2

# MAV_CMD
SET_MODE = 176
ARM = 400
SET_MESSAGE_INTERVAL = 511
REQUEST_MESSAGE = 512

# MAV_RESULT
ACCEPTED = 0
DENIED = 2
UNSUPPORTED = 3

# ATTITUDE_TARGET_TYPEMASK
IGNORE_RATES = 7
IGNORE_THRUST = 64
IGNORE_ATTITUDE = 128

# PX4's main modes, which are the third byte of custom_mode. hilkit's own vehicle uses them too.
PX4_POSITION = 3
PX4_OFFBOARD = 6

# hilkit's own vehicle sends a NAMED_VALUE_INT of this name with each heartbeat.
MARKER = "HILKIT"
FREE_RUNNING = 1
LOCKSTEP = 2
