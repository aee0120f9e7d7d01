"""The recursive estimator, as compiled functions of one flat float64 array.

`update` does a bounded amount of work, however long the flight. Batches of trials keep one array a
vehicle and call the same functions from compiled code.
"""

import math
from typing import Any

import numpy as np

from hilkit.identify import sums
from hilkit.identify.algebra import add_scaled, assign, inner
from hilkit.identify.axis import (
    AXES,
    AXIS,
    GAIN,
    HORIZONTAL,
    INPUTS,
    LATENCIES,
    NOISE_UNKNOWNS,
    ORDER,
    UNKNOWNS,
    Axis,
    equation,
    filters,
    slopes,
)
from hilkit.identify.belief import describe
from hilkit.identify.kinematics import fill_commands, fill_rows, servo_parameters
from hilkit.identify.posterior import TAIL, forget, latency_probabilities, latency_quantile, step
from hilkit.identify.sums import COMMANDS, SIGNALS, WIDTH, copy_rows, gram_of, remember, signals_at
from hilkit.kernel.jit import compiled, inline
from hilkit.sim.predict import parameter_vector
from hilkit.sim.rows import ROW
from hilkit.sim.vehicle import PARAMETERS, SUBSTEP, VehicleModel
from hilkit.state import HOVER_ACTION, OBSERVATION_LIMITS, PERIOD, Array

# Page's test on the whitened error: for a shift of its mean by each of these deviations, and for a
# fourfold variance. With steady Gaussian errors, each rings falsely less than once in 1000 hours.
_SHIFTS = (1.0, -1.0, 0.3, -0.3)
_ALARM = 16.0  # log likelihood ratio
_WILDEST = 4.0  # deviations: no lone outlier rings the alarm
_SETTLING_ROWS = 30.0

_STEPS_A_TICK = 2  # Gauss-Newton steps, of one axis each
_NEWS = 0.25  # an axis is stepped once new rows have added about this share to what it knows
_LONGEST_WAIT = 30.0  # rows
_LATENCY, _POSITION_NOISE, _ATTITUDE_NOISE = (
    ROW[name] for name in ("latency", "position_noise", "attitude_noise")
)

_COMMON = np.dtype(
    [
        ("axes", float),  # how many of them are estimated
        ("known", float, (len(PARAMETERS),)),  # the prior's values
        ("servos", float, (len(PARAMETERS),)),
        ("latency_prior", float, (LATENCIES,)),  # log probability
        ("observation", float, (12,)),
        ("commands", float, (COMMANDS, len(AXES))),  # newest first
        ("commands_known", float),
        ("joined", float),  # whether the stored observation is that of the last tick
        ("rows", float),
        ("noise", float, (2,)),  # summed estimates of the variance on position and attitude
        ("changes", float),
        ("steps", float),  # rises whenever the estimate does change
    ]
)
TRACK = np.dtype(
    [
        *sums.FIELDS,
        # As of the last step, to predict each new row with.
        ("bank", float, (1 + len(NOISE_UNKNOWNS), ORDER + 1)),
        ("slopes", float, (UNKNOWNS + 1, SIGNALS)),
        ("latency_slope", float, (SIGNALS,)),
        ("news", float),
        ("alarms", float, (len(_SHIFTS) + 1,)),
    ]
)
_AXES_START = _COMMON.itemsize // 8
_TRACKS_START = _AXES_START + len(AXES) * AXIS.itemsize // 8
STATE_SIZE = _TRACKS_START + len(AXES) * TRACK.itemsize // 8


@inline
def common_of(state: Array) -> Any:
    return state[:_AXES_START].view(_COMMON)[0]


@inline
def axes_of(state: Array) -> Array:
    return state[_AXES_START:_TRACKS_START].view(AXIS)[: int(common_of(state).axes)]


def views(state: Array) -> tuple[Any, Array]:
    """`common_of` and `axes_of` for Python."""
    common = state[:_AXES_START].view(_COMMON)[0]
    return common, state[_AXES_START:_TRACKS_START].view(AXIS)[: int(common["axes"])]


