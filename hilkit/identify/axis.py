"""The model of one axis: an equation that is linear in measured signals, and the noise that it leaves.

Each of the three velocities and three rates is a first-order lag. Over one row of data,

    next = decay now + reach (drift + bias - drag wind) + gain (delayed, weighted commands) + error.

The error is a gust, which remembers its past, plus the sensor noise of `next` less that of `now`. A
controller reacts to both, so least squares on the error is biased. Least squares on the part of the
error that its past cannot predict is not, and `whitener` gives the filter that leaves that part.
"""

import math
from typing import Any

import numpy as np

from hilkit.kernel.jit import compiled, inline
from hilkit.sim.vehicle import MAX_LATENCY, SUBSTEP
from hilkit.state import PERIOD, Array

AXES = ("u", "v", "w", "p", "q", "r")
HORIZONTAL = 2  # the first two axes feel the wind, and no command
COMMAND_OF = (-1, -1, 3, 0, 1, 2)  # the action that drives each axis

# An axis's unknowns. The bias is a constant acceleration, and the ratio is
# log(1 + variance of the sensor noise / variance that a fresh gust adds in one row).
DRAG, BIAS, NORTH, EAST, MEMORY, RATIO, GAIN = range(7)
UNKNOWNS = 7
NOISE_UNKNOWNS = (DRAG, MEMORY, RATIO)  # those that shape the whitener

# The columns of a row. The drift is the acceleration from gravity and from the turning of the body
# frame. The inputs are the axis's north and east parts if it is horizontal, or else past commands,
# newest first.
NEXT, NOW, DRIFT, ONE, INPUTS = range(5)

SLICES = 10  # a row's time is cut into this many, and latency is counted in them
LATENCIES = round(MAX_LATENCY / SUBSTEP) + 1
ORDER = 10  # past errors that the whitener reads

_VECTOR, _MATRIX = (UNKNOWNS,), (UNKNOWNS, UNKNOWNS)
AXIS = np.dtype(
    [
        ("period", float),  # s a row
        ("hold", float),  # slices that each command column covers; 0 on a horizontal axis
        ("prior_mean", float, _VECTOR),
        ("prior_deviation", float, _VECTOR),
        ("prior_variance", float),  # of the whitened error
        ("prior_gust", float),
        ("gust_certainty", float),  # the prior precision of the gust size's logarithm
        ("low", float, _VECTOR),
        ("high", float, _VECTOR),
        ("point", float, _VECTOR),  # where the next step linearises
        ("latencies", float, (LATENCIES,)),  # those that are tried, in slices
        ("latency", float),  # the likeliest of them
        ("mean", float, _VECTOR),
        ("covariance", float, _MATRIX),
        ("variance", float),  # of the whitened error
        ("rows", float),
        # What this axis's data say of the unknowns that the axes share.
        ("latency_evidence", float, (LATENCIES,)),  # log likelihood
        ("wind_precision", float, (2, 2)),
        ("wind_information", float, (2,)),  # precision times mean
    ]
)
Axis = Any  # a record of that type


@inline
def lag(drag: float, seconds: float) -> tuple[float, float]:
    """The share of a velocity that the simulator's Euler steps leave after a time, and the velocity that
    a unit acceleration builds in it."""
    lost = -math.expm1(seconds / SUBSTEP * math.log1p(-SUBSTEP * drag))
    return 1 - lost, lost / drag


@inline
def add_commands(axis: Axis, slice_lag: tuple[float, float], latency: float, gain: float, out: Array) -> None:
    """Add the weight of each command column in `next`, for a latency in slices."""
    decay, reach = slice_lag
    weight, hold, whole = gain * reach, int(axis.hold), int(latency)
    part = latency - whole
    column, used = divmod(whole, hold)
    for _ in range(SLICES):
        out[INPUTS + column] += (1 - part) * weight
        used += 1
        if used == hold:
            column, used = column + 1, 0
        if part:
            out[INPUTS + column] += part * weight
        weight *= decay


@compiled
def equation(axis: Axis, unknowns: Array, gain: float, latency: float, out: Array) -> None:
    """The coefficients that turn a row into its error."""
    drag = unknowns[DRAG]
    decay, reach = lag(drag, axis.period)
    out.fill(0.0)
    out[NEXT], out[NOW], out[DRIFT], out[ONE] = 1.0, -decay, -reach, -reach * unknowns[BIAS]
    if axis.hold:
        add_commands(axis, lag(drag, axis.period / SLICES), latency, -gain, out)
    else:
        out[INPUTS], out[INPUTS + 1] = reach * drag * unknowns[NORTH], reach * drag * unknowns[EAST]


