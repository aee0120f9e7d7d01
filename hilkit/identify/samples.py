"""From flight tables at any rate to the rows of each axis's equation, about ten a second."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hilkit.identify.axis import AXES, HORIZONTAL, INPUTS, LATENCIES, SLICES
from hilkit.identify.kinematics import flight_commands, flight_rows, servo_parameters
from hilkit.identify.response import band_limited, lacking
from hilkit.logs.table import FlightTable
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import PERIOD, Array, attitude_of

_UNSETTLED = 3  # rows at the start of a segment that the whitener lacks the past for
_LEAST_ROWS = 2 * _UNSETTLED  # in a segment
_MOST_VIBRATION = 0.02  # of a rate's variance


class Rows(NamedTuple):
    """One axis's rows, from all tables that have its signals."""

    columns: Array  # [N, width]
    counted: Array  # [N]: whether the row's whitened error is sound
    table: Array  # [N]: which table it came from
    time: Array  # [N]: s on that table's clock


@dataclass(frozen=True)
class Samples:
    period: float  # s a row
    hold: int  # slices that each command column covers
    axes: tuple[Rows, ...]
    position_noise: float  # NaN if unknown
    attitude_noise: float


def _cut(table: FlightTable, spans: Sequence[Sequence[int]]) -> FlightTable:
    parts = (slice(max(s.start, low), min(s.stop, high)) for s in table.segments for low, high in spans)
    return replace(table, segments=tuple(part for part in parts if part.stop - part.start > 1))


def within(table: FlightTable, windows: Sequence[tuple[float, float]]) -> FlightTable:
    """The table with its segments cut to some (start, end) times. Overlapping windows count once."""
    spans: list[list[int]] = []
    for start, end in sorted(windows):
        low, high = int(np.searchsorted(table.time, start)), int(np.searchsorted(table.time, end, "right"))
        if spans and low <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    return _cut(table, spans)


def halves(table: FlightTable) -> tuple[FlightTable, FlightTable]:
    rows = np.concatenate([np.arange(segment.start, segment.stop) for segment in table.segments])
    middle = int(rows[len(rows) // 2])
    return _cut(table, [(0, middle)]), _cut(table, [(middle, len(table.time))])


def calmed(table: FlightTable) -> FlightTable:
    """The table with each rate that vibrates band-limited, and its command alike to keep their relation."""
    if table.period > PERIOD / 3 or not table.segments:
        return table
    rates = np.concatenate([table.observations[segment, 6:9] for segment in table.segments])
    # White noise has six times its variance in its second difference, and real motion next to none.
    shaking = np.flatnonzero(np.diff(rates, 2, axis=0).var(axis=0) / 6 > _MOST_VIBRATION * rates.var(axis=0))
    if not len(shaking):
        return table
    observations, actions = table.observations.copy(), table.actions.copy()
    for segment in table.segments:
        observations[segment, 6 + shaking] = band_limited(observations[segment, 6 + shaking], table.period)
        actions[segment, shaking] = band_limited(actions[segment, shaking], table.period)
    return replace(table, observations=observations, actions=actions)


def mean_commands(commands: Array, period: float, width: float) -> Array:
    """Commands [N, k], each held for `period`, averaged over successive slices of `width` seconds."""
    totals = np.concatenate([np.zeros_like(commands[:1]), np.cumsum(commands, axis=0)]) * period
    edges = np.arange(int(len(commands) * period / width + 1e-6) + 1) * width / period
    knots = np.arange(len(totals))
    return np.diff([np.interp(edges, knots, total) for total in totals.T]).T / width


def _resampled(observations: Array, stride: float) -> Array:
    places = np.arange(int((len(observations) - 1) / stride + 1e-6) + 1) * stride
    before = np.minimum(places + 1e-6, len(observations) - 1).astype(int)
    first, second = observations[before], observations[np.minimum(before + 1, len(observations) - 1)]
    share = places - before
    # Heading south, the quaternion changes sign, and nothing between the two signs is an attitude.
    flipped = (attitude_of(first) * attitude_of(second)).sum(axis=1) < 0
    return first + np.where(flipped, share.round(), share)[:, None] * (second - first)


def _row_period(table: FlightTable) -> float:
    return table.period * max(round(PERIOD / table.period), 1)


def _noise(variances: list[Array]) -> float:
    return float(np.sqrt(np.concatenate(variances).mean())) if variances else np.nan


def sample(tables: Sequence[FlightTable], reference: VehicleModel) -> Samples:
    """The rows of some tables. `reference` gives the servos' known offsets, dead band and coupling."""
    period = max(map(_row_period, tables))
    hold = SLICES if all(abs(table.period / period - 1) < 1e-4 for table in tables) else 1
    width, servos = (LATENCIES + SLICES - 2) // hold + 1, servo_parameters(reference)
    skipped = (LATENCIES - 1) // SLICES  # rows that commands from before the segment may reach
    parts: list[list[Rows]] = [[] for _ in AXES]
    positions, attitudes = [], []
    for number, table in enumerate(tables):
        lacks, missing = list(lacking(table).values()), table.missing
        for segment in table.segments:
            stride = 1.0 if hold == SLICES else period / table.period
            observations = _resampled(np.nan_to_num(table.observations[segment]), stride)
            if len(observations) <= skipped + _LEAST_ROWS:
                continue
            rows, variances = flight_rows(observations, period)
            commands = flight_commands(servos, np.nan_to_num(table.actions[segment]))
            if hold != SLICES:
                commands = mean_commands(commands, table.period, period / SLICES)
            # Each row's window of commands ends where the row does.
            past = sliding_window_view(commands, width, axis=0)[:: SLICES // hold, :, ::-1]
            rows, order = rows[skipped:], np.arange(len(rows) - skipped)
            labels = (
                order >= _UNSETTLED,
                np.full(len(rows), number),
                table.time[segment.start] + (skipped + order) * period,
            )
            for index in np.flatnonzero([not names for names in lacks]):
                columns = rows[:, index]
                if index >= HORIZONTAL:
                    columns = np.hstack([columns[:, :INPUTS], past[: len(rows), index]])
                parts[index].append(Rows(columns, *labels))
            if not lacks[0]:
                attitudes.append(variances[:, 1])
                if not {"x", "y", "z"} & set(missing):
                    positions.append(variances[:, 0])
    return Samples(period, hold, tuple(map(_joined, parts)), _noise(positions), _noise(attitudes))


def _joined(parts: list[Rows]) -> Rows:
    nothing = Rows(np.empty((0, INPUTS + 2)), np.empty(0, bool), np.empty(0, int), np.empty(0))
    return Rows(*map(np.concatenate, zip(*parts, strict=True))) if parts else nothing
