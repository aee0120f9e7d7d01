"""Refines the rate axes on the error of their simulated response.

A real rotor is no first-order lag. One-step errors then favour the model that best follows the last
tenth of a second, which may be a poor one to simulate. Here each drag and latency of a grid is
simulated once, and sums over blocks of the flight give the fit, its halves and a block bootstrap.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hilkit.identify.axis import AXES, COMMAND_OF, lag
from hilkit.identify.belief import BIASES, DRAGS, GAINS
from hilkit.identify.kinematics import OBSERVED, flight_commands, servo_parameters
from hilkit.identify.posterior import TAIL
from hilkit.identify.response import lacking
from hilkit.identify.samples import lateness, mean_commands
from hilkit.kernel.jit import compiled
from hilkit.logs.table import FlightTable
from hilkit.sim.vehicle import MAX_LATENCY, PARAMETERS, SUBSTEP, VehicleModel
from hilkit.state import PERIOD, Array

RATES = AXES[3:]
LEAST_R_SQUARED = 0.4  # of a simulated response that counts as a prediction

_DRAGS = np.geomspace(0.5, 80.0, 36)
# In physics steps. An autopilot may log a command some time after it took effect, so the grid starts early.
_LATENCIES = np.arange(-10, round(MAX_LATENCY / SUBSTEP) + 1)
_BLOCKS = 10  # in each half of the data
_MOST_ROWS = 6000  # in each half; more would only repeat what their neighbours say
_SETTLING = 0.8  # s
_RESAMPLES = 200
# Fits this close in R² are all within the interval. Slow commands suit every quick model, and no
# bootstrap would show that.
_ALIKE = 1e-3
_INSTRUMENT_LAGS = 30


@dataclass(frozen=True)
class Refinement:
    axes: tuple[str, ...]
    values: dict[str, float]  # their constants and offsets, and the latency
    halves: tuple[dict[str, float], ...]  # the same from each half alone
    spans: dict[str, tuple[float, float]]  # 95% intervals


@compiled
def _add_sums(commands: Array, rates: Array, steps: Array, blocks: Array, sums: Array) -> None:
    """Add to sums [blocks, drags, 3, latencies] of x, x² and x y, for unit-gain responses x and rates y."""
    last = len(commands)
    backwards = np.empty(last + 1)  # the response, newest first, so that latencies lie side by side
    for number, drag in enumerate(_DRAGS):
        decay, reach = lag(drag, SUBSTEP)
        backwards[last] = commands[0] / drag
        for step in range(last):
            backwards[last - step - 1] = decay * backwards[last - step] + reach * commands[step]
        for row in range(len(rates)):
            total, delayed = sums[blocks[row], number], backwards[last - steps[row] + _LATENCIES[0] :]
            rate = rates[row]
            for latency in range(len(_LATENCIES)):
                total[0, latency] += delayed[latency]
            for latency in range(len(_LATENCIES)):
                total[1, latency] += delayed[latency] * delayed[latency]
            for latency in range(len(_LATENCIES)):
                total[2, latency] += delayed[latency] * rate


def _instrumented(commands: Array, excitation: Array, period: float) -> Array:
    """The part of the commands that the excitation caused, directly or through feedback. No gust is in it."""
    if not excitation.any() or period < PERIOD / 2 or len(commands) < 10 * _INSTRUMENT_LAGS:
        return commands
    past = sliding_window_view(np.pad(excitation, (_INSTRUMENT_LAGS - 1, 0)), _INSTRUMENT_LAGS)
    instruments = np.column_stack([past, np.ones(len(past))])
    return instruments @ np.linalg.lstsq(instruments, commands)[0]


def _block_sums(tables: Sequence[FlightTable], reference: VehicleModel, index: int) -> tuple[Array, Array]:
    """One axis's sums by block: those of `_add_sums`, and [blocks, 3] of 1, y and y²."""
    sums, plain = np.zeros((_BLOCKS, len(_DRAGS), 3, len(_LATENCIES))), np.zeros((_BLOCKS, 3))
    usable = [table for table in tables if not lacking(table)[AXES[index]]]
    seconds, elapsed = sum(table.airborne_seconds for table in usable), 0.0
    for table in usable:
        stride = max(int(seconds / _MOST_ROWS / table.period), 1)
        for segment in table.segments:
            actions = np.nan_to_num(table.actions[segment])
            commands = flight_commands(servo_parameters(reference), actions)[:, index]
            if table.excitation is not None:
                excitation = np.nan_to_num(table.excitation[segment, COMMAND_OF[index]])
                commands = _instrumented(commands, excitation, table.period)
            fine = mean_commands(commands[:, None], table.period, SUBSTEP).ravel()
            rows = np.arange(0, len(actions), stride)
            steps = np.rint(rows * table.period / SUBSTEP).astype(int)
            inside = (steps * SUBSTEP >= _SETTLING) & (steps - _LATENCIES[0] <= len(fine))
            rates = table.observations[segment, OBSERVED[index]][rows[inside]]
            blocks = ((elapsed + rows[inside] * table.period) / seconds * _BLOCKS).astype(int)
            if len(rates):
                _add_sums(fine, rates, steps[inside], blocks, sums)
                plain += np.transpose([np.bincount(blocks, rates**power, _BLOCKS) for power in range(3)])
            elapsed += len(actions) * table.period
    return sums, plain


