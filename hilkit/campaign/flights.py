"""Flies aircraft for many episodes each, under a fixed policy or under a strategy that learns.

An aircraft is a row of an episode table. Its episodes differ in their gusts and sensor noise, which are the
same whoever flies it.
"""

from dataclasses import dataclass

import numpy as np

from hilkit.campaign.pieces import Arrays
from hilkit.flight.adapt import Adaptation
from hilkit.flight.pilot import Setup
from hilkit.flight.trials import Trial
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.sim.evaluate import fly_episodes
from hilkit.sim.rollout import Outcomes, rollout
from hilkit.sim.rows import REMEMBERED_ACTIONS
from hilkit.state import EPISODE_STEPS, HOVER_ACTION, Array

EPISODE_EFFORT = 1e-4  # core-seconds in the batch kernel
LEARNING_EFFORT = 1.5  # core-seconds that a strategy spends on one aircraft


@dataclass(frozen=True)
class Learning:
    """A strategy as `hilkit fly` runs it: from a first policy, behind the guard."""

    adaptation: Adaptation
    policy: Policy
    fallback: Policy

    def setup(self, seed: int) -> Setup:
        return Setup(self.policy, self.fallback, self.adaptation.strategy(), seed=seed)


def episodes_of(aircraft: Array, count: int) -> Array:
    """The episode tables [aircraft, count]. The first episode is the row itself."""
    episodes = np.repeat(aircraft[:, None], count, axis=1)
    episodes["seed"][:, 1:] ^= np.random.default_rng(0).integers(2**53, size=count - 1, dtype=np.uint64)
    return episodes


def _scored(outcomes: Outcomes, shape: tuple[int, ...]) -> Arrays:
    return {"costs": -outcomes.returns.reshape(shape), "crashed": outcomes.crashed.reshape(shape)}


def fly_policy(policy: Policy | Network, aircraft: Array, stop: int, first: int = 0) -> Arrays:
    """`costs` and `crashed` [aircraft, stop - first]."""
    episodes = episodes_of(aircraft, stop)[:, first:]
    return _scored(fly_episodes(policy, episodes.ravel(), threads=1), episodes.shape)


def fly_weights(network: Network, weights: Array, aircraft: Array, stop: int, first: int = 0) -> Arrays:
    """As `fly_policy`, with a row of `weights` for each aircraft."""
    episodes = episodes_of(aircraft, stop)[:, first:]
    each = np.repeat(weights, stop - first, axis=0)
    return _scored(rollout(network, episodes.ravel(), weights=each, threads=1), episodes.shape)


def fly_learning(learning: Learning, aircraft: Array, count: int) -> Arrays:
    """As `fly_policy`, and for each aircraft the episodes `in_loop`, `swaps`, `interventions` and `wind`.

    What is learned carries over from episode to episode. After a whole episode in which neither strategy nor
    guard did anything, the policy that flew it flies the rest in the batch kernel.
    """
    flights = [_learn_and_fly(learning, aircraft[row : row + 1], count) for row in range(len(aircraft))]
    return {name: np.array([flight[name] for flight in flights]) for name in flights[0]}


def _learn_and_fly(learning: Learning, aircraft: Array, count: int) -> Arrays:
    episodes = episodes_of(aircraft, count)[0]
    costs, crashed = np.zeros(count), np.zeros(count, bool)
    trial = Trial(aircraft, learning.setup(int(aircraft["seed"][0])), count * EPISODE_STEPS)
    trial.fleet.horizon = EPISODE_STEPS
    pilot, events, flown, quiet = trial.pilot, trial.crew.events, 0, False
    while flown < count and not quiet:
        _begin_episode(trial, episodes[flown : flown + 1])
        start, known = pilot.step, len(events)
        trial.fly(start + EPISODE_STEPS)
        costs[flown], crashed[flown] = trial.costs[start : pilot.step].sum(), trial.crashed
        quiet = len(events) == known and not trial.crashed
        flown += 1
    if flown < count:
        rest = fly_policy(trial.network, aircraft, count, flown)
        costs[flown:], crashed[flown:] = rest["costs"][0], rest["crashed"][0]
    return {
        "costs": costs,
        "crashed": crashed,
        "in_loop": np.array(flown),
        "swaps": np.array(sum(kind == "swap" for _, kind, _ in events)),
        "interventions": np.array(pilot.interventions),
        "wind": np.array(pilot.wind.estimate.wind),
    }


def _begin_episode(trial: Trial, episode: Array) -> None:
    """Put the helicopter back at rest. The strategy and the fits go on, unless a crash ended the strategy."""
    pilot, crashed = trial.pilot, trial.crashed
    trial.fleet.restart([0], episode)
    if not pilot.step:
        return
    pilot.wind.gap()
    pilot.estimator.gap()
    if crashed:
        pilot.take_over()
    for seat in filter(None, (pilot.active, pilot.standby, pilot.fallback)):
        seat.state[:] = 0
    pilot.now["sent"] = HOVER_ACTION * REMEMBERED_ACTIONS
