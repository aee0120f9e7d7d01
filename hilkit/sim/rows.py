"""Where things are in a block: the array [ROWS, LANES] that holds all of some helicopters' episodes.

A block starts with the vehicle's parameters, so a parameter vector has the same first rows. Compiled code
reads neighbours in threes and fours from the first of them (u, v, w; aileron to collective).
"""

from hilkit.kernel.random import GENERATOR_ROWS
from hilkit.sim.vehicle import MAX_LATENCY, PARAMETERS
from hilkit.state import PERIOD

ROW = {name: row for row, name in enumerate(PARAMETERS)}

U_DRAG = ROW["u_drag"]
P_DRAG = ROW["p_drag"]
AILERON_GAIN = ROW["aileron_gain"]
SIDE_THRUST = ROW["side_thrust"]
AILERON_OFFSET = ROW["aileron_offset"]
CYCLIC_COUPLING = ROW["cyclic_coupling"]
DEAD_BAND = ROW["dead_band"]
LATENCY = ROW["latency"]
WIND = ROW["wind_u"]
WIND_AMPLITUDE = ROW["wind_u_amplitude"]
WIND_FREQUENCY = ROW["wind_u_frequency"]
WIND_PHASE = ROW["wind_u_phase"]
WIND_STEP = ROW["wind_u_step"]
WIND_STEP_TIME = ROW["wind_step_time"]
GUST_SIZE = ROW["u_gust"]
GUST_MEMORY = ROW["gust_memory"]
SENSOR_NOISE = ROW["velocity_noise"]
LIFT_LOSS = ROW["lift_loss"]
LIFT_LOSS_TIME = ROW["lift_loss_time"]

REMEMBERED_ACTIONS = round(MAX_LATENCY / PERIOD) + 2

BODY = len(PARAMETERS)  # 13: see physics.Body
GUSTS = BODY + 13  # 6
SENT = GUSTS + 6  # 4 for each remembered action, the newest first
TRUTH = SENT + 4 * REMEMBERED_ACTIONS  # 12: the exact, unclipped observation
OBSERVATION = TRUTH + 12  # 12: with noise, and clipped
REWARD = OBSERVATION + 12  # of the last step
RETURN = REWARD + 1
RETURN_EXCESS = RETURN + 1  # what rounding has added to the return, for Kahan's summation
STEPS = RETURN_EXCESS + 1
HORIZON = STEPS + 1  # the step up to which a crash is charged
CRASHED = HORIZON + 1  # 0 or 1
GUST_GENERATOR = CRASHED + 1
NOISE_GENERATOR = GUST_GENERATOR + GENERATOR_ROWS
ROWS = NOISE_GENERATOR + GENERATOR_ROWS
