"""The steady-state genetic algorithm of Koppejan and Whiteson (2009, section 4).

A run makes one child at a time, so it cannot fill a batch by itself. This class keeps many independent
runs in step instead, and every operation works on all of them at once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hilkit.state import Array

_LEAST_COST, _MOST_COST = 1e-150, 1e150  # keeps the roulette wheel's 1 / cost finite and positive


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's Table 3."""

    population: int = 50
    crossover_probability: float = 0.5
    averaging_probability: float = 0.5
    mutation_probability: float = 0.75  # after a crossover; a lone parent's child always mutates
    weight_mutation_probability: float = 0.1
    replacement_probability: float = 0.25
    mutation_size: float = 0.8
    plateau: int = 1000  # evaluations without a new champion that end a run


TABLE_3 = Settings()


class SteadyState:
    """Minimises positive costs over weight vectors, starting from mutations of a prototype.

    `ask` gives one candidate for each run in `active`, in that order, and `tell` takes their costs.
    Given the numbers of some runs, they serve only those, so runs may get out of step.
    """

    def __init__(
        self, prototype: ArrayLike, runs: int, generator: np.random.Generator, settings: Settings = TABLE_3
    ) -> None:
        """`prototype` is [weights], or [runs, weights] to start each run from its own."""
        size = np.shape(prototype)[-1]
        self._generator = generator
        self._settings = settings
        self.champions = np.array(np.broadcast_to(prototype, (runs, size)), float)  # [runs, weights]
        self.champion_costs = np.full(runs, np.inf)
        self.evaluations = np.zeros(runs, int)
        self._improved = np.zeros(runs, int)  # the evaluation that found each champion
        self._members = np.repeat(self.champions[:, None], settings.population, axis=1)
        self._costs = np.full((runs, settings.population), np.inf)
        self.active = np.arange(runs)  # the runs that have not reached their plateau
        self._children = self.champions.copy()

    @property
    def done(self) -> bool:
        return not len(self.active)

    def ask(self, runs: Array | None = None) -> Array:
        """Candidates [runs, weights]."""
        runs = self.active if runs is None else runs
        founding = self.evaluations[runs] < self._settings.population
        if founding.any():
            young = runs[founding]
            self._children[young] = self._mutate(self._members[young, self.evaluations[young]], True)
        if not founding.all():
            self._children[runs[~founding]] = self._breed(runs[~founding])
        return self._children[runs]

    def tell(self, costs: ArrayLike, runs: Array | None = None) -> None:
        """Each child replaces its run's worst member. A cost that is not a number counts as the worst."""
        runs = self.active if runs is None else runs
        costs = np.maximum(np.fmin(costs, _MOST_COST), _LEAST_COST)
        worst = self._costs[runs].argmax(axis=1)
        self._members[runs, worst] = self._children[runs]
        self._costs[runs, worst] = costs
        self.evaluations[runs] += 1
        better = costs < self.champion_costs[runs]
        improved = runs[better]
        self.champions[improved] = self._children[improved]
        self.champion_costs[improved] = costs[better]
        self._improved[improved] = self.evaluations[improved]
        self._retire()

    def _retire(self) -> None:
        self.active = np.flatnonzero(self.evaluations - self._improved < self._settings.plateau)

    def minimise(self, costs_of: Callable[[Array, Array], ArrayLike], evaluations: float = np.inf) -> None:
        """Ask and tell until every run has ended or had this many evaluations.

        `costs_of(candidates, runs)` is given the number of the run that each candidate belongs to.
        """
        while not self.done and self.evaluations.max() < evaluations:
            self.tell(costs_of(self.ask(), self.active))

    def _breed(self, runs: Array) -> Array:
        settings = self._settings
        spins = self._generator.random((4, len(runs), 1))
        wheel = np.cumsum(1 / self._costs[runs], axis=1)
        first, second = self._members[runs, (wheel < spins[:2] * wheel[:, -1:]).sum(axis=-1)]
        averaged, chosen = self._generator.random((2, *first.shape))
        mixed = np.where(chosen < 0.5, first, second)
        mixed = np.where(averaged < settings.averaging_probability, (first + second) / 2, mixed)
        crossed = spins[2] < settings.crossover_probability
        mutating = ~crossed | (spins[3] < settings.mutation_probability)
        return self._mutate(np.where(crossed, mixed, first), mutating)

    def _mutate(self, children: Array, mutating: Array | bool) -> Array:
        settings = self._settings
        hit = (self._generator.random(children.shape) < settings.weight_mutation_probability) & mutating
        count = np.count_nonzero(hit)
        kept = self._generator.random(count) >= settings.replacement_probability
        children[hit] = children[hit] * kept + self._generator.normal(0, settings.mutation_size, count)
        return children

    def state(self) -> dict[str, Array]:
        """All that changes between one `tell` and the next, apart from the generator."""
        names = ("champions", "champion_costs", "evaluations", "_improved", "_members", "_costs")
        return {name.lstrip("_"): getattr(self, name) for name in names}

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, array in self.state().items():
            array[...] = state[name]
        self._retire()
