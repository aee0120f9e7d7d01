"""Each optimiser, joined to the simulator behind one interface."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from hilkit.evolve.cma import Cma
from hilkit.evolve.eant.correction import corrected, correction_breeder
from hilkit.evolve.eant.offline import OfflineEant
from hilkit.evolve.objective import Objective, Trial
from hilkit.evolve.plan import Plan
from hilkit.evolve.prototype import Prototype
from hilkit.evolve.steady_state import Settings, SteadyState
from hilkit.policy.network import Network
from hilkit.sim.conditions import EPISODE, draw_episodes
from hilkit.sim.rollout import on_threads
from hilkit.state import Array

_PROBING_ROUNDS = 4
_PROBING_EPISODES = 4
_FIRST_SPREAD = 0.3  # the first generation costs about this share more than its mean does
_HUNT_PERIOD = 4  # generations between hunts for crashes
_KEPT_CRASHES = 8
_REVIEWS = 20  # how often in a search its contenders are validated


class Search(Protocol):
    """Made from a completed plan, a prototype, an objective and the generator of all its draws."""

    evaluations: int  # candidates scored so far
    review_period: int  # evaluations between validations

    @property
    def progress(self) -> float:
        """From 0 to 1, which ends the search."""

    def advance(self) -> None:
        """One generation."""

    def contenders(self) -> list[Network]: ...

    def state(self) -> Mapping[str, Any]:
        """Arrays and JSON's types: all that `restore` needs, apart from `evaluations` and the generator."""

    def restore(self, state: Mapping[str, Any]) -> None: ...