def start(model: VehicleModel, axes: Array, latency_prior: Array) -> Array:
    """The state of an estimator of these axes, on a vehicle that has been holding hover trim."""
    state = np.zeros(STATE_SIZE)
    common = views(state)[0]
    common["axes"], common["known"], common["servos"] = (
        len(axes),
        parameter_vector(model),
        servo_parameters(model),
    )
    common["latency_prior"], common["commands_known"] = latency_prior, COMMANDS
    for commands in common["commands"]:
        fill_commands(common["servos"], np.array(HOVER_ACTION), commands)
    views(state)[1][:] = axes
    return state


@compiled
def gap(state: Array) -> None:
    """Say that ticks were missed, or that someone else was in command."""
    common = common_of(state)
    common.joined = common.commands_known = 0.0


@compiled
def _surprise(axis: Axis, track: Any) -> tuple[float, float]:
    """The newest whitened error in deviations, and the estimate's share in that error's variance."""
    signals, effects = np.empty(SIGNALS), np.empty(UNKNOWNS)
    signals_at(track, track.bank, track.slopes[UNKNOWNS], 0, signals)
    error, doubt = inner(track.slopes[UNKNOWNS], signals), inner(track.latency_slope, signals) ** 2
    for unknown in range(UNKNOWNS):
        effects[unknown] = inner(track.slopes[unknown], signals)
    for unknown in range(UNKNOWNS):
        doubt += effects[unknown] * inner(axis.covariance[unknown], effects)
    return error / math.sqrt(axis.variance + doubt), doubt / axis.variance


@inline
def _has_changed(track: Any, surprise: float) -> bool:
    surprise, alarms = min(max(surprise, -_WILDEST), _WILDEST), track.alarms
    for index, shift in enumerate(_SHIFTS):
        alarms[index] = max(alarms[index] + shift * (surprise - shift / 2), 0.0)
    alarms[-1] = max(alarms[-1] + (3 / 8 * surprise * surprise - math.log(2)) * 0.7, 0.0)
    rung = False
    for alarm in alarms:
        rung |= alarm > _ALARM
    return rung


@compiled
def _restart(axes: Array, tracks: Array, changed: int) -> None:
    """Forget an axis, and those that share its wind or its latency."""
    first, last = (0, HORIZONTAL) if changed < HORIZONTAL else (2, 3) if changed == 2 else (2, len(AXES))
    for index in range(first, last):
        axis, track = axes[index], tracks[index]
        if index == changed and axis.hold:  # a gain that has changed may well have left its prior
            axis.prior_deviation[GAIN] = max(axis.prior_deviation[GAIN], 0.2 * abs(axis.prior_mean[GAIN]))
        forget(axis)
        track.recent.fill(0.0)
        track.products.fill(0.0)
        track.alarms.fill(0.0)


@compiled
def _linearise(axis: Axis, track: Any) -> None:
    copy_rows(track.bank, filters(axis))
    copy_rows(track.slopes, slopes(axis, WIDTH))


@compiled
def _after_step(axes: Array, index: int, track: Any, latency_prior: Array) -> None:
    axis = axes[index]
    _linearise(axis, track)
    track.news = 0.0
    if axis.hold:
        probabilities, other = latency_probabilities(axes, latency_prior), np.empty(SIGNALS)
        low, high = (
            float(latency_quantile(probabilities, TAIL)),
            float(latency_quantile(probabilities, 1 - TAIL)),
        )
        equation(axis, axis.point, axis.point[GAIN], low, track.latency_slope)
        equation(axis, axis.point, axis.point[GAIN], high, other)
        add_scaled(track.latency_slope, -1.0, other)


