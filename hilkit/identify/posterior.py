"""One Gauss-Newton step towards an axis's posterior, for every latency at once.

The batch fit and the recursive estimators differ only in how they gather the sums that a step reads.
"""

import math

import numpy as np

from hilkit.identify.algebra import add_scaled, assign, inner, invert, product
from hilkit.identify.axis import (
    DRAG,
    GAIN,
    HORIZONTAL,
    INPUTS,
    LATENCIES,
    MEMORY,
    NORTH,
    RATIO,
    SLICES,
    UNKNOWNS,
    Axis,
    add_commands,
    lag,
)
from hilkit.kernel.jit import compiled, inline
from hilkit.state import Array

PRIOR_ROWS = 2.0  # the prior variance counts for this many rows
TAIL = 0.025  # of probability beyond each end of an interval
_LINEAR_UNKNOWNS = 2.0  # rows that the fit itself uses up
_NEGLIGIBLE = 1e-9  # probability of a latency
_OTHERS = UNKNOWNS - 1  # all but the gain, which is last


@compiled
def forget(axis: Axis) -> None:
    """Return an axis to its prior."""
    assign(axis.point, axis.prior_mean)
    assign(axis.mean, axis.prior_mean)
    axis.covariance.fill(0.0)
    for unknown in range(UNKNOWNS):
        axis.covariance[unknown, unknown] = axis.prior_deviation[unknown] ** 2
    axis.variance, axis.rows = axis.prior_variance, 0.0
    axis.latency_evidence.fill(0.0)
    axis.wind_precision.fill(0.0)
    axis.wind_information.fill(0.0)


@compiled
def latency_probabilities(axes: Array, log_prior: Array) -> Array:
    probabilities = log_prior.copy()
    for index in range(HORIZONTAL, len(axes)):
        add_scaled(probabilities, 1.0, axes[index].latency_evidence)
    most, total = -math.inf, 0.0
    for latency in range(LATENCIES):
        most = max(most, probabilities[latency])
    for latency in range(LATENCIES):
        probabilities[latency] = math.exp(probabilities[latency] - most)
        total += probabilities[latency]
    for latency in range(LATENCIES):
        probabilities[latency] /= total
    return probabilities


@compiled
def latency_quantile(probabilities: Array, share: float) -> int:
    for latency in range(LATENCIES):
        share -= probabilities[latency]
        if share <= 0 and probabilities[latency] > 0:
            return latency
    return LATENCIES - 1


@inline
def _prior(axes: Array, index: int) -> tuple[Array, Array]:
    """The precision of all unknowns but the gain, and their pull away from the point, before this
    axis's own data are counted."""
    axis = axes[index]
    precision, pull = np.zeros((_OTHERS, _OTHERS)), np.empty(_OTHERS)
    for unknown in range(_OTHERS):
        precision[unknown, unknown] = 1 / axis.prior_deviation[unknown] ** 2
        pull[unknown] = precision[unknown, unknown] * (axis.prior_mean[unknown] - axis.point[unknown])
    if index < HORIZONTAL:
        other = axes[1 - index]
        for row in range(2):
            pull[NORTH + row] += other.wind_information[row]
            for column in range(2):
                precision[NORTH + row, NORTH + column] += other.wind_precision[row, column]
                pull[NORTH + row] -= other.wind_precision[row, column] * axis.point[NORTH + column]
    return precision, pull


@inline
def _tell_wind(axis: Axis, precision: Array, pull: Array) -> None:
    """Keep what the posterior knows of the wind beyond the prior that it was given."""
    known = axis.wind_precision
    for row in range(2):
        for column in range(2):
            known[row, column] = axis.covariance[NORTH + row, NORTH + column]
    invert(known)
    for row in range(2):
        axis.wind_information[row] = -pull[NORTH + row]
        for column in range(2):
            given = precision[NORTH + row, NORTH + column]
            axis.wind_information[row] += known[row, column] * axis.mean[NORTH + column]
            axis.wind_information[row] -= given * axis.point[NORTH + column]
            known[row, column] -= given


@compiled
def _scan(axis: Axis, gram: Array, cross: Array, shift: Array, residue: Array, log_prior: Array) -> Array:
    """Fit the gain at each latency, with the other unknowns following it, and keep the evidence.

    A row of the result is how far the others fall as the gain rises by one, the gain, and its variance.
    """
    fits = np.zeros((LATENCIES, UNKNOWNS + 1))
    weights, slice_lag = np.zeros(len(gram)), lag(axis.point[DRAG], axis.period / SLICES)
    certainty, hold, best = 1 / axis.prior_deviation[GAIN] ** 2, int(axis.hold), -math.inf
    for latency in range(LATENCIES):
        if log_prior[latency] == -math.inf:
            continue
        delay = axis.latencies[latency]
        add_commands(axis, slice_lag, delay, 1.0, weights)
        first, last = INPUTS + int(delay) // hold, INPUTS + (math.ceil(delay) + SLICES - 1) // hold + 1
        precision, information = 0.0, certainty * axis.prior_mean[GAIN]
        for column in range(first, last):
            information += weights[column] * residue[column]
            for other in range(first, last):
                precision += weights[column] * weights[other] * gram[column, other] / axis.variance
            for unknown in range(_OTHERS):
                fits[latency, unknown] += shift[unknown, column] * weights[column]
        for column in range(first, last):
            for unknown in range(_OTHERS):
                precision -= fits[latency, unknown] * cross[unknown, column] * weights[column]
            weights[column] = 0.0
        precision = max(precision, 0.0) + certainty
        gain = min(max(information / precision, axis.low[GAIN]), axis.high[GAIN])
        fits[latency, GAIN], fits[latency, GAIN + 1] = gain, 1 / precision
        axis.latency_evidence[latency] = gain * (information - gain * precision / 2) - math.log(precision) / 2
        best = max(best, axis.latency_evidence[latency])
    # The variance is itself estimated, which gives the evidence the heavier tails of Student's t.
    half = (axis.rows + PRIOR_ROWS) / 2
    for latency in range(LATENCIES):
        if log_prior[latency] > -math.inf:
            axis.latency_evidence[latency] = -half * math.log1p(
                (best - axis.latency_evidence[latency]) / half
            )
    return fits


