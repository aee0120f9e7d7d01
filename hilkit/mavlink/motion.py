"""A vehicle's state as autopilots give it, and the observation that it amounts to."""

import math
from dataclasses import dataclass

import numpy as np

from hilkit.kernel.jit import compiled, inline
from hilkit.kernel.vectors import Vector, load3
from hilkit.sim.physics import Body, load4, normalised
from hilkit.sim.step import store_observation
from hilkit.state import Array, heading_of


@inline
def _unturned(vector: Vector, heading: float) -> Vector:
    cosine, sine = math.cos(heading), math.sin(heading)
    return cosine * vector[0] + sine * vector[1], cosine * vector[1] - sine * vector[0], vector[2]


@compiled
def _observe(state: Array, target: Array, heading: float, observation: Array) -> None:
    offset = (state[0] - target[0], state[1] - target[1], state[2] - target[2])
    x, y, z, w = normalised(load4(state, 9))
    cosine, sine = math.cos(heading / 2), math.sin(heading / 2)
    attitude = (cosine * x + sine * y, cosine * y - sine * x, cosine * z - sine * w, cosine * w + sine * z)
    body = Body(_unturned(offset, heading), _unturned(load3(state, 3), heading), load3(state, 6), attitude)
    store_observation(observation, 0, body)


@dataclass(frozen=True)
class Motion:
    state: Array  # [13]: position and velocity north-east-down, body rates, and the attitude (x, y, z, w)

    @property
    def position(self) -> Array:
        return self.state[:3]

    @property
    def velocity(self) -> Array:
        return self.state[3:6]

    @property
    def heading(self) -> float:
        return float(heading_of(self.state[9:]))

    def observe(self, target: Array, heading: float) -> Array:
        """As `state.observe`, compiled because it lies between a state's arrival and its command."""
        observation = np.empty(12)
        _observe(self.state, target, heading, observation)
        return observation


def load_kernel() -> None:
    """Compile now, before a vehicle is kept waiting."""
    Motion(np.zeros(13)).observe(np.zeros(3), 0.0)
