"""Trying corrections on a model, so that only the promising ones need be flown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hilkit.evolve.cma import Cma
from hilkit.evolve.eant.correction import VARIATION, corrected, corrected_weights
from hilkit.evolve.eant.genome import Genome
from hilkit.evolve.eant.variation import aligned
from hilkit.kernel.lanes import LANES
from hilkit.policy.network import Network
from hilkit.sim.fleet import Fleet
from hilkit.state import Array

_GENERATIONS = 100
_TUNING_VEHICLES = 3  # that each candidate of a generation flies
_BEFORE = 120  # steps that the incumbent flies
# The steps and weight of each phase: taking over, then hovering; meeting a new wind, then hovering in it.
_IN_THIS_WIND = ((50, 0.2), (170, 1.0))
_IN_A_NEW_WIND = ((80, 0.1), (80, 0.2))
_NEW_WIND = 5.0  # m/s on each axis, at most
_SETTLING = 200  # steps
_JUDGING_STEPS = 1000


@dataclass(frozen=True)
class Screen:
    base: Network
    vehicles: Array  # an episode table that spans what the real vehicle may be
    random: np.random.Generator

    def costs(self, genomes: Sequence[Genome]) -> Array:
        """The cost of a step once each correction has settled, all in the same gusts. A crash is infinite."""
        episodes, costs = self._draw(LANES), []
        for genome in genomes:
            fleet, network = Fleet(episodes), corrected(self.base, genome)
            _spent(fleet, network, _SETTLING)
            cost = _spent(fleet, network, _JUDGING_STEPS).mean() / _JUDGING_STEPS
            costs.append(np.inf if fleet.crashed.any() else cost)
        return np.array(costs)

    def tuned(self, genome: Genome, incumbent: Genome) -> Genome:
        """The genome with its weights tuned by CMA-ES, and with the step sizes at which that ended.

        Each candidate takes over from the incumbent, as it would in flight. Otherwise it could lean on
        another trim of the base's integrators, and every trial would begin and end with a lurch.
        It then meets a new wind, or it would rely on terms that cancel in this one alone.
        """
        structure, network = genome.structure, corrected(self.base, genome)
        before = aligned(incumbent, Genome(structure, np.zeros(len(genome)), genome.step_sizes))[0]
        outgoing = network.with_weights(corrected_weights(network, structure, before[None]))
        search = Cma(len(genome), LANES, self.random)
        for _ in range(_GENERATIONS):
            weights = genome.weights + genome.step_sizes * search.ask()
            rows = np.repeat(corrected_weights(network, structure, weights), _TUNING_VEHICLES, axis=0)
            search.tell(self._tuning_costs(outgoing, network, rows))
        step_sizes = weights.std(axis=0).clip(VARIATION.min_step_size, VARIATION.max_step_size)
        return Genome(structure, genome.weights + genome.step_sizes * search.average, step_sizes)

    def _tuning_costs(self, outgoing: Network, network: Network, rows: Array) -> Array:
        fleet = Fleet(np.tile(self._draw(_TUNING_VEHICLES), LANES))

        def fly(phases: Sequence[tuple[int, float]]) -> Array:
            # As logarithms, lest a transient outweigh all that follows.
            logs = [weight * np.log(_spent(fleet, network, steps, rows) + 1e-9) for steps, weight in phases]
            return np.sum(logs, axis=0)

        fleet.fly(outgoing, _BEFORE)
        costs = fly(_IN_THIS_WIND)
        for name in ("wind_u", "wind_v"):
            fleet.set(name, np.tile(self.random.uniform(-_NEW_WIND, _NEW_WIND, _TUNING_VEHICLES), LANES))
        costs += fly(_IN_A_NEW_WIND)
        return np.where(fleet.crashed, 1e3, costs).reshape(LANES, -1).mean(axis=1)

    def _draw(self, count: int) -> Array:
        episodes = self.vehicles[self.random.integers(len(self.vehicles), size=count)]
        episodes["seed"] = self.random.integers(2**53, size=count)
        return episodes


def _spent(fleet: Fleet, network: Network, steps: int, weights: Array | None = None) -> Array:
    """What some more steps cost each helicopter."""
    before = fleet.returns
    fleet.fly(network, steps, weights)
    return before - fleet.returns
