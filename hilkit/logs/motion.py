"""Measures how a table's signals obey the kinematics, which hold for any vehicle.

Over short windows the attitude must turn by the integral of the rates, and the position must move by the
integral of the velocity. The ratio of the two sides is 1 unless something is mislabelled.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hilkit.logs.table import FlightTable
from hilkit.state import GRAVITY, OBSERVATION_LIMITS, Array, conjugate, multiply, to_world

_WINDOW = 0.5  # s
_MIN_WINDOWS, _MAX_WINDOWS = 16, 2000
_CLEAR = 0.8  # the share of one side that the other must explain before their ratio is believed
# An estimator corrects its position apart from its velocity, and its attitude less so apart from its rates.
_TURNING_SLACK, _MOVING_SLACK = 0.04, 0.1
# Rates settle in about 0.1 s, so samples that far apart miss part of their integral, and under feedback
# the miss does not average out. This much slack is added for each second between rows.
_RATE_SLACK, _VELOCITY_SLACK = 3.0, 0.4


@dataclass(frozen=True)
class Ratio:
    """How much one side changes for each unit of the other, and the factor by which that may be out."""

    value: float
    doubt: float

    def allows(self, value: float, doubt: float = 1.0) -> bool:
        return 1 / (self.doubt * doubt) <= self.value / value <= self.doubt * doubt


@dataclass(frozen=True)
class Pair:
    """For each window and axis: a change, the integral of its rate, and how that rate changed."""

    change: Array
    integral: Array
    lead: Array
    slack: float
    _known: dict[tuple[int, int], Array | None] = field(default_factory=dict)

    def ratio(self, axes: tuple[int, ...], against: tuple[int, ...] | None = None) -> Ratio | None:
        """None unless the motion stands clear of the noise."""
        keys = list(zip(axes, against or axes, strict=True))
        self._known.update({key: self._sides(*key) for key in keys if key not in self._known})
        parts = [part for key in keys if (part := self._known[key]) is not None]
        if not parts:
            return None
        change, integral = np.concatenate(parts, axis=1)
        size = math.sqrt((change @ change) / (integral @ integral))
        correlation = float(change @ integral / (integral @ integral)) / size
        if not correlation**2 > _CLEAR:
            return None
        # The noise may be on either side, which leaves the ratio within a factor of the correlation.
        scatter = math.sqrt(max(1 - correlation**2, 0) / len(self.change))
        return Ratio(math.copysign(size, correlation), (1 + self.slack + 4 * scatter) / abs(correlation))

    def _sides(self, axis: int, other: int) -> Array | None:
        """The change and the integral, less a bias and a small delay, in units of their misfit."""
        sides = np.stack([self.change[:, axis], self.integral[:, other], self.lead[:, other]])
        if sides.shape[1] < _MIN_WINDOWS or not np.isfinite(sides).all():
            return None
        sides -= np.median(sides, axis=1, keepdims=True)
        # A few violent windows, as before a crash, must not decide.
        violence = np.linalg.norm(sides / np.maximum(sides.std(axis=1, keepdims=True), 1e-30), axis=0)
        weights = 1 / np.maximum(violence / max(np.percentile(violence, 95), 1e-30), 1)
        nuisance = np.stack([weights, sides[2] * weights], axis=1)
        weighted = (sides[:2] * weights).T
        change, integral = (weighted - nuisance @ np.linalg.lstsq(nuisance, weighted)[0]).T
        if change.std() < 1e-4 or integral.std() < 1e-9:
            return None
        misfit = change - integral * (change @ integral) / (integral @ integral)
        return np.stack([change, integral]) / max(misfit.std(), 1e-3 * change.std())


@dataclass(frozen=True)
class Motion:
    turning: Pair  # attitude against rates, in the body frame
    moving: Pair  # position against velocity, in the world frame
    leaning: Pair  # velocity against the thrust's lean: a rotorcraft speeds up the way that it leans


def attitudes(observations: Array) -> Array:
    """Whole quaternions [..., 4]; where the heading is missing, those of heading zero."""
    x, y, z = np.moveaxis(observations[..., 9:12], -1, 0)
    rest = 1 - x * x - y * y
    level = np.sqrt((rest + np.sqrt(np.maximum(rest * rest - 4 * (x * y) ** 2, 0))) / 2)
    z = np.where(np.isnan(z), -x * y / np.maximum(level, 1e-9), z)
    return np.stack([x, y, z, np.sqrt(np.maximum(rest - z * z, 0))], axis=-1)


def measure(table: FlightTable) -> Motion:
    windows, period = _windows(table), table.period
    attitude = attitudes(windows)
    velocity, position = to_world(attitude, windows[..., 0:3]), to_world(attitude, windows[..., 3:6])
    lean = to_world(attitude, np.broadcast_to([0.0, 0.0, -GRAVITY], velocity.shape))

    def pair(change: Array, rate: Array, slack: float) -> Pair:
        integral = np.trapezoid(rate, dx=period, axis=1)
        return Pair(change, integral, rate[:, -1] - rate[:, 0], slack)

    return Motion(
        pair(*_turns(windows, attitude), _TURNING_SLACK + _RATE_SLACK * period),
        pair(position[:, -1] - position[:, 0], velocity, _MOVING_SLACK + _VELOCITY_SLACK * period),
        pair(velocity[:, -1] - velocity[:, 0], lean, _TURNING_SLACK + _VELOCITY_SLACK * period),
    )


def _windows(table: FlightTable) -> Array:
    """Observations [windows, rows, 12], spread evenly over the segments. None was clipped to a limit."""
    steps = min(max(round(_WINDOW / table.period), 4), 100)
    starts = [np.arange(segment.start, segment.stop - steps, steps) for segment in table.segments]
    first = np.concatenate(starts) if starts else np.empty(0, int)
    windows = table.observations[first[:: len(first) // _MAX_WINDOWS + 1, None] + np.arange(steps + 1)]
    return windows[~(np.abs(np.abs(windows) - OBSERVATION_LIMITS) < 1e-5)[..., :9].any(axis=(1, 2))]


def _turns(windows: Array, attitude: Array) -> tuple[Array, Array]:
    """How far each window turned about the body axes, and the rates that should account for it."""
    rates = windows[..., 6:9]
    if not np.isnan(windows[..., 11]).all():
        turns = multiply(conjugate(attitude[:, :-1]), attitude[:, 1:])
        return 2 * (turns[..., :3] * np.sign(turns[..., 3:])).sum(axis=1), rates
    # Without a heading, only the part of the rates that tilts the vehicle can be compared.
    down = to_world(conjugate(attitude), np.broadcast_to([0.0, 0.0, 1.0], rates.shape))
    change = np.cross(down[:, 1:], down[:, :-1]).sum(axis=1)
    change[:, 2] = np.nan
    return change, rates - down * np.sum(rates * down, axis=-1, keepdims=True)
