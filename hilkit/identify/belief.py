"""Between a vehicle model's named parameters and the unknowns of its six axes."""

import math
from collections.abc import Mapping

import numpy as np

from hilkit.identify.algebra import add_scaled, root
from hilkit.identify.axis import (
    AXES,
    AXIS,
    BIAS,
    COMMAND_OF,
    DRAG,
    EAST,
    GAIN,
    HORIZONTAL,
    LATENCIES,
    MEMORY,
    NORTH,
    RATIO,
    SLICES,
    UNKNOWNS,
    Axis,
    disturbances,
    expect_disturbances,
)
from hilkit.identify.posterior import PRIOR_ROWS, forget
from hilkit.kernel.jit import compiled, inline
from hilkit.sim.conditions import roughened
from hilkit.sim.rows import ROW
from hilkit.sim.vehicle import PARAMETERS, TEMPEST, VehicleModel
from hilkit.state import ACTIONS, PERIOD, Array

Z95 = 1.96  # deviations to each end of a 95% interval
KNOWN = 1e-6  # the prior deviation of an unknown that is not to be fitted
LIMITS = np.array([about["limits"] for about in PARAMETERS.values()], float)

DRAGS = tuple(f"{axis}_drag" for axis in AXES)
GUSTS = tuple(f"{axis}_gust" for axis in AXES)
GAINS = ("", "", *(f"{ACTIONS[action]}_gain" for action in COMMAND_OF[HORIZONTAL:]))
BIASES = ("", "side_thrust", *(f"{ACTIONS[action]}_offset" for action in COMMAND_OF[HORIZONTAL:]))
WINDS = ("wind_u", "wind_v")
NOISES = ("velocity_noise",) * 3 + ("rate_noise",) * 3
# The parameters that each axis has to itself.
OWNED = tuple(
    tuple(name for name in names if name)
    for names in zip(DRAGS, GAINS, BIASES, (*WINDS, "", "", "", ""), GUSTS, strict=True)
)

_DRAG, _GAIN, _BIAS, _WIND, _GUST, _NOISE = (
    tuple(ROW.get(name, -1) for name in names) for names in (DRAGS, GAINS, BIASES, WINDS, GUSTS, NOISES)
)
_MEMORY = ROW["gust_memory"]
DRAG_BOUNDS, _MEMORY_BOUNDS, _MOST_RATIO, _RATIO_DEVIATION = (1e-3, 90.0), (0.01, 0.99), 12.0, 2.0
_LEAST_GUST = 0.01
_NOISY = roughened(TEMPEST)


def prior_axes(
    model: VehicleModel,
    deviations: Mapping[str, float],
    period: float = PERIOD,
    hold: int = SLICES,
    trust: float = 0.0,
) -> Array:
    """Six axes that believe `model`, give or take the deviations named. The other constants are known.

    `trust` is the precision with which they believe the logarithms of its gust sizes.
    """
    axes = np.zeros(len(AXES), AXIS)
    axes["period"], axes["hold"][HORIZONTAL:] = period, hold
    axes["latencies"] = np.arange(LATENCIES)
    axes["low"], axes["high"], axes["prior_deviation"] = -np.inf, np.inf, KNOWN
    for index, axis in enumerate(axes):
        names = {DRAG: DRAGS[index], MEMORY: "gust_memory"}
        if index < HORIZONTAL:
            names |= {NORTH: WINDS[0], EAST: WINDS[1]} | ({BIAS: BIASES[index]} if BIASES[index] else {})
        else:
            # The commands already lack the model's offset, so the bias is only what that one misses.
            names[GAIN] = GAINS[index]
            offset = deviations.get(BIASES[index], 0.0) * abs(getattr(model, GAINS[index]))
            axis["prior_deviation"][BIAS] = max(offset, KNOWN)
        for unknown, name in names.items():
            axis["prior_mean"][unknown] = getattr(model, name)
            axis["prior_deviation"][unknown] = max(deviations.get(name, 0.0), KNOWN)
            axis["low"][unknown], axis["high"][unknown] = PARAMETERS[name]["limits"]
        for unknown, (low, high) in {DRAG: DRAG_BOUNDS, MEMORY: _MEMORY_BOUNDS}.items():
            axis["low"][unknown], axis["high"][unknown] = low, min(high, axis["high"][unknown])
        axis["low"][RATIO], axis["high"][RATIO] = 0.0, _MOST_RATIO
        axis["prior_deviation"][RATIO] = _RATIO_DEVIATION
        axis["prior_mean"] = axis["prior_mean"].clip(axis["low"], axis["high"])
        # Expecting noisy sensors is the cautious start.
        noise = max(getattr(model, NOISES[index]), getattr(_NOISY, NOISES[index]))
        axis["prior_gust"], axis["gust_certainty"] = max(getattr(model, GUSTS[index]), _LEAST_GUST), trust
        expect_disturbances(axis, axis["prior_gust"], noise)
        forget(axis)
    return axes


@inline
def _name_constants(index: int, unknowns: Array, known: Array, out: Array) -> None:
    out[_DRAG[index]] = unknowns[DRAG]
    if index >= HORIZONTAL:
        out[_GAIN[index]] = unknowns[GAIN]
        out[_BIAS[index]] = known[_BIAS[index]] - (unknowns[BIAS] / unknowns[GAIN] if unknowns[GAIN] else 0.0)
        return
    out[_WIND[index]] = unknowns[NORTH + index]
    if _BIAS[index] >= 0:
        out[_BIAS[index]] = unknowns[BIAS]


