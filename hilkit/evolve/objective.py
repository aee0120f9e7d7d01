"""What evolution minimises: a full episode's expected cost, estimated from a few short ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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


class Trial(NamedTuple):
    """The episodes that every candidate of a generation flies, gust for gust."""

    episodes: Array
    shares: Array  # each episode's share of the cost


@dataclass(frozen=True)
class Objective:
    model: VehicleModel
    steps: int = EPISODE_STEPS
    threads: int | None = None

    def draw(self, count: int, generator: np.random.Generator) -> Trial:
        """Episodes across the model's uncertainty.

        Some lie at its corners, with every uncertain parameter at an end of its range. A crash that
        would take 100,000 ordinary episodes to meet is common there, and so is bred out.
        """
        episodes, shares = draw_episodes(self.model, count, generator), np.ones(count)
        extremes = episodes[: count // _EXTREME_SHARE if self.model.uncertainty else 0]
        for name, span in sorted(self.model.uncertainty.items()):
            if name in CONSTANTS or name in ("wind_u", "wind_v", "latency"):
                extremes[name] = generator.choice(span, len(extremes))
        shares[: len(extremes)] = _EXTREME_WEIGHT
        return Trial(episodes, shares / shares.sum())

    def costs(self, network: Network, trial: Trial, weights: Array | None = None) -> Array:
        """The cost of each row of `weights` [candidates, links], or [1] of the network's own."""
        candidates = network.weights[None] if weights is None else weights
        work = len(candidates) * len(trial.episodes) * self.steps
        threads = min(self.threads or available_cores(), len(candidates), work // _LEAST_STEPS_A_THREAD + 1)

        def fly(part: Array) -> Array:
            each = None if weights is None else np.repeat(part, len(trial.episodes), axis=0)
            costs = self.episode_costs(network, np.tile(trial.episodes, len(part)), each)
            return (costs.reshape(len(part), -1) * trial.shares).sum(axis=1)

        return np.concatenate(on_threads(fly, np.array_split(candidates, threads), threads))

    def episode_costs(self, network: Network, episodes: Array, weights: Array | None) -> Array:
        """The cost of each episode, drawn out to full length. A crash costs what the benchmark says."""
        fleet, start = Fleet(episodes), self.steps // _START_SHARE
        fleet.fly(network, start, weights)
        early = -fleet.returns
        fleet.fly(network, self.steps - start, weights)
        total = -fleet.returns
        stretched = early + (total - early) * (EPISODE_STEPS - start) / (self.steps - start)
        return np.where(fleet.crashed, total, stretched)
