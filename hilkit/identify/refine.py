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
from hilkit.identify.samples import mean_commands
from hilkit.kernel.jit import compiled
from hilkit.logs.table import FlightTable
from hilkit.sim.vehicle import MAX_LATENCY, SUBSTEP, VehicleModel
from hilkit.state import PERIOD, Array

RATES = AXES[3:]
LEAST_R_SQUARED = 0.4  # of a simulated response that counts as a prediction

_DRAGS = np.geomspace(0.5, 80.0, 36)
# In physics steps. An autopilot may log a command some time after it took effect, so the grid starts early.
_LATENCIES = np.arange(-6, round(MAX_LATENCY / SUBSTEP) + 1)
_BLOCKS = 10  # in each half of the data
_MOST_ROWS = 6000  # in each half; more would only repeat what their neighbours say
_SETTLING = 0.8  # s
_RESAMPLES = 200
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
    """The unexplained share, gain and offset [weightings, drags, latencies], for weights of the blocks."""
    count, y, yy = (weights @ plain).T[:, :, None, None]
    x, xx, xy = np.moveaxis(np.tensordot(weights, sums, 1), 2, 0)
    covariance, spread = xy - x * y / count, xx - x * x / count
    gain = np.where(spread > 1e-9 * xx, covariance / spread, 0.0)
    unexplained = np.nan_to_num(1 - gain * covariance / (yy - y * y / count), nan=1.0).clip(1e-9, 1.0)
    return unexplained, gain, (x - y / gain) / count * _DRAGS[:, None]


def _between_drags(unexplained: Array, *others: Array) -> list[Array]:
    """The drag and the other quantities [weightings] at the vertex of a parabola through the best three."""
    middle = unexplained.argmin(axis=1).clip(1, len(_DRAGS) - 2)
    near = middle[:, None] + [-1, 0, 1]
    left, centre, right = np.take_along_axis(unexplained, near, 1).T
    shift = np.nan_to_num((left - right) / (2 * (left - 2 * centre + right))).clip(-1, 1)
    weights = np.transpose([shift * (shift - 1) / 2, 1 - shift**2, shift * (shift + 1) / 2])
    return [
        (weights * part).sum(axis=1)
        for part in (_DRAGS[near], *(np.take_along_axis(o, near, 1) for o in others))
    ]


def refine(halves: Sequence[Sequence[FlightTable]], reference: VehicleModel) -> Refinement | None:
    """Fit those of the rate axes whose simulated response can follow the data, with one latency."""
    whole = np.ones((1, 2 * _BLOCKS))
    resamples = np.random.default_rng(0).multinomial(2 * _BLOCKS, whole[0] / (2 * _BLOCKS), _RESAMPLES)
    weights = np.vstack([whole, np.repeat(np.eye(2), _BLOCKS, axis=1), resamples])
    fits = {}
    with np.errstate(all="ignore"):
        for index in map(AXES.index, RATES):
            parts = [_block_sums(tables, reference, index) for tables in halves]
            sums, plain = (np.concatenate(part) for part in zip(*parts, strict=True))
            unexplained, gain, offset = _regress(sums, plain, weights)
            # Under feedback the commands follow the rate, which looks like a response of the wrong sign.
            unexplained[gain * getattr(reference, GAINS[index]) <= 0] = 1.0
            drag, latency = np.unravel_index(unexplained[0].argmin(), unexplained[0].shape)
            inside = 0 < drag < len(_DRAGS) - 1 and 0 < latency < len(_LATENCIES) - 1
            if inside and unexplained[0].min() <= 1 - LEAST_R_SQUARED:
                fits[index] = unexplained, gain, offset
        if not fits:
            return None
        best = np.sum([np.log(fit[0].min(axis=1)) for fit in fits.values()], axis=0).argmin(axis=1)
        found = {"latency": _LATENCIES[best].clip(0) * SUBSTEP}
        for index, fit in fits.items():
            drag, gain, offset = _between_drags(*(part[np.arange(len(best)), :, best] for part in fit))
            offset = np.nan_to_num(offset) + getattr(reference, BIASES[index])
            found |= {
                DRAGS[index]: drag,
                GAINS[index]: gain.clip(-1000, 1000),
                BIASES[index]: offset.clip(-2, 2),
            }
    values, first, second = ({name: float(row[which]) for name, row in found.items()} for which in range(3))
    spans = {name: tuple(np.quantile(row[3:], [TAIL, 1 - TAIL]).tolist()) for name, row in found.items()}
    return Refinement(tuple(AXES[index] for index in fits), values, (first, second), spans)