@compiled
def unknowns_of(index: int, vehicle: Array, known: Array) -> Array:
    """An axis's unknowns on a vehicle with white gusts and exact sensors."""
    unknowns = np.zeros(UNKNOWNS)
    unknowns[DRAG] = max(vehicle[_DRAG[index]], DRAG_BOUNDS[0])
    if index >= HORIZONTAL:
        unknowns[GAIN] = vehicle[_GAIN[index]]
        unknowns[BIAS] = unknowns[GAIN] * (known[_BIAS[index]] - vehicle[_BIAS[index]])
    else:
        unknowns[NORTH], unknowns[EAST] = vehicle[_WIND[0]], vehicle[_WIND[1]]
        unknowns[BIAS] = vehicle[_BIAS[index]] if _BIAS[index] >= 0 else 0.0
    return unknowns


@inline
def _moved(axis: Axis, direction: Array, distance: float) -> Array:
    unknowns = axis.mean.copy()
    add_scaled(unknowns, distance, direction)
    for unknown in range(UNKNOWNS):
        unknowns[unknown] = min(max(unknowns[unknown], axis.low[unknown]), axis.high[unknown])
    return unknowns


@compiled
def describe(axes: Array, known: Array) -> tuple[Array, Array]:
    """Each parameter's value and deviation, in the order of PARAMETERS, given the prior's values."""
    values, deviations = known.copy(), np.zeros(len(known))
    noise, weight, memory, certainty = np.zeros(2), np.zeros(2), 0.0, 0.0
    for index in range(len(axes)):
        axis = axes[index]
        mean, covariance = axis.mean, axis.covariance
        _name_constants(index, mean, known, values)
        deviations[_DRAG[index]] = math.sqrt(covariance[DRAG, DRAG])
        if index < HORIZONTAL:
            deviations[_WIND[index]] = math.sqrt(covariance[NORTH + index, NORTH + index])
            if _BIAS[index] >= 0:
                deviations[_BIAS[index]] = math.sqrt(covariance[BIAS, BIAS])
        else:
            deviations[_GAIN[index]] = math.sqrt(covariance[GAIN, GAIN])
            offset = values[_BIAS[index]] - known[_BIAS[index]]
            variance = covariance[BIAS, BIAS] + offset * (
                2 * covariance[BIAS, GAIN] + offset * covariance[GAIN, GAIN]
            )
            deviations[_BIAS[index]] = math.sqrt(max(variance, 0.0)) / max(abs(mean[GAIN]), KNOWN)

        gust, sensor = disturbances(axis, mean)
        spread, directions = 0.5 / (axis.rows + PRIOR_ROWS), root(covariance)
        for direction in range(UNKNOWNS):
            above = disturbances(axis, _moved(axis, directions[direction], 1.0))[0]
            below = disturbances(axis, _moved(axis, directions[direction], -1.0))[0]
            spread += max(math.log(above / gust) ** 2, math.log(below / gust) ** 2)
        spread = 1 / (1 / spread + axis.gust_certainty)
        gust *= (axis.prior_gust / gust) ** (axis.gust_certainty * spread)
        values[_GUST[index]], deviations[_GUST[index]] = gust, gust * math.sqrt(spread)

        # Where gusts are small, they hide less of the sensor noise.
        clarity = (axis.rows + 1e-12) / (axis.variance * axis.variance)
        noise[index // 3] += clarity * sensor * sensor
        weight[index // 3] += clarity
        memory += mean[MEMORY] / covariance[MEMORY, MEMORY]
        certainty += 1 / covariance[MEMORY, MEMORY]
    for group in range(2):
        if weight[group]:
            values[_NOISE[3 * group]] = math.sqrt(noise[group] / weight[group])
    values[_MEMORY], deviations[_MEMORY] = memory / certainty, 1 / math.sqrt(certainty)
    for slot in range(len(values)):
        values[slot] = min(max(values[slot], LIMITS[slot, 0]), LIMITS[slot, 1])
    return values, deviations


@compiled
def draw_constants(axes: Array, known: Array, normals: Array, out: Array) -> None:
    """Put one vehicle of the posterior into `out`, given standard normal numbers [6, UNKNOWNS].

    Unlike draws within each interval, it keeps the ties between them, such as that of wind to drag.
    """
    for index in range(len(axes)):
        axis = axes[index]
        direction, directions = np.zeros(UNKNOWNS), root(axis.covariance)
        for unknown in range(UNKNOWNS):
            add_scaled(direction, normals[index, unknown], directions[unknown])
        _name_constants(index, _moved(axis, direction, 1.0), known, out)
    for slot in range(len(LIMITS)):
        out[slot] = min(max(out[slot], LIMITS[slot, 0]), LIMITS[slot, 1])


def within_limits(name: str, value: float) -> float:
    least, most = PARAMETERS[name]["limits"]
    return float(min(max(value, least), most))


def interval(name: str, value: float, deviation: float) -> tuple[float, float]:
    """The 95% interval of a parameter, within its limits."""
    if name in GUSTS and value > 0:
        factor = math.exp(min(Z95 * deviation / value, 5.0))
        low, high = value / factor, value * factor
    else:
        low, high = value - Z95 * deviation, value + Z95 * deviation
    return within_limits(name, low), within_limits(name, high)