def _regress(sums: Array, plain: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The unexplained share, gain and offset [weightings, latencies, drags], for weights of the blocks."""
    count, y, yy = (weights @ plain).T[:, :, None, None]
    x, xx, xy = np.tensordot(weights, sums, 1).transpose(2, 0, 3, 1)
    covariance, spread = xy - x * y / count, xx - x * x / count
    gain = np.where(spread > 1e-9 * xx, covariance / spread, 0.0)
    unexplained = np.nan_to_num(1 - gain * covariance / (yy - y * y / count), nan=1.0).clip(1e-9, 1.0)
    return unexplained, gain, (x - y / gain) / count * _DRAGS


def _vertex(losses: Array, *others: Array) -> list[Array]:
    """Each array where a parabola through the least three losses along the last axis has its vertex."""
    near = losses.argmin(axis=-1).clip(1, losses.shape[-1] - 2)[..., None] + [-1, 0, 1]
    left, centre, right = np.moveaxis(np.take_along_axis(losses, near, -1), -1, 0)
    curvature = left - 2 * centre + right
    shift = np.where(curvature > 0, (left - right) / (2 * curvature), np.sign(left - right)).clip(-1, 1)
    weights = np.stack([shift * (shift - 1) / 2, 1 - shift**2, shift * (shift + 1) / 2], axis=-1)
    arrays = (np.broadcast_to(array, losses.shape) for array in (losses, *others))
    return [(weights * np.take_along_axis(array, near, -1)).sum(axis=-1) for array in arrays]


def refine(halves: Sequence[Sequence[FlightTable]], reference: VehicleModel) -> Refinement | None:
    """Fit those of the rate axes whose simulated response can follow the data, with one latency."""
    whole = np.ones((1, 2 * _BLOCKS))
    resamples = np.random.default_rng(0).multinomial(2 * _BLOCKS, whole[0] / (2 * _BLOCKS), _RESAMPLES)
    weights = np.vstack([whole, np.repeat(np.eye(2), _BLOCKS, axis=1), resamples])
    allowed = -round(max(map(lateness, halves[0])) / SUBSTEP) <= _LATENCIES
    axes, losses, profiles = [], [], {"latency": _LATENCIES[allowed] * SUBSTEP}
    alike: dict[str, Array] = {}
    with np.errstate(all="ignore"):
        for index in map(AXES.index, RATES):
            parts = [_block_sums(tables, reference, index) for tables in halves]
            sums, plain = (np.concatenate(part) for part in zip(*parts, strict=True))
            unexplained, gain, offset = _regress(sums[..., allowed], plain, weights)
            # Under feedback the commands follow the rate, which looks like a response of the wrong sign
            # or like one that takes no time.
            unexplained[gain * getattr(reference, GAINS[index]) <= 0] = 1.0
            close = unexplained[0] <= unexplained[0].min() + _ALIKE
            if not close[:, [0, -1]].any() and unexplained[0].min() <= 1 - LEAST_R_SQUARED:
                loss, *found = _vertex(
                    np.log(unexplained), _DRAGS, gain, offset + getattr(reference, BIASES[index])
                )
                profiles |= dict(zip((DRAGS[index], GAINS[index], BIASES[index]), found, strict=True))
                alike |= {DRAGS[index]: _DRAGS[close.any(axis=0)], GAINS[index]: gain[0][close]}
                axes.append(AXES[index])
                losses.append(loss)
        if not axes:
            return None
        best = dict(zip(profiles, _vertex(np.sum(losses, axis=0), *profiles.values())[1:], strict=True))
    for name in set(best) - {"latency"}:
        best[name] = np.nan_to_num(best[name]).clip(*PARAMETERS[name]["limits"])
    values, first, second = ({name: float(row[which]) for name, row in best.items()} for which in range(3))
    spans = {}
    for name, row in best.items():
        ends = [*np.quantile(row[3:], [TAIL, 1 - TAIL]), *alike.get(name, ())]
        spans[name] = float(min(ends)), float(max(ends))
    return Refinement(tuple(axes), values, (first, second), spans)
