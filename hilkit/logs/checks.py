"""Judges a table's clock, units, frames and controls, and says what rules out a fit."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hilkit.logs.align import SLOWEST_FIT_PERIOD
from hilkit.logs.motion import Motion, Pair, Ratio, measure
from hilkit.logs.table import HELICOPTER, UNKNOWN, Check, FlightTable
from hilkit.state import ACTIONS, Array

_UNVOUCHED = ("csv", "memory")  # formats whose clock and units are whatever their author made them
_AXES = (0, 1, 2)
_OTHER_UNIT = 1.15  # sides whose ratios differ by less, beyond their doubt, are taken to share a unit
_CLOCK_ERRORS = (0.4, 2.2)  # on one comparison alone, a larger factor might as well be a unit
_WILD, _LIVELY = 5.0, 0.2  # turns this many times the rates', and of this many rad, are no noise
_STILL = np.repeat([0.2, 0.3, 0.02, 0.003], 3)  # the range of each observation of a vehicle at rest
_RATES, _ANGLES = ("p", "q", "r"), ("roll", "pitch", "heading")
_LEANS, _VELOCITIES, _POSITIONS = (
    tuple(f"{what} {direction}" for direction in ("north", "east", "down"))
    for what in ("the lean", "velocity", "position")
)
_TURNING, _MOVING = "attitude against rates", "position against velocity"
_TOO_LITTLE = "too little motion, or too few signals, to compare"
_FIX = "for a CSV, --columns can say so"


def checked(table: FlightTable) -> FlightTable:
    """The table with its checks, with a wrong clock put right, and with what rules out a fit."""
    motion = measure(table if table.period <= SLOWEST_FIT_PERIOD else replace(table, segments=()))
    pooled = {
        _TURNING: motion.turning.ratio(_AXES) or motion.turning.ratio(_AXES[:2]),
        _MOVING: motion.moving.ratio(_AXES),
    }
    ratios = {name: ratio for name, ratio in pooled.items() if ratio and ratio.value > 0}
    frames = _frames(motion)
    units = (
        Check("units", "skipped", "the frames are in doubt")
        if frames.status == "failed"
        else _units(motion, ratios)
    )
    clock = Check("clock", "skipped", "the units are in doubt" if units.status == "failed" else units.detail)
    if units.status == "passed":
        clock, table = _clock(motion, ratios, table)
    if units.status == "failed" and table.format not in _UNVOUCHED:
        units, table = _doubted(units.name, units.detail.removesuffix(f"; {_FIX}"), table)
    checks = (clock, units, frames, _controls(table))
    obstacles = [*table.obstacles, *_obstacles(table)]
    if _is_still(table):
        obstacles.append("the vehicle never moves: it is on the ground or held still")
        table = replace(table, segments=())
    return replace(table, checks=checks, obstacles=tuple(obstacles))


def _doubted(name: str, finding: str, table: FlightTable) -> tuple[Check, FlightTable]:
    detail = f"{finding}; the format fixes its clock and units, so the state estimate may be poor"
    return Check(name, "doubtful", detail), replace(table, notes=(*table.notes, detail))


def _muddle(pair: Pair, names: Sequence[str], of: Sequence[str], sizes: Sequence[float] = (1,)) -> str | None:
    """Words for an axis that is reversed, or swapped with another.

    Feedback ties many signals together, so the ratio must also have one of the sizes that a mix-up gives.
    """

    def has_size(ratio: Ratio | None, signs: Sequence[int]) -> bool:
        return ratio is not None and any(
            ratio.allows(sign * size, _OTHER_UNIT) for sign in signs for size in sizes
        )

    for axis, name in enumerate(names):
        own = pair.ratio((axis,))
        if has_size(own, (-1,)):
            return f"{name} has the opposite sign to the change of {of[axis]}"
        for other in () if own else range(axis + 1, len(names)):
            crossed = pair.ratio((other,), (axis,)), pair.ratio((axis,), (other,))
            if all(has_size(ratio, (-1, 1)) for ratio in crossed) and not pair.ratio((other,)):
                return f"{name} follows the change of {of[other]}, not of {of[axis]}"
    return None


def _frames(motion: Motion) -> Check:
    muddle = (
        _muddle(motion.turning, _RATES, _ANGLES, (1, math.radians(1)))
        or _muddle(motion.moving, _VELOCITIES, _POSITIONS)
        or _muddle(motion.leaning, _LEANS[:2], _VELOCITIES)
    )
    if muddle:
        detail = f"{muddle}: the axes are not north-east-down and forward-right-down; {_FIX}"
        return Check("frames", "failed", detail)
    pairs = {_TURNING: motion.turning, _MOVING: motion.moving, "velocity against lean": motion.leaning}
    agreed = [
        name for name, pair in pairs.items() if any(ratio.value > 0 for ratio in _by_axis(pair).values())
    ]
    return (
        Check("frames", "passed", f"by {', '.join(agreed)}")
        if agreed
        else Check("frames", "skipped", _TOO_LITTLE)
    )


def _by_axis(pair: Pair) -> dict[int, Ratio]:
    return {axis: ratio for axis in _AXES if (ratio := pair.ratio((axis,)))}


def _units(motion: Motion, ratios: dict[str, Ratio]) -> Check:
    """One clock serves every signal, so a wrong clock moves all ratios alike. A wrong unit does not."""
    singles = {
        names[axis]: ratio
        for pair, names in ((motion.turning, _RATES), (motion.moving, _VELOCITIES))
        for axis, ratio in _by_axis(pair).items()
        if ratio.value > 0
    }
    if degrees := [name for name in _RATES if name in singles and singles[name].allows(math.radians(1), 1.5)]:
        return Check(
            "units", "failed", f"the rates ({', '.join(degrees)}) are in degrees a second, not rad/s; {_FIX}"
        )
    turned, spun = (np.nansum(np.square(side)) for side in (motion.turning.change, motion.turning.integral))
    wild = spun and turned > max(_WILD**2 * spun, _LIVELY**2 * len(motion.turning.change))
    if wild or any(name in singles and singles[name].allows(math.degrees(1), 1.5) for name in _RATES):
        detail = "the attitude turns much further than the rates say, as if an angle were in degrees"
        return Check("units", "failed", f"{detail}; {_FIX}")
    for found in (ratios, singles):
        pairs = itertools.combinations(found.values(), 2)
        disagree = not all(one.allows(other.value, other.doubt * _OTHER_UNIT) for one, other in pairs)
        alone = found is ratios and [
            not _CLOCK_ERRORS[0] < r.value < _CLOCK_ERRORS[1] for r in found.values()
        ] == [True]
        if disagree or alone:
            name = max(found, key=lambda name: abs(math.log(found[name].value)))
            detail = f"{name} is out by a factor of {found[name].value:.3g}, as if a unit were wrong; {_FIX}"
            return Check("units", "failed", detail)
    return (
        Check("units", "passed", f"SI, by {' and '.join(ratios)}")
        if ratios
        else Check("units", "skipped", _TOO_LITTLE)
    )


def _clock(motion: Motion, ratios: dict[str, Ratio], table: FlightTable) -> tuple[Check, FlightTable]:
    """The axis with the least noise gives the figure, and the others must allow it."""
    pairs = {_TURNING: motion.turning, _MOVING: motion.moving}
    candidates = [
        (name, one) for name, whole in ratios.items() for one in (whole, *_by_axis(pairs[name]).values())
    ]
    name, best = min((item for item in candidates if item[1].value > 0), key=lambda item: item[1].doubt)
    stated = f"{1 / table.period:.4g} Hz"
    if best.allows(1) or not all(ratio.allows(best.value, best.doubt) for ratio in ratios.values()):
        error = best.doubt * max(best.value, 1 / best.value) - 1
        return Check("clock", "passed", f"{stated} to within {error:.0%}, by {name}"), table
    period = table.period * best.value
    if table.format not in _UNVOUCHED:
        return _doubted("clock", f"{name} implies {1 / period:.4g} Hz, not {stated}", table)
    detail = (
        f"the clock is wrong: the file says {stated}, but {name} implies {1 / period:.4g} Hz, which is used"
    )
    time = table.time[0] + (table.time - table.time[0]) * best.value
    return Check("clock", "corrected", detail), replace(
        table, time=time, period=period, notes=(*table.notes, detail)
    )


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
