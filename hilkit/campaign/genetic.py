"""Many runs of the paper's GA on whole episodes, arranged to keep the kernel's lanes full.

Most children crash within seconds, and would leave their lane idle for ten minutes. So each child first
flies a short way, its run breeds again at once if it crashed, and the survivors of different runs then fly
whole episodes side by side. Every run sees exactly what it would see alone.
"""

import numpy as np

from hilkit.campaign.pieces import Arrays
from hilkit.evolve.steady_state import Settings, SteadyState
from hilkit.kernel.lanes import LANES
from hilkit.policy.network import Network
from hilkit.sim.rollout import rollout
from hilkit.state import EPISODE_STEPS, Array

MARKS = np.unique(np.geomspace(50, 100_000, 120).astype(int))  # evaluations at which the curve is kept

_SHORT_STEPS = 100
_MOST_SHORT_ROUNDS = 5  # before a block that is not full flies anyway


class _Runs:
    def __init__(self, prototype: Network, vehicles: Array, settings: Settings, seed: list[int]) -> None:
        self.prototype, self.episodes = prototype, vehicles.copy()
        self.generator = np.random.default_rng(seed)
        self.search = SteadyState(prototype.weights, len(vehicles), self.generator, settings)
        self.children = self.search.champions.copy()
        self.curve = np.full((len(vehicles), len(MARKS)), np.inf)
        self.idle = np.ones(len(vehicles), bool)  # still evolving, and without a child

    def breed(self) -> Array:
        runs = np.flatnonzero(self.idle)
        self.children[runs], self.idle[runs] = self.search.ask(runs), False
        self.episodes["seed"][runs] = self.generator.integers(2**53, size=len(runs))
        return runs

    def fly(self, runs: Array, steps: int) -> Array:
        """Fly the runs' children, and score those whose episode is over. Returns the other runs."""
        children, search = self.children[runs], self.search
        flown = rollout(self.prototype, self.episodes[runs], weights=children, steps=steps, threads=1)
        over = flown.crashed | (steps == EPISODE_STEPS)
        scored = runs[over]
        search.tell(-flown.returns[over], scored)
        self.idle[np.intersect1d(scored, search.active)] = True
        marks = np.searchsorted(MARKS[:-1], search.evaluations[scored])
        self.curve[scored, marks] = search.champion_costs[scored]
        return runs[~over]


def evolve_runs(prototype: Network, vehicles: Array, settings: Settings, seed: list[int]) -> Arrays:
    """One run for each row of an episode table, with fresh gusts for every evaluation.

    Returns each run's champion's `weights` and `fitness`, its `evaluations`, and the `curve` of that fitness.
    """
    runs = _Runs(prototype, vehicles, settings, seed)
    for _ in range(settings.population):
        runs.fly(runs.breed(), EPISODE_STEPS)
    waiting, rounds = np.empty(0, int), 0
    while len(waiting) or runs.idle.any():
        if runs.idle.any():
            waiting, rounds = np.append(waiting, runs.fly(runs.breed(), _SHORT_STEPS)), rounds + 1
        overdue = rounds >= _MOST_SHORT_ROUNDS or not runs.idle.any()
        if count := len(waiting) // LANES * LANES or len(waiting) * overdue:
            runs.fly(waiting[:count], EPISODE_STEPS)
            waiting, rounds = waiting[count:], 0
    return {
        "weights": runs.search.champions.astype(np.float32),
        "fitness": runs.search.champion_costs,
        "evaluations": runs.search.evaluations,
        "curve": np.minimum.accumulate(runs.curve, axis=1),
    }
