"""The guard's prediction: would the fallback still save the vehicle after this command?

It flies the command and then the fallback on a block of vehicles drawn from the model fitted so far, each
with its own latency, its share of the commands in transit and a lasting gust.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hilkit.identify.axis import AXES, UNKNOWNS
from hilkit.identify.online import draw_vehicle
from hilkit.identify.recursive import parameters
from hilkit.kernel.jit import compiled, lean
from hilkit.kernel.lanes import LANES, align_stack, any_lane, empty_blocks, like, load, store
from hilkit.kernel.vectors import load3
from hilkit.policy.forward import value_blocks
from hilkit.policy.network import FIRST_INPUT, Network, Topology
from hilkit.sim import rows
from hilkit.sim.physics import body_of, store_body
from hilkit.sim.step import Traits, move, policy_action, store_observation
from hilkit.state import PERIOD, RATE_LIMIT, Array

SAFE_SPEED = 3.5  # m/s, of the 5 that are a crash
SAFE_TILT = 27.0  # degrees, of 30. Hovering in 5 m/s of wind on both axes can take 20.
SAFE_RATE = RATE_LIMIT / 2
DEFAULT_FENCE = 10.0  # m from the target along each axis, of 20

_RECOVERY_STEPS = 10  # of the fallback, after the longest latency
_BRAKING_SECONDS = 1.0  # what speed is left at the end of a prediction carries on for about this long
_SAFE_QW = math.cos(math.radians(SAFE_TILT / 2))
_DEVIATIONS = 1.3  # on every unknown of an axis at once
_GUST_SHARE = 1.0  # of a gust size, which is 1.5 of the gust's own deviations
_WILDEST_WIND = 4.0  # m/s from the estimate: in the first second, the wind's deviation means nothing


class Reason(IntEnum):
    """Why the fallback is flying."""

    NONE = 0
    SPEED = 1
    POSITION = 2
    RATE = 3
    TILT = 4
    NOT_FINITE = 5
    EXCEPTION = 6
    LATE = 7
    RECOVERING = 8  # from one of the others


EXPLANATIONS = {
    Reason.SPEED: f"the speed could pass {SAFE_SPEED:g} m/s",
    Reason.POSITION: "the position could pass the fence",
    Reason.RATE: f"a rate could pass {SAFE_RATE:.1f} rad/s",
    Reason.TILT: f"the attitude could pass {SAFE_TILT:g} degrees",
    Reason.NOT_FINITE: "the policy's answer was NaN",
    Reason.EXCEPTION: "the policy raised an error",
    Reason.LATE: "the policy's answer was late",
}


class Guard(NamedTuple):
    block: Array  # [ROWS, LANES]: the vehicles that are predicted
    normals: Array  # [LANES, axes, UNKNOWNS + 1]: where each lies in the fit's uncertainty, and its gust
    topology: Topology  # the fallback
    weights: Array
    values: Array
    fence: float


def _spread() -> Array:
    """Corners of the uncertainty, in opposite pairs. They are fixed, so that verdicts do not flicker."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (LANES // 2, len(AXES), UNKNOWNS + 1))
    return np.stack([signs, -signs], axis=1).reshape(LANES, len(AXES), -1) * (
        [_DEVIATIONS] * UNKNOWNS + [_GUST_SHARE]
    )


_SPREAD = _spread()


def make_guard(fallback: Network, fence: float) -> Guard:
    block = empty_blocks(1, rows.ROWS, np.float32)[0]
    values = value_blocks(fallback.topology, 1)[0]
    return Guard(block, _SPREAD, fallback.topology, fallback.weights, values, float(fence))


@compiled
def refresh(guard: Guard, estimator: Array) -> None:
    """Draw the guard's vehicles anew from the state of a model estimator."""
    fitted = parameters(estimator)[0]
    for row in (rows.WIND_STEP, rows.WIND_STEP + 1, rows.LIFT_LOSS):
        fitted[row] = 0.0
    for lane in range(LANES):
        vehicle = fitted.copy()
        # Pairs of lanes take the latency's quantiles from 5% to 95%, thickest at the ends.
        share = 0.5 - 0.45 * math.cos(math.pi * (lane // 2) / (LANES // 2 - 1))
        draw_vehicle(estimator, guard.normals[lane, :, :UNKNOWNS].copy(), share, vehicle)
        for row in (rows.WIND, rows.WIND + 1):
            vehicle[row] = min(max(vehicle[row], fitted[row] - _WILDEST_WIND), fitted[row] + _WILDEST_WIND)
        for row in range(len(vehicle)):
            guard.block[row, lane] = vehicle[row]
        for axis in range(len(AXES)):
            guard.block[rows.GUSTS + axis, lane] = (
                fitted[rows.GUST_SIZE + axis] * guard.normals[lane, axis, UNKNOWNS]
            )


@lean
def _predict(guard: Guard, command: Array) -> int:
    block = guard.block
    lanes = load(block, rows.LATENCY)
    steps = 1 + _RECOVERY_STEPS
    while any_lane(lanes > (steps - _RECOVERY_STEPS - 0.95) * PERIOD):
        steps += 1
    gusts = (load3(block, rows.GUSTS), load3(block, rows.GUSTS + 3))
    action = (
        like(command[0], lanes),
        like(command[1], lanes),
        like(command[2], lanes),
        like(command[3], lanes),
    )
    for _ in range(steps):
        body, peaks = move(block, Traits(True, False, False), action, gusts)
        if any_lane(~(peaks.speed <= SAFE_SPEED)):
            return Reason.SPEED.value
        if any_lane(~(peaks.upright >= _SAFE_QW)):
            return Reason.TILT.value
        if any_lane(~(peaks.distance + _BRAKING_SECONDS * peaks.speed <= guard.fence)):
            return Reason.POSITION.value
        if any_lane(~(peaks.rate <= SAFE_RATE)):
            return Reason.RATE.value
        store_body(block, rows.BODY, body)
        store_observation(block, rows.OBSERVATION, body)
        action = policy_action(block, guard.topology, guard.weights, guard.values)
    return Reason.NONE.value


@compiled
def check(guard: Guard, observation: Array, sent: Array, command: Array, fallback_state: Array) -> int:
    """The limit that `command` puts at risk, as a Reason.

    `sent` holds the earlier commands, newest first, and `fallback_state` is the state for its next step.
    """
    align_stack()
    for index in range(12):
        store(guard.block, rows.OBSERVATION + index, observation[index])
    store_body(guard.block, rows.BODY, body_of(guard.block, rows.OBSERVATION))
    for index in range(len(sent)):
        store(guard.block, rows.SENT + index, sent[index])
    for index in range(len(fallback_state)):
        store(guard.values, FIRST_INPUT + guard.topology.inputs + index, fallback_state[index])
    return _predict(guard, command)
