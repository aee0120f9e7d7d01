"""Brings a recording's streams onto one uniform row of times, and never bridges a gap."""

import math

import numpy as np

from hilkit.logs.airborne import flying
from hilkit.logs.recording import MAX_ROWS, STATES, Recording, Stream
from hilkit.logs.table import FlightTable, runs
from hilkit.state import PERIOD, Array, to_body

FASTEST_PERIOD = 0.01  # s; streams over twice as fast are averaged down to about this
SLOWEST_FIT_PERIOD = 0.21  # s; a small helicopter's rates settle in half this time
GAP = 1.75  # times the usual interval: one lost sample is a gap
_BLOCK = 1 << 16  # rows rotated at once, to bound the temporaries


def align(recording: Recording) -> FlightTable:
    """The table of a cleaned recording."""
    streams, notes, obstacles = recording.streams, list(recording.notes), list(recording.obstacles)
    paced = [streams[name] for name in ("actions", "rates") if name in streams]
    paced = paced or [streams[name] for name in ("attitude", "velocity", "position") if name in streams][:1]
    # Stamps of the actions are preferred, since a command changes exactly there.
    pace = max(paced, key=lambda s: s.interval * (1.2 if s is paced[0] else 1), default=None)
    time, period = _grid(pace) if pace and math.isfinite(pace.interval) else (np.empty(0), PERIOD)
    if len(time) > MAX_ROWS:
        time = time[:MAX_ROWS]
        notes.append(
            f"a table holds {MAX_ROWS:,} rows, so only the first {MAX_ROWS * period:,.0f} s are used"
        )

    joined = np.abs(np.diff(time) - period) < period / 4
    for counter in ("resets", "segment"):
        if counter in streams:
            joined &= np.diff(_held(streams[counter], time, before=streams[counter].values[0, 0])) == 0
    flags = _held(streams["airborne"], time, before=0) > 0 if "airborne" in streams else None
    wanted = flags if flags is not None and flags.any() else np.ones(len(time), bool)
    columns = {}
    for quantity, stream in streams.items():
        if quantity not in STATES and len(time):
            holds = quantity in ("actions", "excitation")
            values, stretch = resample(stream, time, period, holds)
            if quantity.endswith(("velocity", "position")) and np.mean(stretch[wanted] >= 0) < 0.5:
                notes.append(f"{stream.source} covers under half of the flight and was left out")
                continue
            columns[quantity] = values
            joined &= np.diff(stretch) == 0

    observations = _observations(columns, len(time), wanted, recording.has_heading)
    actions = columns.get("actions", np.full((len(time), 4), np.nan))
    if "segment" in streams:
        airborne = _held(streams["segment"], time, before=0) > 0
    else:
        airborne = flying(observations, actions, period, flags)
    usable = airborne & complete(observations) & complete(actions)
    return FlightTable(
        time,
        observations,
        actions,
        period,
        runs(usable, joined),
        columns.get("excitation"),
        recording.vehicle,
        recording.format,
        {quantity: stream.source for quantity, stream in streams.items() if quantity not in STATES},
        notes=tuple(notes),
        obstacles=tuple(obstacles),
    )


def complete(columns: Array) -> Array:
    """Which rows have a value in every column that has any."""
    finite = np.isfinite(columns)
    return np.asarray((finite | ~finite.any(axis=0)).all(axis=1))


def _grid(pace: Stream) -> tuple[Array, float]:
    """Uniform times within each unbroken stretch of a stream: its own stamps where they are even."""
    steps = np.diff(pace.time)
    unbroken = steps < GAP * max(pace.interval, FASTEST_PERIOD)
    ordinary = steps[steps < GAP * pace.interval]
    period = float(f"{ordinary.mean():.6g}")
    if period > FASTEST_PERIOD / 1.9 and np.mean(np.abs(ordinary - period) < 0.02 * period) > 0.99:
        return pace.time, pace.interval if abs(pace.interval / period - 1) > 0.02 else period
    period *= max(1, int(FASTEST_PERIOD / period + 0.05))
    breaks = np.flatnonzero(~unbroken)
    first, last = pace.time[np.append(0, breaks + 1)], pace.time[np.append(breaks, len(steps))]
    counts = ((last - first) / period + 1e-6).astype(int) + 1
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(first, counts) + within * period, period


