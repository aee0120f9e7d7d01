"""The complete model, estimated in flight."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hilkit.identify.axis import AXES, COMMAND_OF, DRAG, GAIN, HORIZONTAL, LATENCIES, UNKNOWNS
from hilkit.identify.belief import BIASES, OWNED, draw_constants, interval, prior_axes
from hilkit.identify.posterior import latency_probabilities, latency_quantile
from hilkit.identify.recursive import Estimator, axes_of, common_of, latency_span, parameters, start
from hilkit.identify.wind import WIND_DEVIATIONS
from hilkit.kernel.jit import compiled
from hilkit.sim.conditions import EPISODE
from hilkit.sim.rows import ROW
from hilkit.sim.vehicle import CONSTANTS, PARAMETERS, SUBSTEP, TEMPEST, VehicleModel
from hilkit.state import ACTIONS, PERIOD, Array

_UNIFORM = 1 / math.sqrt(3)  # the deviation of a uniform draw, over its half width
_UNSTATED_ERROR, _LEAST_ERROR = 0.2, 0.05  # of a constant: half widths, as shares of its value
_OFFSET_DEVIATION = 0.01
_GUST_DEVIATION = 0.4  # of the logarithm of a gust size
_UNSTATED_LATENCY = 0.2  # s
_BEYOND_LATENCY = 0.01  # prior probability that the latency lies outside its stated span
_BOUND = 3.0  # drags and gains stay within this factor of the prior's span

# Relative deviations of gain and rate drag, and widths of the latency's interval in s.
_VALID, _VALID_LATENCY, _VALID_SECONDS = 0.06, 0.04, 10.0
_PRECISE, _PRECISE_LATENCY = 0.025, 0.02
_LATENCY = ROW["latency"]
_SPANNED = tuple(name for names in OWNED for name in names)


@dataclass(frozen=True)
class ModelEstimate:
    model: VehicleModel  # its uncertainty holds a 95% interval for each constant, gust, wind and the latency
    valid_axes: Mapping[str, bool]  # by u, v, w, p, q, r
    wants_excitation: tuple[bool, ...]  # by action
    changes: int  # detected so far
    seconds: float  # of data since the last change on any axis

    @property
    def valid(self) -> bool:
        return all(self.valid_axes.values())


def _latency_prior(prior: VehicleModel) -> Array:
    low, high = prior.uncertainty.get("latency", (0.0, max(_UNSTATED_LATENCY, prior.latency)))
    grid = np.arange(LATENCIES)
    inside = (grid >= round(low / SUBSTEP)) & (grid <= round(high / SUBSTEP))
    return np.log(inside / inside.sum() + _BEYOND_LATENCY / LATENCIES)


def model_state(prior: VehicleModel) -> Array:
    """The state of a new model estimator, for `recursive.update`.

    A constant without a stated uncertainty is taken to be within 20%, and the latency within 200 ms.
    """
    deviations = dict(WIND_DEVIATIONS)
    for name in CONSTANTS:
        (low, high), size = prior.span(name), abs(getattr(prior, name))
        share = _LEAST_ERROR if name in prior.uncertainty and name not in prior.assumed else _UNSTATED_ERROR
        deviations[name] = _UNIFORM * max((high - low) / 2, share * size)
    for name in BIASES[HORIZONTAL:]:
        low, high = prior.span(name)
        deviations[name] = max(_UNIFORM * (high - low) / 2, _OFFSET_DEVIATION)
    axes = prior_axes(prior, deviations, trust=_GUST_DEVIATION**-2)
    for unknown in (DRAG, GAIN):
        mean, reach = axes["prior_mean"][:, unknown], 2 * axes["prior_deviation"][:, unknown]
        ends = np.array([mean / _BOUND, mean * _BOUND, mean - reach, mean + reach])
        axes["low"][:, unknown] = np.maximum(axes["low"][:, unknown], ends.min(axis=0))
        axes["high"][:, unknown] = np.minimum(axes["high"][:, unknown], ends.max(axis=0))
    return start(prior, axes, _latency_prior(prior))


@compiled
def judge(state: Array) -> tuple[Array, Array]:
    """For each axis, whether it is valid; for each action, whether exciting it would help."""
    axes = axes_of(state)
    valid, wanted = np.zeros(len(AXES), np.bool_), np.zeros(len(ACTIONS), np.bool_)
    _, low, high = latency_span(state)
    width = high - low - SUBSTEP / 2
    for index in range(len(AXES)):
        axis = axes[index]
        valid[index] = axis.rows * PERIOD >= _VALID_SECONDS
        if index >= HORIZONTAL:
            # The drag on a velocity matters little in hover, and no safe excitation would pin it down.
            doubt = math.sqrt(axis.covariance[GAIN, GAIN]) / abs(axis.mean[GAIN])
            if index > HORIZONTAL:
                doubt = max(doubt, math.sqrt(axis.covariance[DRAG, DRAG]) / axis.mean[DRAG])
            valid[index] &= doubt <= _VALID and width <= _VALID_LATENCY
            wanted[COMMAND_OF[index]] = doubt > _PRECISE or width > _PRECISE_LATENCY
    return valid, wanted


@compiled
def draw_vehicle(state: Array, normals: Array, latency_share: float, out: Array) -> None:
    """Change a copy of `recursive.parameters(state)[0]` into one vehicle of the posterior.

    `normals` [6, UNKNOWNS] are standard normal, and `latency_share` is uniform from 0 to 1.
    """
    common, axes = common_of(state), axes_of(state)
    draw_constants(axes, common.known, normals, out)
    out[_LATENCY] = SUBSTEP * latency_quantile(
        latency_probabilities(axes, common.latency_prior), latency_share
    )


class ModelEstimator(Estimator):
    """Estimates the constants, offsets, wind, latency, gusts and sensor noise, starting from a prior."""

    def __init__(self, prior: VehicleModel = TEMPEST) -> None:
        super().__init__(model_state(prior))
        self.prior = prior
        self.values()

    def _intervals(self) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
        numbers, deviations = (array.tolist() for array in parameters(self.state))
        values = dict(zip(PARAMETERS, numbers, strict=True))
        spans = {name: interval(name, values[name], deviations[ROW[name]]) for name in _SPANNED}
        return values, {**spans, "latency": latency_span(self.state)[1:]}

    @property
    def estimate(self) -> ModelEstimate:
        values, spans = self._intervals()
        valid, wanted = (array.tolist() for array in judge(self.state))
        assumed = [name for names, sound in zip(OWNED, valid, strict=True) if not sound for name in names]
        model = replace(
            self.prior, **values, name="fitted in flight", uncertainty=spans, assumed=tuple(assumed)
        )
        seconds = float(self._axes["rows"].min()) * PERIOD
        return ModelEstimate(model, dict(zip(AXES, valid, strict=True)), tuple(wanted), self.changes, seconds)

    def values(self) -> dict[str, float]:
        """The estimate as the flight log keeps it."""
        values, spans = self._intervals()
        for name, (low, high) in spans.items():
            values[f"{name}_low"], values[f"{name}_high"] = low, high
        return {**values, "valid": float(judge(self.state)[0].all()), "changes": self.changes}

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """An episode table of vehicles from the posterior.

        Hover pins down products, such as drag times wind, far better than their factors. These vehicles
        keep such ties, which independent draws from the estimate's intervals do not.
        """
        vehicles = np.tile(parameters(self.state)[0], (count, 1))
        normals = generator.standard_normal((count, len(AXES), UNKNOWNS)).clip(-3.0, 3.0)
        for vehicle, normal, share in zip(vehicles, normals, generator.random(count), strict=True):
            draw_vehicle(self.state, normal, share, vehicle)
        episodes = np.empty(count, EPISODE)
        for name, column in zip(PARAMETERS, vehicles.T, strict=True):
            episodes[name] = column
        episodes["seed"] = generator.integers(2**53, size=count)
        return episodes
