"""From flight tables at any rate to the rows of each axis's equation, about ten a second."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hilkit.identify.axis import AXES, HORIZONTAL, INPUTS, LATENCIES, NEXT, NOW, SLICES
from hilkit.identify.kinematics import OBSERVED, flight_commands, flight_rows, servo_parameters
from hilkit.identify.response import band_limited, lacking
from hilkit.kernel.jit import compiled
from hilkit.logs.table import FlightTable, runs
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import PERIOD, Array, attitude_of

_UNSETTLED = 3  # rows at the start of a segment that the whitener lacks the past for
_LEAST_ROWS = 2 * _UNSETTLED  # in a segment
_GLITCH, _LEAST_GLITCH = 6.0, 0.3  # times the leaps of one row in a hundred; m/s or rad/s
_EARLIEST = 0.02  # s
_HINTS = ([0, 4], [1, 3], [2], [3], [4], [5])  # the slips that bear on each axis
_POLES = (0.0, 0.5, 0.8, 0.93)
_NOISY_ATTITUDE = 1e-3
_ROWS_A_HINT = 25
_MOST_VIBRATION = 0.02  # of a rate's variance


class Rows(NamedTuple):
    """One axis's rows, from all tables that have its signals."""

    columns: Array  # [N, width]
    counted: Array  # [N]: whether the row's whitened error is sound
    table: Array  # [N]: which table it came from
    time: Array  # [N]: s on that table's clock
    # [N, k], orthonormal: what the past of position and attitude says of the sensors' noise. A controller
    # acts on those readings too, and a fit without them takes some of its answers for the vehicle's.
    hints: Array