@compiled
def _mix(axis: Axis, fits: Array, probabilities: Array) -> None:
    """Add each latency's gain, and its effect on the other unknowns, to the mean and covariance."""
    direction, average = np.ones(UNKNOWNS), np.zeros(UNKNOWNS)
    most = 0.0
    for centred in (False, True):
        for latency in range(LATENCIES):
            share, gain, variance = probabilities[latency], fits[latency, GAIN], fits[latency, GAIN + 1]
            if share < _NEGLIGIBLE:
                continue
            if share > most:
                most, axis.latency = share, axis.latencies[latency]
            for unknown in range(_OTHERS):
                direction[unknown] = -fits[latency, unknown]
            if not centred:
                add_scaled(average, share * gain, direction)
                continue
            for row in range(UNKNOWNS):
                away = gain * direction[row] - average[row]
                add_scaled(axis.covariance[row], share * (variance * direction[row] + away * gain), direction)
                add_scaled(axis.covariance[row], -share * away, average)
    add_scaled(axis.mean, 1.0, average)


@compiled
def _bound(axis: Axis) -> None:
    """Hold each unknown that has left its bounds at the bound, and let the others follow it."""
    mean, rest = axis.mean, axis.covariance.copy()
    for unknown in (RATIO, MEMORY, DRAG, GAIN):
        excess = mean[unknown] - min(max(mean[unknown], axis.low[unknown]), axis.high[unknown])
        if excess and rest[unknown, unknown] > 0:
            along = rest[unknown].copy()
            add_scaled(mean, -excess / along[unknown], along)
            for row in range(UNKNOWNS):
                add_scaled(rest[row], -along[row] / along[unknown], along)
    for unknown in range(UNKNOWNS):
        mean[unknown] = min(max(mean[unknown], axis.low[unknown]), axis.high[unknown])


@inline
def _advance(axis: Axis) -> None:
    """Move the point to the mean, but the whitener only as far as its linearisation holds."""
    for unknown in range(UNKNOWNS):
        move = axis.mean[unknown] - axis.point[unknown]
        if unknown == RATIO:
            move = min(max(0.7 * move, -0.7), 0.7)
        elif unknown == MEMORY:
            move = min(max(0.7 * move, -0.1), 0.1)
        axis.point[unknown] += move


@compiled
def step(axes: Array, index: int, gram: Array, slope: Array, log_prior: Array) -> None:
    """Update one axis from `slope = slopes(axis)` and the Gram matrix of the signals that those weigh."""
    axis = axes[index]
    error, signals = slope[UNKNOWNS].copy(), len(gram)
    squares = max(inner(product(slope[UNKNOWNS:], gram)[0], error), 0.0)
    counted = max(axis.rows - _LINEAR_UNKNOWNS, 0.0)
    axis.variance = (PRIOR_ROWS * axis.prior_variance + squares) / (PRIOR_ROWS + counted)
    add_scaled(error, axis.point[GAIN], slope[GAIN])  # the error with no command at all

    precision, pull = _prior(axes, index)
    cross, spread, total = product(slope[:_OTHERS], gram), precision.copy(), pull.copy()
    for row in range(_OTHERS):
        for column in range(signals):
            cross[row, column] /= axis.variance
        total[row] += inner(cross[row], error)
        for column in range(_OTHERS):
            spread[row, column] += inner(cross[row], slope[column])
    invert(spread)

    residue = np.empty(signals)
    for column in range(signals):
        residue[column] = inner(gram[column], error) / axis.variance
    axis.covariance.fill(0.0)
    for row in range(_OTHERS):
        move = inner(spread[row], total)
        axis.mean[row] = axis.point[row] + move
        assign(axis.covariance[row], spread[row])
        add_scaled(residue, -move, cross[row])
    axis.mean[GAIN] = 0.0

    if axis.hold:
        fits = _scan(axis, gram, cross, product(spread, cross), residue, log_prior)
        _mix(axis, fits, latency_probabilities(axes, log_prior))
    else:
        _tell_wind(axis, precision, pull)
    _bound(axis)
    _advance(axis)