class _Generational:
    """What searches share that fly each generation on fresh episodes, the same for all its candidates."""

    def __init__(self, plan: Plan, objective: Objective, generator: np.random.Generator) -> None:
        assert plan.evaluations and plan.population and plan.episodes
        self._objective, self._generator = objective, generator
        self._budget, self._population, self._episodes = plan.evaluations, plan.population, plan.episodes
        self.evaluations = 0
        self.review_period = max(self._budget // _REVIEWS, 10 * self._population)
        self._crashes = np.empty(0, EPISODE)

    @property
    def progress(self) -> float:
        return min(self.evaluations / self._budget, 1.0)

    def contenders(self) -> list[Network]:
        raise NotImplementedError

    def _next_trial(self) -> Trial:
        """Fresh episodes, and the last few in which the leader was caught crashing.

        Selection by rank ignores how costly a crash is, so a rare one must come up in every generation.
        """
        if self._objective.uncertain and not self.evaluations // self._population % _HUNT_PERIOD:
            count = self._population * self._episodes // 2
            found = self._objective.find_crashes(self.contenders()[0], count, self._generator)
            self._crashes = np.concatenate([found[: _KEPT_CRASHES // 2], self._crashes])[:_KEPT_CRASHES]
        return self._objective.draw(self._episodes, self._generator).including(self._crashes)

    def state(self) -> Mapping[str, Any]:
        return {"crashes": self._crashes}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._crashes = np.array([tuple(row) for row in state["crashes"]], EPISODE)


class CmaSearch(_Generational):
    def __init__(
        self, plan: Plan, prototype: Prototype, objective: Objective, generator: np.random.Generator
    ) -> None:
        super().__init__(plan, objective, generator)
        self._prototype = prototype
        self._cma = Cma(len(prototype.free), self._population, generator)
        self._scales = np.zeros(len(prototype.free))

    def advance(self) -> None:
        if not self.evaluations:
            self._scales = self._probe()
        trial = self._next_trial()
        weights = self._prototype.weights(self._genes(self._cma.ask()))
        self._cma.tell(self._objective.costs(self._prototype.network, trial, weights))
        self.evaluations += self._population

    def _genes(self, points: Array) -> Array:
        return self._prototype.genes + self._scales * points

    def _probe(self) -> Array:
        """For each gene, a change that costs as much as that of any other.

        Gains differ a hundredfold in size, which CMA-ES would need most of a budget to learn.
        """
        genes, prototype = self._prototype.genes, self._prototype
        trial = self._objective.draw(_PROBING_EPISODES, self._generator)
        largest = 0.5 * np.maximum(np.abs(genes), 0.2)
        scales = largest / 16
        for _ in range(_PROBING_ROUNDS):
            probes = genes + np.vstack([np.zeros(len(genes)), np.diag(scales), -np.diag(scales)])
            costs = self._objective.costs(prototype.network, trial, prototype.weights(probes))
            rises = np.abs(costs[1:].reshape(2, -1).mean(axis=0) - costs[0]) / (costs[0] + 1e-12)
            factors = np.sqrt(_FIRST_SPREAD / len(genes) / (rises + 1e-12))
            scales = np.minimum(scales * factors.clip(1 / 6, 3), largest)
        return scales

    def contenders(self) -> list[Network]:
        return [self._prototype.grown(self._genes(self._cma.average))]

    def state(self) -> Mapping[str, Any]:
        return {**super().state(), **self._cma.state(), "scales": self._scales}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._cma.restore(state)
        self._scales[...] = state["scales"]


class EantSearch(_Generational):
    """Grows a correction to the prototype's actions, and leaves the prototype's weights alone."""

    def __init__(
        self, plan: Plan, prototype: Prototype, objective: Objective, generator: np.random.Generator
    ) -> None:
        super().__init__(plan, objective, generator)
        self._base = prototype.network
        self._eant = OfflineEant(correction_breeder(generator), self._population)

    def advance(self) -> None:
        trial = self._next_trial()
        networks = [corrected(self._base, genome) for genome in self._eant.ask()]
        costs = on_threads(
            lambda each: self._objective.costs(each, trial)[0], networks, self._objective.threads
        )
        self._eant.tell(np.negative(costs))
        self.evaluations += self._population

    def contenders(self) -> list[Network]:
        return [corrected(self._base, self._eant.best)]

    def state(self) -> Mapping[str, Any]:
        return {**super().state(), **self._eant.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._eant.restore(state)


class SteadyStateSearch:
    """As in the paper, every evaluation has gusts of its own."""

    def __init__(
        self, plan: Plan, prototype: Prototype, objective: Objective, generator: np.random.Generator
    ) -> None:
        assert plan.evaluations and plan.population and plan.episodes
        self._prototype, self._objective, self._generator = prototype, objective, generator
        self._budget = plan.evaluations
        self._runs = SteadyState(prototype.genes, plan.runs, generator, Settings(population=plan.population))
        # The vehicles stay the same: a champion is never scored again, so one with easy winds would reign.
        self._trial = objective.draw(plan.episodes, generator)
        self.evaluations = 0
        self.review_period = 200 * plan.runs

    @property
    def progress(self) -> float:
        runs = self._runs
        return min(
            max(runs.evaluations.max() / self._budget, 1 - len(runs.active) / len(runs.champions)), 1.0
        )

    def advance(self) -> None:
        candidates = self._prototype.weights(self._runs.ask())
        episodes = np.tile(self._trial.episodes, len(candidates))
        episodes["seed"] = draw_episodes(self._objective.model, len(episodes), self._generator)["seed"]
        weights = np.repeat(candidates, len(self._trial.episodes), axis=0)
        costs = self._objective.episode_costs(self._prototype.network, episodes, weights)
        self._runs.tell(self._trial.means(costs))
        self.evaluations += len(candidates)

    def contenders(self) -> list[Network]:
        leaders = np.argsort(self._runs.champion_costs, kind="stable")[:3]
        return [self._prototype.grown(genes) for genes in self._runs.champions[leaders]]

    def state(self) -> Mapping[str, Any]:
        return self._runs.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        self._runs.restore(state)


SEARCHES: dict[str, Callable[[Plan, Prototype, Objective, np.random.Generator], Search]] = {
    "cma": CmaSearch,
    "steady-state": SteadyStateSearch,
    "eant": EantSearch,
}
