"""The prediction-error fit of whole logs: the recursive estimator's step, repeated until it rests."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from hilkit.identify.algebra import add_scaled, inner
from hilkit.identify.axis import (
    AXES,
    DRAG,
    HORIZONTAL,
    INPUTS,
    LATENCIES,
    MEMORY,
    NORTH,
    SLICES,
    UNKNOWNS,
    filters,
    slopes,
)
from hilkit.identify.belief import BIASES, DRAGS, GAINS, KNOWN, WINDS, Z95, describe, interval, prior_axes
from hilkit.identify.posterior import TAIL, latency_probabilities, latency_quantile, step
from hilkit.identify.samples import Rows, Samples
from hilkit.kernel.jit import compiled
from hilkit.sim.predict import parameter_vector
from hilkit.sim.vehicle import MAX_LATENCY, MAX_WIND, PARAMETERS, VehicleModel
from hilkit.state import Array

# Prior deviations, wide enough for any model helicopter. Only the side thrust's matters: at a steady
# heading no flight can tell it from wind.
WIDE = {
    **dict.fromkeys(DRAGS[:3], 1.0),
    **dict.fromkeys(DRAGS[3:], 15.0),
    **dict.fromkeys(GAINS[HORIZONTAL:], 100.0),
    **dict.fromkeys(BIASES[HORIZONTAL:], 1.0),
    **dict.fromkeys(WINDS, 10.0),
    "side_thrust": 0.1,
    "gust_memory": 0.15,
}
_FIRST_STEPS, _MOST_STEPS = 4, 25
_WHOLE_SLICE = 30.0  # prior odds of such a latency, the only kind that the simulator flies, to each tenth
_AT_REST = 0.05  # deviations that a step moves the point by
_LAGS = 20  # of the error's autocorrelation that the test of whiteness reads
_NOT_WHITE = 52.4  # chi-squared of that many degrees, exceeded once in 10,000
_MOST_KURTOSIS = 5.0
_MOST_WANDER = 2.4  # of a Brownian bridge, exceeded once in 50,000
_SLOWER = 5.0  # deviations by which an axis's memory may exceed that of the others
_LEAST_BLOCKS = 10
_BLOCK_SECONDS = 4.0

Shift = tuple[int | None, float | None]  # the number of a table and a time in it, where they are known


@dataclass(frozen=True)
class Posterior:
    # Every parameter of a vehicle. The latency is below zero if commands were logged late.
    values: dict[str, float]
    deviations: dict[str, float]
    spans: dict[str, tuple[float, float]]  # 95% intervals
    # The axes whose errors are more than the model's gusts and noise could leave.
    misfits: frozenset[str]
    shifts: dict[str, Shift]  # for each velocity whose mean error moves
    unknowns: Array  # [axes, UNKNOWNS]

    @property
    def wind(self) -> tuple[float, float]:
        return self.values["wind_u"], self.values["wind_v"]

    def vehicle(self, reference: VehicleModel) -> VehicleModel:
        return reference.fixing(**self.values | {"latency": max(self.values["latency"], 0.0)})

    def doubt(self, name: str) -> float:
        """Half the width of an interval, as a share of its middle: one or more if it holds zero."""
        low, high = self.spans[name]
        return (high - low) / max(abs(high + low), 1e-12)


@compiled
def _signals(columns: Array, counted: Array, bank: Array, coefficients: Array) -> Array:
    """The whitened columns, then the error through each of the whitener's derivatives."""
    count, width = columns.shape
    signals, errors = np.zeros((count, width + len(bank) - 1)), np.empty(count)
    for row in range(count):
        errors[row] = inner(columns[row], coefficients)
        if counted[row]:
            for back in range(min(row + 1, bank.shape[1])):
                add_scaled(signals[row], bank[0, back], columns[row - back])
                for index in range(1, len(bank)):
                    signals[row, width + index - 1] += bank[index, back] * errors[row - back]
    return signals


def _linearise(axis: np.void, rows: Rows, other_winds: Collection[int]) -> tuple[Array, Array]:
    """An axis's signals and slopes. Tables in other winds keep only what no wind could explain."""
    slope = slopes(axis, rows.columns.shape[1])
    signals = _signals(rows.columns, rows.counted, filters(axis), slope[UNKNOWNS])
    if rows.hints.size:
        signals -= rows.hints @ (rows.hints.T @ signals)
    for table in () if axis["hold"] else other_winds:
        part = signals[rows.table == table]
        wind = part[:, INPUTS : INPUTS + 2]
        signals[rows.table == table] = part - wind @ np.linalg.lstsq(wind, part, rcond=1e-6)[0]
    return signals, slope


def _is_misfit(errors: Array) -> bool:
    squares = errors @ errors
    if not squares:
        return False
    lags = np.arange(1, min(_LAGS + 1, len(errors)))
    correlations = np.array([errors[lag:] @ errors[:-lag] for lag in lags]) / squares
    kurtosis = len(errors) * np.sum(errors**4) / squares**2
    return bool(len(errors) * correlations @ correlations > _NOT_WHITE or kurtosis > _MOST_KURTOSIS)


