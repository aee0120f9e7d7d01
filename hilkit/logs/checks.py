"""Checks a table's clock, units and frames against the kinematics, which hold for any vehicle.

Over short windows the attitude must turn by the integral of the rates, and the position must move by the
integral of the velocity. The ratio of the two sides is 1 unless something is mislabelled.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hilkit.logs.align import SLOWEST_FIT_PERIOD
from hilkit.logs.table import HELICOPTER, UNKNOWN, Check, FlightTable
from hilkit.state import ACTIONS, GRAVITY, Array, conjugate, multiply, to_world

_WINDOW = 0.5  # s
_MIN_WINDOWS, _MAX_WINDOWS = 16, 2000
_CLEAR = 0.8  # the share of one side that the other must explain before their ratio is believed
_CLOCK_TOLERANCE = 0.03
_SCALE_TOLERANCE = 0.25
_STILL = np.repeat([0.2, 0.3, 0.02, 0.003], 3)  # the range of each observation of a vehicle at rest
_DIRECTIONS = ("north", "east", "down")
_FIX = "for a CSV, --columns can say so"


@dataclass(frozen=True)
class _Ratio:
    """How much one side changes for each unit of the other. Noise leaves it between two bounds."""

    least: float
    explained: float

    @property
    def most(self) -> float:
        return self.least / self.explained

    @property
    def value(self) -> float:
        return self.least / math.sqrt(self.explained)

    def differs(self, expected: float, tolerance: float) -> bool:
        return self.least > expected * (1 + tolerance) or self.most < expected / (1 + tolerance)


@dataclass(frozen=True)
class _Pair:
    """For each window and axis: a change, the integral of its rate, and how that rate changed."""

    change: Array
    integral: Array
    lead: Array

    def ratio(self, axes: tuple[int, ...], against: tuple[int, ...] | None = None) -> _Ratio | None:
        """None unless the motion stands clear of the noise. A bias and a small delay are allowed for."""
        parts = []
        for axis, other in zip(axes, against or axes, strict=True):
            sides = np.stack([self.change[:, axis], self.integral[:, other], self.lead[:, other]])
            if sides.shape[1] < _MIN_WINDOWS or not np.isfinite(sides).all():
                continue
            sides -= sides.mean(axis=1, keepdims=True)
            lead = sides[2] / max(np.linalg.norm(sides[2]), 1e-30)
            change, integral = sides[:2] - np.outer(sides[:2] @ lead, lead)
            if change.std() > 1e-4 and integral.std() > 1e-9:
                misfit = change - integral * (change @ integral) / (integral @ integral)
                # The axis with the least noise counts most.
                parts.append(np.stack([change, integral]) / max(misfit.std(), 1e-3 * change.std()))
        if not parts:
            return None
        change, integral = np.concatenate(parts, axis=1)
        slope = float(change @ integral / (integral @ integral))
        explained = slope * float(change @ integral / (change @ change))
        return _Ratio(slope, explained) if explained > _CLEAR else None

    def odd_axis(self) -> tuple[int, float] | None:
        """An axis whose ratio is far from another's, and that ratio."""
        ratios = {axis: ratio for axis in range(3) if (ratio := self.ratio((axis,))) and ratio.least > 0}
        if not any(
            one.least > (1 + _SCALE_TOLERANCE) * other.most
            for one in ratios.values()
            for other in ratios.values()
        ):
            return None
        axis = max(ratios, key=lambda axis: abs(math.log(ratios[axis].value)))
        return axis, ratios[axis].value

    def muddle(self, names: Sequence[str], of: Sequence[str], least: float = 0.0) -> str | None:
        """Words for an axis that is reversed or swapped with another, with a ratio of at least this size."""
        for axis, name in enumerate(names):
            own = self.ratio((axis,))
            if own and own.least < -least:
                return f"{name} has the opposite sign to the change of {of[axis]}"
            for other in () if own else {0, 1, 2} - {axis}:
                crossed = self.ratio((other,), (axis,)), self.ratio((axis,), (other,))
                if all(ratio and abs(ratio.least) > least for ratio in crossed):
                    return f"{name} follows the change of {of[other]}, not of {of[axis]}"
        return None


def attitudes(observations: Array) -> Array:
    """Whole quaternions [..., 4]; where the heading is missing, those of heading zero."""
    x, y, z = np.moveaxis(observations[..., 9:12], -1, 0)
    rest = 1 - x * x - y * y
    level = np.sqrt((rest + np.sqrt(np.maximum(rest * rest - 4 * (x * y) ** 2, 0))) / 2)
    z = np.where(np.isnan(z), -x * y / np.maximum(level, 1e-9), z)
    return np.stack([x, y, z, np.sqrt(np.maximum(rest - z * z, 0))], axis=-1)


