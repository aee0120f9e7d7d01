"""A model's predicted response beside the measured one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hilkit.identify.axis import AXES
from hilkit.identify.kinematics import OBSERVED
from hilkit.logs.table import FlightTable
from hilkit.sim.predict import parameter_vector, predict
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import PERIOD, Array

VELOCITY_HORIZON = 1.0  # s; an open-loop helicopter drifts away, however good its model
_SETTLING = 0.5  # s at the start of a segment, in which earlier commands may still arrive
_VELOCITY_NEEDS = ("u", "v", "w", "p", "q", "r", "qx", "qy", "qz")
_RATE_NEEDS = {"p": ("p", "aileron"), "q": ("q", "elevator"), "r": ("r", "rudder")}


@dataclass(frozen=True)
class Response:
    """Columns are u, v, w in m/s and p, q, r in rad/s. NaN stands where there is nothing to predict from."""

    time: Array  # [N]
    measured: Array  # [N, 6]
    predicted: Array  # [N, 6]

    @property
    def r_squared(self) -> dict[str, float]:
        return r_squared([self])


def lacking(table: FlightTable) -> dict[str, tuple[str, ...]]:
    """For each axis, the signals that its equation needs and the table does not have."""
    needs = {"u": _VELOCITY_NEEDS, "v": _VELOCITY_NEEDS, "w": (*_VELOCITY_NEEDS, "collective"), **_RATE_NEEDS}
    missing = table.missing
    return {axis: tuple(name for name in needs[axis] if name in missing) for axis in AXES}


def band_limited(signals: Array, period: float) -> Array:
    """Signals [N, k] without what is too fast for a 10 Hz model, such as rotor vibration.

    The weights are a triangle that reaches one control period each way, so nothing is delayed and a
    signal at 10 Hz or less is unchanged.
    """
    reach = min(round(PERIOD / period), len(signals)) - 1
    if reach < 1:
        return signals
    weights = np.bartlett(2 * reach + 3)[1:-1] / (reach + 1)
    padded = np.pad(signals, ((reach, reach), (0, 0)), "reflect")
    return np.transpose([np.convolve(column, weights, "valid") for column in padded.T])


def predict_response(table: FlightTable, model: VehicleModel) -> Response:
    """Fly the logged actions through a model without gusts.

    The rates run freely through each whole segment. The velocities start afresh every second. Both
    the measured and the predicted signals are band-limited.
    """
    parameters, predicted = parameter_vector(model), np.full((len(table.time), len(AXES)), np.nan)
    measured = table.observations[:, OBSERVED]
    wanted = np.array([not names for names in lacking(table).values()])
    horizon, settling = (max(round(seconds / table.period), 1) for seconds in (VELOCITY_HORIZON, _SETTLING))
    for segment in table.segments:
        observations, actions = (
            np.nan_to_num(table.observations[segment]),
            np.nan_to_num(table.actions[segment]),
        )
        part = predicted[segment]
        part[:, 3:] = predict(parameters, observations, actions, table.period, len(actions))[:, 6:9]
        if wanted[:3].any():
            part[:, :3] = predict(parameters, observations, actions, table.period, horizon)[:, :3]
        part[:], measured[segment] = (band_limited(each, table.period) for each in (part, measured[segment]))
        part[:settling] = np.nan
    predicted[:, ~wanted] = np.nan
    return Response(table.time, measured, predicted)


def r_squared(responses: Sequence[Response]) -> dict[str, float]:
    """The share of each axis's variance that the predictions explain; NaN where there are none."""
    measured = np.concatenate([response.measured for response in responses])
    predicted = np.concatenate([response.predicted for response in responses])
    shares = {}
    for axis, truth, guess in zip(AXES, measured.T, predicted.T, strict=True):
        known = np.isfinite(guess)
        variance = truth[known].var() if known.any() else 0.0
        shares[axis] = float(1 - np.mean((truth - guess)[known] ** 2) / variance) if variance else np.nan
    return shares
