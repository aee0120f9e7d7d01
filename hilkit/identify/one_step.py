"""The plain one-step error that the paper's methods minimise, and its minimum by linear regression."""

import math
from collections.abc import Sequence

import numpy as np

from hilkit.errors import RunError
from hilkit.identify.algebra import inner
from hilkit.identify.axis import (
    AXES,
    BIAS,
    DRAG,
    EAST,
    GAIN,
    HORIZONTAL,
    LATENCIES,
    NORTH,
    NOW,
    SLICES,
    UNKNOWNS,
    equation,
    gust_reach,
)
from hilkit.identify.belief import (
    BIASES,
    DRAG_BOUNDS,
    DRAGS,
    GAINS,
    GUSTS,
    WINDS,
    prior_axes,
    unknowns_of,
    within_limits,
)
from hilkit.identify.samples import sample
from hilkit.kernel.jit import compiled
from hilkit.logs.table import FlightTable
from hilkit.sim.predict import parameter_vector
from hilkit.sim.vehicle import SUBSTEP, VehicleModel
from hilkit.state import Array

_LEAST_DRAG = 0.05  # 1/s: with less, no wind could stand for the constant force
_LEAST_DECAY = 1e-4


@compiled
def _errors(axes: Array, products: Array, latency: float, known: Array, vehicle: Array) -> Array:
    """Each axis's mean squared error, and the size of white gust that would cause it: [2, axes]."""
    result, weights = np.zeros((2, len(axes))), np.empty(products.shape[1])
    for index in range(len(axes)):
        unknowns = unknowns_of(index, vehicle, known)
        equation(axes[index], unknowns, unknowns[GAIN], latency, weights)
        for column in range(len(weights)):
            result[0, index] += weights[column] * inner(products[index, column], weights)
        result[1, index] = math.sqrt(max(result[0, index], 0.0)) / gust_reach(axes[index], unknowns)
    return result


class OneStep:
    """The mean products of each axis's columns, from which any model's error follows at once."""

    def __init__(self, tables: Sequence[FlightTable], reference: VehicleModel, complete: bool) -> None:
        samples = sample(tables, reference)
        self._reference, self._known, self._complete = reference, parameter_vector(reference), complete
        self._axes = prior_axes(reference, {}, samples.period, samples.hold)[
            : None if complete else HORIZONTAL
        ]
        self._latency = min((reference.latency + samples.early) / samples.period * SLICES, LATENCIES - 1.0)
        width = max(rows.columns.shape[1] for rows in samples.axes)
        self._products = np.zeros((len(self._axes), width, width))
        for products, rows, axis in zip(self._products, samples.axes, AXES, strict=False):
            count, used = rows.columns.shape
            if not count:
                raise RunError(
                    f"the paper's methods need every axis, and the log lacks the signals for {axis}"
                )
            products[:used, :used] = rows.columns.T @ rows.columns / count

    def cost(self, vehicle: Array) -> float:
        """The summed mean squared error of a parameter vector."""
        return float(_errors(self._axes, self._products, self._latency, self._known, vehicle)[0].sum())

    def with_gusts(self, model: VehicleModel) -> VehicleModel:
        """A complete model takes its errors for white gusts. A wind model keeps the reference's."""
        if not self._complete:
            return model
        sizes = _errors(self._axes, self._products, self._latency, self._known, parameter_vector(model))[1]
        gusts = {name: within_limits(name, size) for name, size in zip(GUSTS, sizes, strict=True)}
        return model.fixing(**gusts, gust_memory=0.0)

    def _linear(self, index: int, unknowns: Array, free: Sequence[int]) -> Array:
        """The error's weights with the free unknowns at zero, then their change as each rises by one."""
        points = np.tile(unknowns, (1 + len(free), 1))
        points[:, free] = np.eye(1 + len(free))[:, 1:]
        weights = np.empty((len(points), self._products.shape[1]))
        for point, out in zip(points, weights, strict=True):
            equation(self._axes[index], point, point[GAIN], self._latency, out)
        weights[1:] -= weights[0]
        return weights

    def _constants(self, index: int) -> dict[str, float]:
        axis, products, unknowns = self._axes[index], self._products[index], np.zeros(UNKNOWNS)
        free = [BIAS, GAIN] if index >= HORIZONTAL else [BIAS]
        unknowns[DRAG] = axis["prior_mean"][DRAG]
        for _ in range(3):  # the drag also scales the other terms a little
            weights = np.vstack([self._linear(index, unknowns, free), -np.eye(len(products))[NOW]])
            weights[0, NOW] = 0.0
            decay = max(_least(weights @ products @ weights.T)[-1], _LEAST_DECAY)
            unknowns[DRAG] = np.clip(
                (1 - decay ** (SUBSTEP / axis["period"])) / SUBSTEP, _LEAST_DRAG, DRAG_BOUNDS[1]
            )
        if index < HORIZONTAL:
            return {DRAGS[index]: unknowns[DRAG]}
        weights = self._linear(index, unknowns, free)
        bias, gain = _least(weights @ products @ weights.T)
        offset = getattr(self._reference, BIASES[index]) - (bias / gain if gain else 0.0)
        return {DRAGS[index]: unknowns[DRAG], GAINS[index]: gain, BIASES[index]: offset}

    def regress(self) -> VehicleModel:
        """The model of least error. The constant horizontal forces of the paper's model become its wind."""
        found = {
            name: value
            for index in range(len(AXES) * self._complete)
            for name, value in self._constants(index).items()
        }
        model = self._reference.fixing(**{name: within_limits(name, value) for name, value in found.items()})
        squares = np.zeros((3, 3))
        for index in range(HORIZONTAL):
            weights = self._linear(
                index, unknowns_of(index, parameter_vector(model), self._known), [NORTH, EAST]
            )
            squares += weights @ self._products[index] @ weights.T
        wind = {name: within_limits(name, value) for name, value in zip(WINDS, _least(squares), strict=True)}
        return self.with_gusts(model.fixing(**wind))


def _least(squares: Array) -> Array:
    """The x that minimises the quadratic form `squares` of (1, x)."""
    return np.linalg.lstsq(squares[1:, 1:], -squares[1:, 0])[0]
