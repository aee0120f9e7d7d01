"""The simulator as a vehicle for the flight loop."""

from typing import Self

import numpy as np

from hilkit.flight.vehicle import Ending, Reading
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.vehicle import TEMPEST, VehicleModel
from hilkit.state import HOVER_ACTION, PERIOD, Array


class SimulatedVehicle:
    """Flies one row of an episode table, in float64."""

    def __init__(self, episode: Array) -> None:
        Fleet(episode, np.float64).step(HOVER_ACTION)  # load the compiled code now, not on the first tick
        self._fleet = Fleet(episode, np.float64)
        self._steps = 0
        self._latest: Reading | Ending = Reading(0.0, self._fleet.observations[0], truth=self._fleet.truth[0])

    @classmethod
    def of(cls, model: VehicleModel = TEMPEST, seed: int | None = None) -> Self:
        """The first episode that `evaluate` would fly with this model and seed."""
        return cls(draw_episodes(model, 1, np.random.default_rng(seed)))

    def wait(self) -> None:
        """The loop's clock sets the pace."""

    def observe(self) -> Reading | Ending:
        return self._latest

    def act(self, action: Array) -> None:
        observation, truth, _, crashed = self._fleet.step_one(action)
        self._steps += 1
        time = round(self._steps * PERIOD, 9)
        self._latest = Ending("crashed", crashed=True) if crashed else Reading(time, observation, truth=truth)

    def close(self) -> None:
        """Nothing is left running."""
