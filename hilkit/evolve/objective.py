"""What evolution minimises: a full episode's expected cost, estimated from a few short ones."""

from dataclasses import dataclass

import numpy as np

from hilkit.kernel.lanes import LANES
from hilkit.policy.network import Network
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.rollout import available_cores, on_threads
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
    shares: Array  # each episode's share of the cost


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

    def draw(self, count: int, generator: np.random.Generator) -> Trial:
        """Episodes across the model's uncertainty.

        Some lie at its corners, with every uncertain parameter at an end of its range. A crash that
        would take 100,000 ordinary episodes to meet is common there, and so is bred out.
        """
        episodes, shares = draw_episodes(self.model, count, generator), np.ones(count)
        if self.vehicles is not None:
            chosen = np.resize(generator.permutation(self.vehicles), count)
            chosen["seed"] = episodes["seed"]
            return Trial(chosen, shares / count)
        extremes = episodes[: count // _EXTREME_SHARE if self.model.uncertainty else 0]
        for name, span in sorted(self.model.uncertainty.items()):
            if name in CONSTANTS or name in ("wind_u", "wind_v", "latency"):
                extremes[name] = generator.choice(span, len(extremes))
        shares[: len(extremes)] = _EXTREME_WEIGHT
        return Trial(episodes, shares / shares.sum())

    def costs(self, network: Network, trial: Trial, weights: Array | None = None) -> Array:
        """The cost of each row of `weights` [candidates, links], or [1] of the network's own."""
        count = 1 if weights is None else len(weights)
        each = None if weights is None else np.repeat(weights, len(trial.episodes), axis=0)
        costs = self.episode_costs(network, np.tile(trial.episodes, count), each)
        return (costs.reshape(count, -1) * trial.shares).sum(axis=1)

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
