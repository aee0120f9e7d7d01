"""Whole episodes in bulk, on all cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from hilkit.kernel.lanes import LANES
from hilkit.policy.forward import forward
from hilkit.policy.network import Network
from hilkit.sim.fleet import Fleet
from hilkit.state import EPISODE_STEPS, HOVER_ACTION, Array

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_BLOCKS_A_TASK = 32  # small enough to share out evenly and to notice Ctrl-C soon


class Outcomes(NamedTuple):
    returns: Array  # [N]
    steps: Array  # [N]: steps flown, the one that crashed included
    crashed: Array  # [N]


class Recording(NamedTuple):
    observations: Array  # [N, steps, 12]
    actions: Array  # [N, steps, 4]: sent on that observation, excitation included
    outcomes: Outcomes


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int | None) -> list[Result]:
    """Map work that releases the GIL over items, in order."""
    workers = min(threads or available_cores(), len(items))
    if workers <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


def outcomes_of(fleet: Fleet) -> Outcomes:
    return Outcomes(fleet.returns, fleet.steps, fleet.crashed)


def joined(parts: Sequence[Outcomes]) -> Outcomes:
    return Outcomes(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def rollout(
    network: Network,
    episodes: Array,
    *,
    weights: Array | None = None,
    steps: int = EPISODE_STEPS,
    dtype: DTypeLike = np.float32,
    threads: int | None = None,
) -> Outcomes:
    """Fly every row of an episode table, with the network's weights or with its row of `weights`.

    A short run is the start of a full episode, so its crashes are charged up to step 6000.
    """
    if weights is not None and len(weights) != len(episodes):
        raise ValueError("there must be one row of weights for each episode")
    workers = threads or available_cores()
    blocks = max(-(-len(episodes) // LANES), 1)
    tasks = workers * -(-blocks // (workers * _MOST_BLOCKS_A_TASK))
    edges = np.unique(np.arange(tasks + 1) * blocks // tasks) * LANES

    def fly(part: slice) -> Outcomes:
        fleet = Fleet(episodes[part], dtype, max(steps, EPISODE_STEPS))
        fleet.fly(network, steps, None if weights is None else weights[part])
        return outcomes_of(fleet)

    return joined(on_threads(fly, list(map(slice, edges[:-1], edges[1:])), workers))


def record(network: Network, episodes: Array, steps: int, excitation: Array | None = None) -> Recording:
    """Fly in float64 and keep every step. `excitation` [N, steps, 4] is added to the policy's actions."""
    fleet = Fleet(episodes, np.float64, max(steps, EPISODE_STEPS))
    observations, actions = np.empty((fleet.count, steps, 12)), np.empty((fleet.count, steps, 4))
    sent, state = np.tile(HOVER_ACTION, (fleet.count, 1)), None
    for index in range(steps):
        observations[:, index] = fleet.observations
        outputs, state = forward(network, np.hstack([observations[:, index], sent]), state)
        sent = outputs.clip(-1, 1) + (0.0 if excitation is None else excitation[:, index])
        actions[:, index] = sent = sent.clip(-1, 1)
        fleet.step(sent)
    return Recording(observations, actions, outcomes_of(fleet))
