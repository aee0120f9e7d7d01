"""What a campaign draws its aircraft from: a vehicle model, and two variations that ranges cannot express."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes
from hilkit.sim.vehicle import CONSTANTS, PARAMETERS, TEMPEST, VehicleModel
from hilkit.state import Array


def _generator(seed: int | list[int], skipped: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(seed).advance(skipped))


@dataclass(frozen=True)
class Family:
    model: VehicleModel
    spread: float = 0.0  # the relative standard deviation with which each of the eleven constants is drawn
    waves: bool = False  # on each axis, add a wind of 5c + 5(m - c) sin(20π f t + 2π p); m, f, p, c in [0, 1]

    def fixing(self, **values: float) -> Self:
        return replace(self, model=self.model.fixing(**values))

    def draw(self, seed: int, first: int, count: int) -> Array:
        """Some rows of the endless episode table that a seed gives."""
        aircraft = draw_episodes(self.model, count, _generator(seed, first * (len(PARAMETERS) + 1)))
        width = len(CONSTANTS) + 8
        shares = _generator([seed, 1], first * width).random((count, width)).T
        for name, share in zip(CONSTANTS if self.spread else (), shares, strict=False):
            drawn = aircraft[name] * (1 + self.spread * ndtri(share))
            aircraft[name] = drawn.clip(*PARAMETERS[name]["limits"])
        if self.waves:
            for name, (m, f, p, c) in (("wind_u", shares[-8:-4]), ("wind_v", shares[-4:])):
                aircraft[name] += 5 * c
                aircraft[f"{name}_amplitude"] = 5 * (m - c)
                aircraft[f"{name}_frequency"], aircraft[f"{name}_phase"] = 10 * f, p
        return aircraft


FAMILIES = {
    "tempest": Family(TEMPEST),
    "benchmark": Family(BENCHMARK),
    "rough": Family(ROUGH),
    "sinusoidal": Family(TEMPEST, waves=True),
    "family": Family(TEMPEST, spread=0.3),
}
