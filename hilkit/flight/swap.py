"""The hot swap: a candidate is tested on the fitted model, settles in shadow, takes over and is watched."""

import math
from dataclasses import dataclass

import numpy as np

from hilkit.errors import InputError
from hilkit.flight.pilot import Pilot, Steps
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.sim.evaluate import fly_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import Array

TEST_VEHICLES = 256
TEST_STEPS = 600
SETTLING_STEPS = 20  # after a swap, before costs count

_START_STEPS = 100  # of a test, which a policy that has settled in shadow is spared
SHADOW_STEPS = 20
_PROBATION_STEPS, _REVIEW_STEPS = 300, 50
_WEATHER = 6.0  # gusts alone rarely raise the mean cost of n steps by a share of this over √n


@dataclass(frozen=True)
class Candidate:
    policy: Policy
    cost: float  # a step, as the fitted model predicts it
    incumbent_cost: float  # the same for the policy that it would replace


def settled_cost(policy: Policy | Network, vehicles: Array) -> float:
    """The mean cost of a step on an episode table once the start is over; infinite if any episode crashes."""
    try:
        network = policy.network if isinstance(policy, Policy) else policy
    except InputError:
        early, whole = (fly_episodes(policy, vehicles, steps, 1) for steps in (_START_STEPS, TEST_STEPS))
        before, after, crashed = early.returns, whole.returns, whole.crashed
    else:
        fleet = Fleet(vehicles)
        fleet.fly(network, _START_STEPS)
        before = fleet.returns
        fleet.fly(network, TEST_STEPS - _START_STEPS)
        after, crashed = fleet.returns, fleet.crashed
    return math.inf if crashed.any() else float((before - after).mean()) / (TEST_STEPS - _START_STEPS)


def vet(policy: Policy, incumbent: Policy | Network, vehicles: Array) -> Candidate:
    """Test a policy on vehicles drawn from the fit, gust for gust against the incumbent."""
    cost = settled_cost(policy, vehicles)
    if cost == math.inf:
        raise InputError(f"{policy.name} crashes on the fitted model")
    return Candidate(policy, cost, settled_cost(incumbent, vehicles))


def noise_cost(model: VehicleModel) -> float:
    """What sensor noise adds to the cost of a step as the pilot observes it."""
    sizes = (model.velocity_noise, model.position_noise, model.rate_noise, model.attitude_noise)
    return 3 * float(np.square(sizes).sum())


def note_prediction(pilot: Pilot, cost: float) -> None:
    """Let the first policy's predicted cost be supervision's yardstick, until that has been measured."""
    if pilot.active.policy is pilot.setup.policy and pilot.record.yardstick == math.inf:
        pilot.record.yardstick = cost + noise_cost(pilot.estimator.estimate.model)


def hand_to(pilot: Pilot, policy: Policy, kind: str = "swap", text: str = "") -> Steps[None]:
    """Let a policy settle in shadow and take over."""
    pilot.status = f"{policy.name} is settling in shadow"
    yield from pilot.load_into_shadow(policy)
    yield from pilot.wait(SHADOW_STEPS)
    pilot.swap(kind, text)


def bring_in(pilot: Pilot, candidate: Candidate, named: bool = False) -> Steps[float | None]:
    """Swap a candidate in, and back out if the guard steps in or it does worse than the incumbent would.

    A policy that the user `named` is not judged on its cost. Returns the cost of a step on probation,
    or None if it was rolled back or the conditions changed.
    """
    name, old = candidate.policy.name, pilot.active.name
    note_prediction(pilot, candidate.incumbent_cost)
    gain = f"{candidate.cost:.3g} a step where {old} has {candidate.incumbent_cost:.3g}"
    yield from hand_to(pilot, candidate.policy, text=f"{name} takes over, with a predicted cost of {gain}")
    pilot.status = f"{name} is on probation"
    cost, complaint = yield from _probation(pilot, math.inf if named else candidate.incumbent_cost)
    if complaint:
        pilot.swap("rollback", f"back to {old}: {name} {complaint}")
    yield from pilot.dismiss()
    return cost


def _probation(pilot: Pilot, allowed: float) -> Steps[tuple[float | None, str]]:
    """The active policy's cost a step, or None with a complaint if it has failed."""
    noise, changes = noise_cost(pilot.estimator.estimate.model), pilot.estimator.changes
    start, interventions, cost = pilot.step + SETTLING_STEPS, pilot.interventions, None
    for steps in range(_REVIEW_STEPS, _PROBATION_STEPS + 1, _REVIEW_STEPS):
        while pilot.step < start + steps:
            yield min(start + steps - pilot.step, 10)
            if pilot.interventions > interventions:
                return None, "was interrupted by the guard"
            if pilot.estimator.changes > changes and allowed < math.inf:
                return None, ""  # the prediction no longer holds; the strategy learns again, supervised
        cost = float(pilot.recent(steps).costs.mean()) - noise
        if cost + noise > (allowed + noise) * (1 + _WEATHER / math.sqrt(steps)):
            return None, f"cost {cost:.3g} a step"
    return cost, ""