def checked(table: FlightTable) -> FlightTable:
    """The table with its checks, with a wrong clock put right, and with what rules out a fit."""
    windows = _windows(table)
    turning, moving = _turning(windows, table.period), _moving(windows, table.period)
    frames = _frames(turning, moving, windows, table.period)
    clock, units, stretch = _clock_and_units(turning, moving, table.period, frames.status == "failed")
    if stretch != 1:
        time = table.time[0] + (table.time - table.time[0]) * stretch
        table = replace(table, time=time, period=table.period * stretch, notes=(*table.notes, clock.detail))
    checks = (clock, units, frames, _controls(table))
    obstacles = [*table.obstacles, *_obstacles(table)]
    if _is_still(table):
        obstacles.append("the vehicle never moves: it is on the ground or held still")
        table = replace(table, segments=())
    return replace(table, checks=checks, obstacles=tuple(obstacles))


def _windows(table: FlightTable) -> Array:
    """Observations [windows, rows, 12], spread evenly over the segments."""
    steps = min(max(round(_WINDOW / table.period), 3), 100)
    starts = [np.arange(segment.start, segment.stop - steps, steps) for segment in table.segments]
    first = np.concatenate(starts) if starts else np.empty(0, int)
    return table.observations[first[:: len(first) // _MAX_WINDOWS + 1, None] + np.arange(steps + 1)]


def _integrated(change: Array, rate: Array, period: float) -> _Pair:
    return _Pair(change, np.trapezoid(rate, dx=period, axis=1), rate[:, -1] - rate[:, 0])


def _turning(windows: Array, period: float) -> _Pair:
    attitude, rates = attitudes(windows), windows[..., 6:9].copy()
    if np.isnan(windows[..., 11]).all():
        # Without a heading, only the part of the rates that tilts the vehicle can be compared.
        down = to_world(conjugate(attitude), np.broadcast_to([0.0, 0.0, 1.0], rates.shape))
        rates -= down * np.sum(rates * down, axis=-1, keepdims=True)
        change = np.cross(down[:, 1:], down[:, :-1]).sum(axis=1)
        change[:, 2] = np.nan
    else:
        turns = multiply(conjugate(attitude[:, :-1]), attitude[:, 1:])
        change = 2 * (turns[..., :3] * np.sign(turns[..., 3:])).sum(axis=1)
    return _integrated(change, rates, period)


def _moving(windows: Array, period: float) -> _Pair:
    attitude = attitudes(windows)
    position = to_world(attitude[:, [0, -1]], windows[:, [0, -1], 3:6])
    return _integrated(position[:, 1] - position[:, 0], to_world(attitude, windows[..., 0:3]), period)


def _frames(turning: _Pair, moving: _Pair, windows: Array, period: float) -> Check:
    muddle = turning.muddle("pqr", ("roll", "pitch", "heading")) or moving.muddle(
        tuple(f"velocity {name}" for name in _DIRECTIONS), tuple(f"position {name}" for name in _DIRECTIONS)
    )
    # A rotorcraft speeds up the way that it leans, which ties the velocity's frame to the attitude's.
    attitude = attitudes(windows)
    velocity = to_world(attitude[:, [0, -1]], windows[:, [0, -1], 0:3])
    lean = to_world(attitude, np.broadcast_to([0.0, 0.0, -GRAVITY], (*attitude.shape[:2], 3)))
    leaning = _integrated(velocity[:, 1] - velocity[:, 0], lean, period)
    if not muddle:
        # Leaning against a changing wind also follows the velocity, but at far less than full size.
        words = [tuple(f"{what} {name}" for name in _DIRECTIONS) for what in ("the lean", "velocity")]
        muddle = leaning.muddle(words[0][:2], words[1], least=0.6)
    if muddle:
        return Check(
            "frames", "failed", f"{muddle}: the axes are not north-east-down and forward-right-down; {_FIX}"
        )
    compared = {
        "rates with attitude": turning,
        "velocity with position": moving,
        "lean with acceleration": leaning,
    }
    agreed = [name for name, pair in compared.items() if any(pair.ratio((axis,)) for axis in range(3))]
    if not agreed:
        return Check("frames", "skipped", "too little motion, or too few signals, to compare")
    return Check("frames", "passed", "the axes agree: " + ", ".join(agreed))


def _clock_and_units(
    turning: _Pair, moving: _Pair, period: float, muddled: bool
) -> tuple[Check, Check, float]:
    """Both checks, and the factor by which the clock must be stretched."""
    turn = turning.ratio((0, 1, 2)) or turning.ratio((0, 1))
    move = moving.ratio((0, 1, 2))
    found = {
        name: ratio for name, ratio in (("rates", turn), ("velocity", move)) if ratio and ratio.least > 0
    }
    if muddled or not found:
        why = "the frames are in doubt" if muddled else "too little motion, or too few signals, to compare"
        return Check("clock", "skipped", why), Check("units", "skipped", why), 1.0
    best = max(found.values(), key=lambda ratio: ratio.explained)
    evidence = " and ".join(
        {"rates": "attitude against rates", "velocity": "position against velocity"}[name] for name in found
    )
    unsure = Check("clock", "skipped", "the units are in doubt")
    if turn and not turn.differs(math.pi / 180 * (move.value if move else 1), _SCALE_TOLERANCE):
        return unsure, Check("units", "failed", f"the rates are in degrees a second, not rad/s; {_FIX}"), 1.0
    if (
        turn
        and move
        and turn.differs(move.least, _SCALE_TOLERANCE)
        and turn.differs(move.most, _SCALE_TOLERANCE)
    ):
        name = max(found, key=lambda name: abs(math.log(found[name].value)))
        whole = "attitude" if name == "rates" else "position"
        detail = f"the {whole} changes {found[name].value:.3g} times as much as the {name} would have it"
        return unsure, Check("units", "failed", f"{detail}: one of them is in other units; {_FIX}"), 1.0
    for pair, names in ((turning, "pqr"), (moving, [f"velocity {name}" for name in _DIRECTIONS])):
        if odd := pair.odd_axis():
            detail = (
                f"{names[odd[0]]} is {1 / odd[1]:.3g} times what the motion implies, unlike the other axes"
            )
            return unsure, Check("units", "failed", f"{detail}; {_FIX}"), 1.0
    units = Check("units", "passed", f"SI, by {evidence}")
    # One clock serves every signal, so each comparison must find it wrong.
    if not all(ratio.differs(1, _CLOCK_TOLERANCE) for ratio in found.values()):
        return Check("clock", "passed", f"{1 / period:.4g} Hz, by {evidence}"), units, 1.0
    unit = next((unit for unit in (1e-3, 1e-6) if not best.differs(unit, _CLOCK_TOLERANCE)), None)
    stretch = unit or float(best.value)
    if len(found) == 1 and not unit and not 0.4 < stretch < 2.2:
        detail = f"{evidence} is out by a factor of {stretch:.3g}: the clock or a unit is wrong; {_FIX}"
        return unsure, Check("units", "failed", detail), 1.0
    detail = (
        f"the clock is wrong: the file says {1 / period:.4g} Hz, but {evidence} "
        f"implies {1 / (period * stretch):.4g} Hz, which is used"
    )
    return Check("clock", "corrected", detail), units, stretch


def _flown(table: FlightTable, columns: Array) -> Array:
    """An even sample of the airborne rows."""
    stride = len(table.time) // 100_000 + 1
    return np.concatenate([columns[:0], *(columns[segment][::stride] for segment in table.segments)])


def _controls(table: FlightTable) -> Check:
    actions = _flown(table, table.actions)
    if not len(actions) or np.isnan(actions).all():
        return Check("controls", "skipped", "no commands in flight")
    level = np.median(actions, axis=0)
    alike = np.abs(level).min() > 0.1 and np.ptp(level) < 0.25 * np.abs(level).max()
    largest = np.nanmax(np.percentile(np.abs(actions), 95, axis=0))
    if table.vehicle != HELICOPTER and alike:
        detail = "all four commands hover at one level, like a multirotor's motors or unscaled pulse widths"
        return Check("controls", "failed", f"{detail}, and unlike a helicopter's cyclic, tail and collective")
    if largest > 2:
        return Check("controls", "failed", f"the commands reach {largest:.4g}, but must be within ±1; {_FIX}")
    spreads = zip(ACTIONS, actions.std(axis=0), strict=True)
    return Check(
        "controls", "passed", "spread " + ", ".join(f"{name} {spread:.2g}" for name, spread in spreads)
    )


def _is_still(table: FlightTable) -> bool:
    flown = _flown(table, table.observations)
    return len(flown) > 0 and not (np.ptp(flown, axis=0) > _STILL).any() and "qx" not in table.missing


def _obstacles(table: FlightTable) -> list[str]:
    missing = set(table.missing)
    needs = {"body rates": "pqr", "attitude": ("qx", "qy"), "commands": ACTIONS}
    if table.obstacles or table.vehicle not in (HELICOPTER, UNKNOWN):  # either says why there are none
        del needs["commands"]
    if lacking := [what for what, names in needs.items() if missing >= set(names)]:
        return [f"the log has no {' and no '.join(lacking)}"]
    if table.period > SLOWEST_FIT_PERIOD:
        return [f"the commands or rates come at only {1 / table.period:.3g} Hz, and a fit needs 5 Hz"]
    return []