@inline
def row_memory(axis: Axis, unknowns: Array) -> float:
    return unknowns[MEMORY] ** (axis.period / PERIOD)


@compiled
def whitener(axis: Axis, unknowns: Array, taps: Array) -> float:
    """Fill `taps` [ORDER + 1] by Levinson's recursion. Returns the whitened variance over a fresh gust's."""
    decay, memory = lag(unknowns[DRAG], axis.period)[0], row_memory(axis, unknowns)
    noise, gust = math.expm1(unknowns[RATIO]), 1 / (1 - memory * memory)
    variance = gust + noise * (1 + decay * decay)
    taps.fill(0.0)
    taps[0] = 1.0
    for order in range(1, ORDER + 1):
        # The covariance at lag n is gust memory^n, less noise decay at lag 1.
        unexplained = 0.0
        for index in range(order):
            unexplained = (unexplained + taps[index]) * memory
        reflection = (noise * decay * taps[order - 1] - gust * unexplained) / variance
        for index in range(order // 2 + 1):
            first, second = taps[index], taps[order - index]
            taps[index], taps[order - index] = first + reflection * second, second + reflection * first
        variance *= 1 - reflection * reflection
    return variance


@inline
def nudge(axis: Axis, unknown: int) -> float:
    """The step of a finite difference."""
    return 1e-6 * (1 + abs(axis.point[unknown]))


@compiled
def filters(axis: Axis) -> Array:
    """The whitener at the axis's point, then its derivative by each of NOISE_UNKNOWNS: [4, ORDER + 1]."""
    bank = np.empty((1 + len(NOISE_UNKNOWNS), ORDER + 1))
    moved = axis.point.copy()
    whitener(axis, moved, bank[0])
    for row, unknown in enumerate(NOISE_UNKNOWNS):
        moved[unknown] += nudge(axis, unknown)
        whitener(axis, moved, bank[row + 1])
        moved[unknown] = axis.point[unknown]
        for tap in range(ORDER + 1):
            bank[row + 1, tap] = (bank[row + 1, tap] - bank[0, tap]) / nudge(axis, unknown)
    return bank


@compiled
def slopes(axis: Axis, width: int) -> Array:
    """How the whitened error falls as each unknown rises, and in the last row that error itself.

    Each row weighs the signals: the `width` whitened columns, then the error through each derivative of
    the whitener.
    """
    rows = np.zeros((UNKNOWNS + 1, width + len(NOISE_UNKNOWNS)))
    moved, latency = axis.point.copy(), axis.latency
    equation(axis, moved, moved[GAIN], latency, rows[UNKNOWNS])
    for unknown in (DRAG, BIAS, NORTH, EAST, GAIN):
        moved[unknown] += nudge(axis, unknown)
        equation(axis, moved, moved[GAIN], latency, rows[unknown])
        moved[unknown] = axis.point[unknown]
        for column in range(width):
            rows[unknown, column] = (rows[UNKNOWNS, column] - rows[unknown, column]) / nudge(axis, unknown)
    for index, unknown in enumerate(NOISE_UNKNOWNS):
        rows[unknown, width + index] = -1.0
    return rows


@inline
def gust_reach(axis: Axis, unknowns: Array) -> float:
    """The deviation that a fresh gust adds in one row, for a gust size of one."""
    memory, by_row = unknowns[MEMORY], row_memory(axis, unknowns)
    steady = 2 * (1 - memory) / math.sqrt(1 - memory * memory)
    return steady * math.sqrt(1 - by_row * by_row) * lag(unknowns[DRAG], axis.period)[1]


@compiled
def disturbances(axis: Axis, unknowns: Array) -> tuple[float, float]:
    """The gust size and the sensor noise that go with the axis's whitened variance."""
    fresh = math.sqrt(axis.variance / whitener(axis, unknowns, np.empty(ORDER + 1)))
    return fresh / gust_reach(axis, unknowns), fresh * math.sqrt(math.expm1(unknowns[RATIO]))


@compiled
def expect_disturbances(axis: Axis, gust: float, noise: float) -> None:
    """Set the prior ratio and variance to those of a gust size and sensor noise."""
    fresh = (gust * gust_reach(axis, axis.prior_mean)) ** 2
    axis.prior_mean[RATIO] = min(math.log1p(noise * noise / fresh), axis.high[RATIO])
    fresh = max(fresh, noise * noise / math.expm1(axis.high[RATIO]))
    axis.prior_variance = fresh * whitener(axis, axis.prior_mean, np.empty(ORDER + 1))
