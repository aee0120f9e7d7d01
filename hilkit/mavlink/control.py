"""Between commands and body rates, and the plain controller that flies when no policy does."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hilkit.errors import InputError
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import GRAVITY, MIN_QW, PERIOD, POSITION_LIMIT, RATE_LIMIT, SPEED_LIMIT, Array

ATTITUDE_GAIN = 2.5  # 1/s; low enough for 200 ms of latency
_MAX_TILT = 0.38  # rad
# Along forward, right and down, in m/s² for each m, m/s and m s.
_STIFFNESS = np.array([0.7, 0.8, 1.8])
_DAMPING = np.array([1.2, 1.1, 2.0])
_INTEGRAL = np.array([0.15, 0.2, 0.6])
_MAX_ERROR = 2.5  # m
_MAX_TRIM = 5.0  # m/s²


class Response:
    """The body rates at which a model settles under a command, and the command that gives some rates."""

    def __init__(self, model: VehicleModel) -> None:
        gains = np.array([model.aileron_gain, model.elevator_gain, model.rudder_gain])
        drags = np.array([model.p_drag, model.q_drag, model.r_drag])
        if not (gains.all() and drags.all() and model.collective_gain):
            raise InputError("a vehicle flown over MAVLink needs control gains and rate drags that are not 0")
        leak = model.cyclic_coupling
        self._matrix = (gains / drags)[:, None] * np.array([[1, leak, 0], [-leak, 1, 0], [0, 0, 1]])
        self._inverse = np.linalg.inv(self._matrix)
        self._offsets = np.array([model.aileron_offset, model.elevator_offset, model.rudder_offset])
        self._model = model

    def rates(self, action: Array) -> list[float]:
        return (self._matrix @ (action[:3] - self._offsets)).tolist()

    def action(self, rates: ArrayLike, collective: float) -> Array:
        return np.append(self._inverse @ rates + self._offsets, collective)

    def collective(self, acceleration: float = 0.0) -> float:
        """The collective that gives a downward acceleration."""
        return (acceleration - GRAVITY) / self._model.collective_gain + self._model.collective_offset


class Holder:
    """A PID cascade that brings an observation to zero, for take-off, landing and failsafes."""

    def __init__(self, response: Response) -> None:
        self._response = response
        self._trim = np.zeros(3)

    def act(self, observation: Array) -> Array:
        """Call once a control period."""
        error = np.clip(observation[3:6], -_MAX_ERROR, _MAX_ERROR)
        self._trim = np.clip(self._trim + PERIOD * _INTEGRAL * error, -_MAX_TRIM, _MAX_TRIM)
        forward, right, down = -(_STIFFNESS * error + _DAMPING * observation[:3] + self._trim)
        angles = np.clip([right / GRAVITY, -forward / GRAVITY, 0], -_MAX_TILT, _MAX_TILT)
        rates = ATTITUDE_GAIN * (angles - 2 * observation[9:12])
        return np.clip(self._response.action(rates, self._response.collective(down)), -1, 1)


def beyond_limits(offset: Array, velocity: Array, observation: Array, share: float = 1.0) -> bool:
    """Whether a state is outside a share of the limits at which the benchmark counts a crash."""
    half_angle = math.asin(min(math.hypot(*observation[9:12].tolist()), 1))
    return (
        max(map(abs, offset.tolist())) > share * POSITION_LIMIT
        or max(map(abs, velocity.tolist())) > share * SPEED_LIMIT
        or max(map(abs, observation[6:9].tolist())) > share * RATE_LIMIT
        or half_angle > share * math.acos(MIN_QW)
    )