def _held(stream: Stream, time: Array, before: float) -> Array:
    return np.append(before, stream.values[:, 0])[np.searchsorted(stream.time, time, side="right")]


def resample(stream: Stream, time: Array, period: float, holds: bool) -> tuple[Array, Array]:
    """Values at each time, and the number of the unbroken stretch that they come from: NaN and -1 in a gap.

    A command holds until the next, so a row has its mean over the row's period. A measurement is
    interpolated, or averaged around the row's time if it is much faster, which keeps vibration from aliasing.
    """
    interval = min(stream.interval, 1e9)
    broken = np.append(np.diff(stream.time) > GAP * max(interval, period), True)
    index = np.searchsorted(stream.time, time + 1e-7, side="right") - 1
    exact = np.abs(stream.time[index] - time) <= 1e-7
    inside = (index >= 0) & (exact | ~broken[index])
    stretch = np.where(inside, (np.cumsum(broken) - broken)[index], -1)
    if exact.all() and interval > period / 1.5:
        return stream.values[index].astype(float, copy=False), stretch

    stamps, time = stream.time - time[0], time - time[0]  # Unix times leave too few digits for sums
    firsts, lasts = stamps[np.append(True, broken[:-1])], stamps[broken]
    start = time if holds else np.maximum(time - period / 2, firsts[stretch])
    stop = time + period if holds else np.minimum(time + period / 2, lasts[stretch])
    values = np.full((len(time), stream.values.shape[1]), np.nan)
    for number, column in enumerate(stream.values.T.astype(float, copy=False)):
        if holds:
            widths = np.where(broken, period, np.diff(stamps, append=0))
            area = np.cumsum(column * widths) - column * widths
            later = np.maximum(np.searchsorted(stamps, stop, side="right") - 1, 0)
            end = np.minimum(stop, stamps[later] + widths[later])
            total = area[later] + column[later] * (end - stamps[later])
            result = (total - area[index] - column[index] * (start - stamps[index])) / (end - start)
        else:
            result = np.interp(time, stamps, column)
            if interval < period / 1.9:
                area = np.append(0, np.cumsum((column[1:] + column[:-1]) / 2 * np.diff(stamps)))
                total = np.interp(stop, stamps, area) - np.interp(start, stamps, area)
                np.divide(total, stop - start, out=result, where=stop - start > 0.99 * period)
        values[inside, number] = result[inside]
    return values, stretch


def _observations(columns: dict[str, Array], rows: int, flown: Array, has_heading: bool) -> Array:
    observations = np.full((rows, 12), np.nan)
    for quantity, first in (("body_velocity", 0), ("body_position", 3), ("rates", 6)):
        if quantity in columns:
            observations[:, first : first + 3] = columns.pop(quantity)
    if "attitude" not in columns:
        return observations
    attitude = columns.pop("attitude")
    attitude /= np.linalg.norm(attitude, axis=1, keepdims=True) * np.where(attitude[:, 3:] < 0, -1, 1)
    observations[:, 9:12] = attitude[:, :3]
    if not has_heading:
        observations[:, 11] = np.nan
        return observations
    if "position" in columns:  # a log names no target, so the middle of the flight stands in
        known = columns["position"][flown & np.isfinite(columns["position"]).all(axis=1)]
        columns["position"] -= np.median(known, axis=0) if len(known) else 0
    for quantity, first in (("velocity", 0), ("position", 3)):
        for start in range(0, rows if quantity in columns else 0, _BLOCK):
            block = slice(start, start + _BLOCK)
            observations[block, first : first + 3] = to_body(attitude[block], columns[quantity][block])
    return observations
