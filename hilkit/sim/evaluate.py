"""Scores a policy over many episodes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hilkit.errors import InputError
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.policy.runner import PolicyRunner
from hilkit.sim.conditions import BENCHMARK, draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.rollout import Outcomes, joined, on_threads, outcomes_of, rollout
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import EPISODE_STEPS, HOVER_ACTION, Array

MAX_EPISODES = 10_000_000
_BATCH = 2048  # episodes drawn and flown at once, which bounds memory
_RUNNER_BATCH = 256


@dataclass(frozen=True)
class Evaluation:
    outcomes: Outcomes

    @property
    def episodes(self) -> int:
        return len(self.outcomes.returns)

    @property
    def crashes(self) -> int:
        return int(self.outcomes.crashed.sum())

    @property
    def mean_return(self) -> float:
        return float(self.outcomes.returns.mean())

    @property
    def median_return(self) -> float:
        return float(np.median(self.outcomes.returns))

    @property
    def std_return(self) -> float:
        return float(self.outcomes.returns.std(ddof=1)) if self.episodes > 1 else 0.0

    @property
    def mean_error(self) -> float:
        """Half the width of the mean's 95% interval."""
        return 1.96 * self.std_return / math.sqrt(self.episodes)

    @property
    def crash_rate_bound(self) -> float:
        """With 95% confidence the crash rate is below this (Clopper-Pearson, one-sided)."""
        from scipy.special import betaincinv

        survived = self.episodes - self.crashes
        return float(betaincinv(self.crashes + 1, survived, 0.95)) if survived else 1.0


def _fly_file(policy: Policy, episodes: Array, steps: int) -> Outcomes:
    """Fly an ONNX graph that is no network of ours, with onnxruntime choosing each action."""
    fleet = Fleet(episodes, horizon=max(steps, EPISODE_STEPS))
    runner = PolicyRunner(policy, fleet.count)
    actions = np.tile(HOVER_ACTION, (fleet.count, 1))
    for _ in range(steps):
        actions = runner.act_batch(fleet.observations, actions)
        fleet.step(actions)
        if fleet.crashed.all():
            break
    return outcomes_of(fleet)


def fly_episodes(
    policy: Policy | Network, episodes: Array, steps: int = EPISODE_STEPS, threads: int | None = None
) -> Outcomes:
    """Fly an episode table with any policy: in the kernel if it can run there, or else by onnxruntime."""
    if isinstance(policy, Policy):
        file = policy
        try:
            policy = file.network
        except InputError:
            parts = [
                episodes[start : start + _RUNNER_BATCH] for start in range(0, len(episodes), _RUNNER_BATCH)
            ]
            return joined(on_threads(lambda part: _fly_file(file, part, steps), parts, threads))
    return rollout(policy, episodes, steps=steps, threads=threads)


def evaluate_in_batches(
    policy: Policy | Network,
    model: VehicleModel = BENCHMARK,
    episodes: int = 1000,
    seed: int | None = 0,
    *,
    steps: int = EPISODE_STEPS,
    threads: int | None = None,
) -> Iterator[Outcomes]:
    """The outcomes of `evaluate`, a batch at a time, for callers that may stop early."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"the number of episodes must be from 1 to {MAX_EPISODES:,}, not {episodes:,}")
    generator = np.random.default_rng(seed)
    for done in range(0, episodes, _BATCH):
        yield fly_episodes(
            policy, draw_episodes(model, min(_BATCH, episodes - done), generator), steps, threads
        )


def evaluate(
    policy: Policy | Network,
    model: VehicleModel = BENCHMARK,
    episodes: int = 1000,
    seed: int | None = 0,
    *,
    steps: int = EPISODE_STEPS,
    threads: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Evaluation:
    """Fly the episodes that `draw_episodes(model, episodes, seed)` gives."""
    parts = []
    for part in evaluate_in_batches(policy, model, episodes, seed, steps=steps, threads=threads):
        parts.append(part)
        progress(min(len(parts) * _BATCH / episodes, 1.0))
    return Evaluation(joined(parts))
