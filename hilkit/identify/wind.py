"""The wind, estimated in flight on a vehicle whose constants are known."""

import math
from dataclasses import dataclass

import numpy as np

from hilkit.identify.axis import EAST, HORIZONTAL, LATENCIES, NORTH
from hilkit.identify.belief import prior_axes
from hilkit.identify.recursive import Estimator, axes_of, start
from hilkit.kernel.jit import compiled
from hilkit.sim.vehicle import TEMPEST, VehicleModel
from hilkit.state import PERIOD, Array

WIND_DEVIATIONS = {"wind_u": 5.0, "wind_v": 5.0, "gust_memory": 0.05}  # before any data
_VALID_DEVIATION = 0.25  # m/s
_VALID_SECONDS = 5.0


@dataclass(frozen=True)
class WindEstimate:
    wind: tuple[float, float]  # m/s from the north and from the east of the target's heading
    deviation: tuple[float, float]  # one standard deviation, m/s
    valid: bool
    changes: int  # detected so far
    seconds: float  # of data since the last change


def wind_state(model: VehicleModel) -> Array:
    """The state of a new wind estimator, for `recursive.update`."""
    return start(model, prior_axes(model, WIND_DEVIATIONS)[:HORIZONTAL], np.zeros(LATENCIES))


@compiled
def read_wind(state: Array) -> tuple[float, float, float, float, bool, float]:
    """The wind, its deviations, whether it is valid, and the seconds of data behind it."""
    forward, right = axes_of(state)[0], axes_of(state)[1]
    north, east = math.sqrt(forward.covariance[NORTH, NORTH]), math.sqrt(right.covariance[EAST, EAST])
    seconds = forward.rows * PERIOD
    valid = seconds >= _VALID_SECONDS and max(north, east) <= _VALID_DEVIATION
    return forward.mean[NORTH], right.mean[EAST], north, east, valid, seconds


class WindEstimator(Estimator):
    """Averages all data since the last detected change. It reads no command, so latency cannot mislead it.

    Wind is felt only through drag: if the model's drags are a tenth too low, the wind reads a tenth too high.
    """

    def __init__(self, model: VehicleModel = TEMPEST) -> None:
        super().__init__(wind_state(model))
        read_wind(self.state)

    @property
    def estimate(self) -> WindEstimate:
        u, v, north, east, valid, seconds = read_wind(self.state)
        return WindEstimate((u, v), (north, east), valid, self.changes, seconds)

    def values(self) -> dict[str, float]:
        """The estimate as the flight log keeps it."""
        u, v, north, east, valid, _ = read_wind(self.state)
        return {"u": u, "v": v, "u_sd": north, "v_sd": east, "valid": float(valid), "changes": self.changes}
