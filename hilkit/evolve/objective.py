"""What evolution minimises: a full episode's expected cost, estimated from a few short ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hilkit.kernel.lanes import LANES
from hilkit.policy.network import Network
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.rollout import available_cores, on_threads, rollout
from hilkit.sim.vehicle import CONSTANTS, VehicleModel
from hilkit.state import EPISODE_STEPS, Array

_EXTREME_SHARE = 4  # one episode in this many is extreme
_EXTREME_WEIGHT = 0.05  # beside an ordinary episode's 1: little in a good hover, and vast in a crash
_START_SHARE = 4  # the first quarter of a short episode counts once; the rest stands for all that follows
_LEAST_STEPS_A_THREAD = 30_000  # less work than this is not worth a thread
_MOST_BLOCKS_A_TASK = 64


@dataclass(frozen=True, eq=False)
class Trial:
    """The episodes that every candidate of a generation flies, gust for gust."""

    episodes: Array
    emphasis: Array  # the weight of each in the cost

    def including(self, extremes: Array) -> Self:
        emphasis = np.append(self.emphasis, np.full(len(extremes), _EXTREME_WEIGHT))
        return replace(self, episodes=np.concatenate([self.episodes, extremes]), emphasis=emphasis)

    def means(self, costs: Array) -> Array:
        """Each candidate's cost, from those of its episodes in a row."""
        return (costs.reshape(-1, len(self.episodes)) * self.emphasis).sum(axis=1) / self.emphasis.sum()


@dataclass(frozen=True, eq=False)
class Objective:
    model: VehicleModel
    steps: int = EPISODE_STEPS
    threads: int | None = None
    # An episode table to draw from in place of the model's ranges, which cannot express correlations.
    vehicles: Array | None = None

    @property
    def uncertain(self) -> bool:
        return self.vehicles is not None or bool(self.model.uncertainty)

    def ordinary(self, count: int, generator: np.random.Generator) -> Array:
        """An episode table from across the uncertainty."""
        episodes = draw_episodes(self.model, count, generator)
        if self.vehicles is None:
            return episodes
        chosen = np.resize(generator.permutation(self.vehicles), count)
        chosen["seed"] = episodes["seed"]
        return chosen

    def extreme(self, count: int, generator: np.random.Generator) -> Array:
        """Episodes with the wind, the latency and every constant at an end of its range.

        A crash that would take 100,000 ordinary episodes to meet is common among these.
        """
        episodes = self.ordinary(count, generator)
        for name, span in sorted(self.model.uncertainty.items()):
            if self.vehicles is None and name in (*CONSTANTS, "wind_u", "wind_v", "latency"):
                episodes[name] = generator.choice(span, count)
        return episodes

    def draw(self, count: int, generator: np.random.Generator) -> Trial:
        boxed = self.vehicles is None and self.model.uncertainty
        extremes = count // _EXTREME_SHARE if boxed else 0
        trial = Trial(self.ordinary(count - extremes, generator), np.ones(count - extremes))
        return trial.including(self.extreme(extremes, generator))

    def find_crashes(self, network: Network, count: int, generator: np.random.Generator) -> Array:
        """Those of some fresh extreme episodes in which the network crashes."""
        episodes = self.extreme(count, generator)
        return episodes[rollout(network, episodes, steps=self.steps, threads=self.threads).crashed]

    def costs(self, network: Network, trial: Trial, weights: Array | None = None) -> Array:
        """The cost of each row of `weights` [candidates, links], or [1] of the network's own."""
        count = 1 if weights is None else len(weights)
        each = None if weights is None else np.repeat(weights, len(trial.episodes), axis=0)
        return trial.means(self.episode_costs(network, np.tile(trial.episodes, count), each))

    def episode_costs(self, network: Network, episodes: Array, weights: Array | None) -> Array:
        """The cost of each episode, drawn out to full length. A crash costs what the benchmark says."""
        start = self.steps // _START_SHARE

        def fly(part: slice) -> Array:
            fleet, own = Fleet(episodes[part]), None if weights is None else weights[part]
            fleet.fly(network, start, own)
            early = -fleet.returns
            fleet.fly(network, self.steps - start, own)
            total = -fleet.returns
            stretched = early + (total - early) * (EPISODE_STEPS - start) / (self.steps - start)
            return np.where(fleet.crashed, total, stretched)

        blocks = -(-len(episodes) // LANES)
        worthwhile = len(episodes) * self.steps // _LEAST_STEPS_A_THREAD + 1
        threads = min(self.threads or available_cores(), blocks, worthwhile)
        size = LANES * min(-(-blocks // threads), _MOST_BLOCKS_A_TASK)
        parts = [slice(first, first + size) for first in range(0, len(episodes), size)]
        return np.concatenate(on_threads(fly, parts, threads))