@dataclass(frozen=True)
class Samples:
    period: float  # s a row
    hold: int  # slices that each command column covers
    early: float  # s by which the commands were moved forward, so that a latency may come out below zero
    axes: tuple[Rows, ...]
    position_noise: float  # NaN if unknown
    attitude_noise: float
    longest: int = LATENCIES - 1  # the latency in slices that the command columns reach to

    def for_latencies(self, low: float, high: float) -> "Samples":
        """Without the command columns that no latency from `low` to `high` s reads."""
        width = self.period / SLICES
        first, last = (
            int(np.clip((end + self.early) / width + 1e-6, 0, self.longest)) for end in (low, high)
        )
        kept = slice(INPUTS + first // self.hold, INPUTS + (last + SLICES) // self.hold + 1)
        axes = [
            rows._replace(columns=np.hstack([rows.columns[:, :INPUTS], rows.columns[:, kept]]))
            for rows in self.axes[HORIZONTAL:]
        ]
        dropped = first // self.hold * self.hold
        longest = min(last + 1, self.longest) - dropped
        return replace(
            self, early=self.early - dropped * width, longest=longest, axes=(*self.axes[:HORIZONTAL], *axes)
        )


def _cut(table: FlightTable, spans: Sequence[Sequence[int]]) -> FlightTable:
    parts = (slice(max(s.start, low), min(s.stop, high)) for s in table.segments for low, high in spans)
    return replace(table, segments=tuple(part for part in parts if part.stop - part.start > 1))


def _row_at(table: FlightTable, share: float) -> int:
    rows = np.concatenate([np.arange(segment.start, segment.stop) for segment in table.segments])
    return int(rows[int(len(rows) * share)])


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


def last_share(table: FlightTable, share: float) -> FlightTable:
    """The table with its segments cut to the end of the flight."""
    return _cut(table, [(_row_at(table, 1 - share), len(table.time))])


def halves(table: FlightTable) -> tuple[FlightTable, FlightTable]:
    middle = _row_at(table, 0.5)
    return _cut(table, [(0, middle)]), _cut(table, [(middle, len(table.time))])


def without_glitches(table: FlightTable) -> tuple[FlightTable, int]:
    """The table with gaps where a velocity or rate leaps away for a single row, and their count."""
    sound, leaps = np.zeros(len(table.time), bool), np.zeros((len(table.time), len(OBSERVED)))
    for segment in table.segments:
        steps = np.diff(np.nan_to_num(table.observations[segment][:, OBSERVED]), axis=0)
        there, back = steps[:-1], steps[1:]
        sound[segment], leaps[segment][1:-1] = True, np.minimum(abs(there), abs(back)) * (there * back < 0)
    glitches = leaps > _LEAST_GLITCH
    if glitches.any():
        glitches &= leaps > _GLITCH * np.quantile(leaps[sound], 0.99, axis=0)
    rows, joined = np.flatnonzero(glitches.any(axis=1)), np.ones(len(sound), bool)
    sound[rows], joined[[segment.stop - 1 for segment in table.segments]] = False, False
    return (replace(table, segments=runs(sound, joined[:-1])) if len(rows) else table), len(rows)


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


def lateness(table: FlightTable) -> float:
    """How long after it took effect a command may have been logged: a row, unless the two went in step."""
    in_step = table.format in ("memory", "hilkit", "csv") and table.period > PERIOD / 1.5
    return 0.0 if in_step else table.period


@compiled
def _fading_sums(slips: Array) -> Array:
    """For each row [N, 6, poles], the slips before it, summed with weights that fade at several paces."""
    sums = np.zeros((len(slips), 6, len(_POLES)))
    for row in range(1, len(slips)):
        for index in range(6):
            for pace, pole in enumerate(_POLES):
                sums[row, index, pace] = pole * sums[row - 1, index, pace] + slips[row - 1, index]
    return sums


def _noise(slips: list[Array]) -> float:
    return float(np.sqrt(np.square(np.concatenate(slips)).mean() / 2)) if slips else np.nan


def sample(tables: Sequence[FlightTable], reference: VehicleModel) -> Samples:
    """The rows of some tables. `reference` gives the servos' known offsets, dead band and coupling."""
    period = max(map(_row_period, tables))
    hold = SLICES if all(abs(table.period / period - 1) < 1e-4 for table in tables) else 1
    width, servos = (LATENCIES + SLICES - 2) // hold + 1, servo_parameters(reference)
    # A command from much beyond a row's end would be the controller's answer to that row.
    early = 0 if hold == SLICES else round(min(max(map(lateness, tables)), _EARLIEST) / period * SLICES)
    skipped = (LATENCIES - 1) // SLICES  # rows that commands from before the segment may reach
    parts: list[list[Rows]] = [[] for _ in AXES]
    positions, attitudes = [], []
    for number, table in enumerate(tables):
        lacks, placed = list(lacking(table).values()), not {"x", "y", "z"} & set(table.missing)
        for segment in table.segments:
            stride = 1.0 if hold == SLICES else period / table.period
            observations = _resampled(np.nan_to_num(table.observations[segment]), stride)
            if len(observations) <= skipped + _LEAST_ROWS:
                continue
            rows, slips = flight_rows(observations, period)
            slips *= np.repeat([placed and not lacks[0], not lacks[0]], 3)
            positions += [slips[:, :3]] if placed and not lacks[0] else []
            attitudes += [] if lacks[0] else [slips[:, 3:]]
            commands = flight_commands(servos, np.nan_to_num(table.actions[segment]))
            if hold != SLICES:
                commands = mean_commands(commands, table.period, period / SLICES)
                commands = np.pad(commands[early:], ((0, early + 1), (0, 0)), "edge")
            # Each row's window of commands ends where the row does.
            past = sliding_window_view(commands, width, axis=0)[:: SLICES // hold, :, ::-1]
            rows, sums, order = rows[skipped:], _fading_sums(slips)[skipped:], np.arange(len(rows) - skipped)
            times = table.time[segment.start] + (skipped + order) * period
            for index in np.flatnonzero([not names for names in lacks]):
                columns = rows[:, index]
                if index >= HORIZONTAL:
                    columns = np.hstack([columns[:, :INPUTS], past[: len(rows), index]])
                hints = sums[:, _HINTS[index]].reshape(len(rows), -1)
                parts[index].append(
                    Rows(columns, order >= _UNSETTLED, np.full(len(rows), number), times, hints)
                )
    noise = _noise(positions), _noise(attitudes)
    axes = tuple(_joined(part, index, noise[1]) for index, part in enumerate(parts))
    return Samples(period, hold, early * period / SLICES, axes, *noise)


def _joined(parts: list[Rows], index: int, attitude_noise: float) -> Rows:
    if not parts:
        return Rows(
            np.empty((0, INPUTS + 2)), np.empty(0, bool), np.empty(0, int), np.empty(0), np.empty((0, 0))
        )
    rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
    # A slip is also the error of interpolating the rate, which grows with the rate's jumps.
    jumps = np.std(rows.columns[:, NEXT] - rows.columns[:, NOW]) * PERIOD if index >= 3 else 0.0
    useful = attitude_noise > max(_NOISY_ATTITUDE, jumps / 1.5)
    hints = rows.hints[:, : None if useful and len(rows.hints) > _ROWS_A_HINT * rows.hints.shape[1] else 0]
    hints = (hints - hints.mean(axis=0)) * rows.counted[:, None]
    sizes, directions = np.linalg.eigh(hints.T @ hints)
    return rows._replace(hints=hints @ (directions[:, sizes > 1e-9] / np.sqrt(sizes[sizes > 1e-9])))