def _shift(errors: Array, rows: Rows, period: float) -> Shift | None:
    """The table and time at which the mean of the raw errors moves further than chance allows.

    The time is None if the mean wanders to and fro. The whitened errors would show neither, since the
    whitener takes them for very slow gusts.
    """
    size = max(round(_BLOCK_SECONDS / period), 1)
    for table in np.unique(rows.table).tolist():
        own = np.flatnonzero(rows.table == table)
        means = errors[own[: len(own) // size * size]].reshape(-1, size).mean(axis=1)
        if len(means) >= _LEAST_BLOCKS:
            walk = np.abs(np.cumsum(means - means.mean()))
            quick = np.mean(np.diff(means) ** 2) / 2  # the variance, less what is slow
            if walk.max() > _MOST_WANDER * np.sqrt(quick * (len(means) + _LEAST_BLOCKS)):
                return table, float(rows.time[own[(walk.argmax() + 1) * size - 1]])
            if quick < (0.6 - 2 / np.sqrt(len(means))) * means.var():
                return table, None
    return None


def _remembers_too_long(axes: Array, index: int, sound: list[int]) -> bool:
    """Whether an axis's errors last so much longer than the sound axes' gusts that they are no gusts."""
    if not (others := [other for other in sound if other != index]):
        return False
    memory, variance = axes["mean"][:, MEMORY], axes["covariance"][:, MEMORY, MEMORY]
    doubt = np.sqrt(variance[index] + np.median(variance[others]))
    return bool(memory[index] - np.median(memory[others]) > _SLOWER * doubt)


def _widen(axis: np.void, effects: Array, errors: Array) -> None:
    """Add the spread that blocks of the data really show to the one that the noise model promised."""
    starts = np.arange(0, len(errors), max(round(_BLOCK_SECONDS / axis["period"]), 1))
    moves = np.add.reduceat(effects * errors[:, None], starts) @ axis["covariance"] / axis["variance"]
    axis["covariance"] += moves.T @ moves


def _check(axes: Array, samples: Samples, other_winds: Collection[int]) -> tuple[set[str], dict[str, Shift]]:
    """Find the misfits and the shifts, and make those axes less sure of themselves."""
    weighed, shifts = {}, {}
    for index in np.flatnonzero(axes["rows"]).tolist():
        rows = samples.axes[index]
        signals, slope = _linearise(axes[index], rows, other_winds)
        weighed[index] = signals[rows.counted] @ slope.T
        errors = rows.columns @ slope[UNKNOWNS, : rows.columns.shape[1]]
        if index < 3 and (shift := _shift(errors, rows, samples.period)):
            shifts[index] = shift
    misfits = {index for index, each in weighed.items() if index in shifts or _is_misfit(each[:, UNKNOWNS])}
    sound = [index for index in weighed if index >= HORIZONTAL and index not in misfits]
    lasting = {index for index in weighed if index in shifts or _remembers_too_long(axes, index, sound)}
    for index in misfits | lasting:
        _widen(axes[index], weighed[index][:, :UNKNOWNS], weighed[index][:, UNKNOWNS])
    for index in lasting:
        # A moving trim passes for one huge, slow gust, whose memory would outvote that of all other axes.
        axes["covariance"][index, MEMORY, MEMORY] += 1.0
    moving = {AXES[index]: shifts.get(index, (None, None)) for index in sorted(lasting) if index < 3}
    return {AXES[index] for index in misfits | lasting}, moving


def _iterate(
    axes: Array, samples: Samples, other_winds: Collection[int], log_prior: Array, steps: int
) -> None:
    moving = fitted = np.flatnonzero(axes["rows"])
    for _ in range(steps):
        before = axes["point"].copy()
        for index in moving.tolist():
            signals, slope = _linearise(axes[index], samples.axes[index], other_winds)
            step(axes, index, signals.T @ signals, slope, log_prior)
        deviations = np.sqrt(np.einsum("aii->ai", axes["covariance"]))
        restless = (abs(axes["point"] - before) > _AT_REST * deviations + 1e-9).any(axis=1)
        if not restless.any() and len(moving) == len(fitted):
            break
        # The axes share the wind and the latency, so all must rest in one and the same round.
        moving = np.flatnonzero(restless) if restless.any() else fitted


def _search(axes: Array, samples: Samples, other_winds: Collection[int], tenths: Array, steps: int) -> Array:
    """Step the axes over latencies in tenths of a slice. Returns their median and interval in s."""
    width, count = samples.period / SLICES, len(tenths)
    log_prior = np.full(LATENCIES, -np.inf)
    log_prior[:count] = np.log(_WHOLE_SLICE) * (tenths % 10 == 0) * (samples.hold == SLICES)
    axes["latencies"][:, :count], axes["latency_evidence"] = tenths / 10, 0.0
    _iterate(axes, samples, other_winds, log_prior, steps)
    probabilities = latency_probabilities(axes, log_prior)
    found = [latency_quantile(probabilities, share) for share in (0.5, TAIL, 1 - TAIL)]
    return tenths[found] / 10 * width - samples.early


def _search_near(
    axes: Array, samples: Samples, other_winds: Collection[int], latency: float, reach: int
) -> tuple[Samples, Array]:
    """Search `reach` tenths of a slice each way from a latency, reading only the commands that matter."""
    tenth = samples.period / SLICES / 10
    near = samples.for_latencies(latency - reach * tenth, latency + reach * tenth)
    centre = np.clip(round((latency + near.early) / tenth), 0, 10 * near.longest)
    axes["latency"] = centre / 10
    tenths = np.arange(max(centre - reach, 0), min(centre + reach, 10 * near.longest) + 1)
    return near, _search(axes, near, other_winds, tenths, _MOST_STEPS)


def _solve(axes: Array, samples: Samples, other_winds: Collection[int]) -> tuple[Samples, Array]:
    """Bring the axes to rest. Returns the samples that they read in the end, and as `_search` does."""
    width = samples.period / SLICES
    every = 10 * np.arange(min(samples.longest, int((MAX_LATENCY + samples.early) / width + 1e-6)) + 1)
    for steps in (_FIRST_STEPS, _MOST_STEPS):
        # Without excitation, a slow axis in quick gusts looks much like a quick axis in slow ones. Holding
        # the gusts' memory at first starts the search on the right side.
        bounds = axes["low"].copy(), axes["high"].copy()
        if steps == _FIRST_STEPS:
            axes["low"][:, MEMORY] = axes["high"][:, MEMORY] = axes["point"][:, MEMORY]
        coarse = _search(axes, samples, other_winds, every, steps)
        axes["low"], axes["high"] = bounds
        if coarse[2] - coarse[1] < 2.5 * width:
            # A millisecond is worth a percent or two of a rate's drag, so look between the slices too.
            near, fine = _search_near(axes, samples, other_winds, coarse[0], LATENCIES // 2)
            if steps == _MOST_STEPS or abs(fine - coarse[0]).max() < 2.4 * width:
                return near, fine
            axes["latency"] = round((fine[0] + samples.early) / width)
    return samples, coarse


def _wind_span(axis: np.void, unknown: int) -> tuple[float, float]:
    """Fieller's interval. The data give the force, and the wind is that over a drag that is itself unsure."""
    wind, drag, covariance = axis["mean"][unknown], axis["mean"][DRAG], Z95**2 * axis["covariance"]
    square, linear = drag**2 - covariance[DRAG, DRAG], drag * covariance[DRAG, unknown]
    if square <= 0:
        return -MAX_WIND, MAX_WIND
    reach = np.sqrt(linear**2 + square * drag**2 * covariance[unknown, unknown])
    low, high = (wind + (np.array([-reach, reach]) - linear) / square).clip(-MAX_WIND, MAX_WIND).tolist()
    return low, high


def fit_axes(
    samples: Samples,
    reference: VehicleModel,
    free: Mapping[str, float] = WIDE,
    chosen: Collection[str] = AXES,
    other_winds: Collection[int] = (),
    latency: float | None = None,
    start: Posterior | None = None,
) -> Posterior:
    """Fit the `chosen` axes. `free` has the prior deviation of each parameter that may leave the reference.

    `other_winds` numbers the tables whose wind is not the one sought, and `latency` is given if known.
    Setting out from a like fit, `start`, only saves time.
    """
    axes = prior_axes(reference, free, samples.period, samples.hold)
    axes["rows"] = [
        rows.counted.sum() * (name in chosen) for name, rows in zip(AXES, samples.axes, strict=True)
    ]
    if start is not None:
        fitted = (axes["prior_deviation"] > KNOWN) & (axes["rows"] > 0)[:, None]
        axes["point"][fitted] = start.unknowns[fitted]
        axes["latency"] = np.clip(
            (start.values["latency"] + samples.early) / samples.period * SLICES, 0, samples.longest
        )
    if latency is None:
        samples, latencies = _solve(axes, samples, other_winds)
    else:
        samples, latencies = _search_near(axes, samples, other_winds, latency, 0)
    middle, low, high = (np.minimum(latencies, MAX_LATENCY).round(4) + 0.0).tolist()

    misfits, shifts = _check(axes, samples, other_winds)
    values, spreads = (
        dict(zip(PARAMETERS, part.tolist(), strict=True))
        for part in describe(axes, parameter_vector(reference))
    )
    spans = {name: interval(name, values[name], spreads[name]) for name in PARAMETERS}
    spans |= {name: _wind_span(axes[index], NORTH + index) for index, name in enumerate(WINDS)}
    values["latency"], spans["latency"] = middle, (low, high)
    return Posterior(values, spreads, spans, frozenset(misfits), shifts, axes["mean"].copy())