@inline
def _take_rows(common: Any, axes: Array, tracks: Array, observation: Array) -> None:
    rows, slips = np.zeros((len(AXES), WIDTH)), np.empty(len(AXES))
    fill_rows(common.observation, observation, PERIOD, rows, slips)
    for index in range(len(AXES)):
        common.noise[index // 3] += slips[index] * slips[index] / 6
    common.rows += 1

    # After a gap, a row counts only once every command that may have reached it is known.
    usable = len(axes)
    if common.commands_known < COMMANDS and usable > HORIZONTAL:
        usable = HORIZONTAL
    changed = -1
    for index in range(usable):
        axis, track = axes[index], tracks[index]
        if axis.hold:
            for back in range(COMMANDS):
                rows[index, INPUTS + back] = common.commands[back, index]
        remember(track, rows[index])
        axis.rows += 1
        if axis.rows == 1:
            _linearise(axis, track)
        surprise, doubt = _surprise(axis, track)
        track.news += min(doubt, 10.0) + _NEWS * max(1 / _LONGEST_WAIT, 10 / (axis.rows + 10))
        if axis.rows > _SETTLING_ROWS and _has_changed(track, surprise):
            changed = index
    if changed >= 0:
        _restart(axes, tracks, changed)
        common.changes += 1
        common.steps += 1


@inline
def _most_behind(axes: Array, tracks: Array) -> int:
    """The axis with the most news since its last step, or -1 if none has enough."""
    chosen, most = -1, _NEWS
    for index in range(len(axes)):
        if tracks[index].news >= most and axes[index].rows:
            chosen, most = index, tracks[index].news
    return chosen


@inline
def _take_action(common: Any, action: Array) -> None:
    sent = np.empty(4)
    common.commands_known += 1
    for index in range(4):
        sent[index] = min(max(action[index], -1.0), 1.0)
        if math.isnan(action[index]):
            sent[index] = common.commands_known = 0.0
    for back in range(COMMANDS - 1, 0, -1):
        assign(common.commands[back], common.commands[back - 1])
    fill_commands(common.servos, sent, common.commands[0])


@compiled
def update(state: Array, observation: Array, action: Array) -> None:
    """Take one tick's observation [12] and the action [4] that was sent on it."""
    common, axes, tracks = common_of(state), axes_of(state), state[_TRACKS_START:].view(TRACK)
    sound = True
    for index in range(12):  # a value at its limit may have been clipped
        sound &= abs(observation[index]) < OBSERVATION_LIMITS[index]
    if sound and common.joined:
        _take_rows(common, axes, tracks, observation)
    assign(common.observation, observation)
    common.joined = 1.0 if sound else 0.0
    _take_action(common, action)

    for _ in range(_STEPS_A_TICK):
        index = _most_behind(axes, tracks)
        if index >= 0:
            track = tracks[index]
            gram = gram_of(track, track.bank, track.slopes[UNKNOWNS])
            step(axes, index, gram, track.slopes, common.latency_prior)
            _after_step(axes, index, track, common.latency_prior)
            common.steps += 1


@compiled
def latency_span(state: Array) -> tuple[float, float, float]:
    """The median latency in s, and the ends of its 95% interval."""
    probabilities = latency_probabilities(axes_of(state), common_of(state).latency_prior)
    low, high = latency_quantile(probabilities, TAIL), latency_quantile(probabilities, 1 - TAIL)
    return latency_quantile(probabilities, 0.5) * SUBSTEP, low * SUBSTEP, high * SUBSTEP


@compiled
def parameters(state: Array) -> tuple[Array, Array]:
    """The value and deviation of each parameter, in the order of PARAMETERS. Latency has `latency_span`."""
    common = common_of(state)
    values, deviations = describe(axes_of(state), common.known)
    values[_LATENCY] = latency_span(state)[0]
    if common.rows:
        values[_POSITION_NOISE] = min(math.sqrt(common.noise[0] / common.rows), 20.0)
        values[_ATTITUDE_NOISE] = min(math.sqrt(common.noise[1] / common.rows), 0.5)
    return values, deviations


class Estimator:
    """What the wind and model estimators share."""

    def __init__(self, state: Array) -> None:
        self.state = state
        self._common, self._axes = views(state)
        update(state.copy(), np.zeros(12), np.zeros(4))  # load the compiled code now, not on the first tick

    def update(self, observation: Array, action: Array) -> None:
        """Take one tick's observation [12] and the action [4] that was sent on it."""
        observation, action = np.array(observation, float), np.array(action, float)
        if observation.shape != (12,) or action.shape != (4,):
            raise ValueError("an estimator takes one observation [12] and one action [4]")
        update(self.state, observation, action)

    def gap(self) -> None:
        """Say that ticks were missed, or that someone else was in command."""
        gap(self.state)

    @property
    def changes(self) -> int:
        """How often a change of wind or vehicle has been detected."""
        return int(self._common["changes"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_common", "_axes")}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        self._common, self._axes = views(self.state)
