"""How much latency the policies of a flight are known to stand, and whether they can fly a given aircraft."""

from collections.abc import Sequence
from dataclasses import dataclass

from hilkit.policy.info import Passed
from hilkit.policy.policy import Policy
from hilkit.sim.conditions import any_wind
from hilkit.sim.evaluate import evaluate
from hilkit.sim.vehicle import MAX_LATENCY, VehicleModel
from hilkit.state import ACTIONS, EPISODE_STEPS

EPISODES = 100
MAX_COST = 1.0 * EPISODE_STEPS  # about 1 m RMS: a policy that wanders or oscillates has not passed
_MUST_BE_MEASURED = ("p_drag", "q_drag", "r_drag", *(f"{name}_gain" for name in ACTIONS))
_LATENCY_SHARES = (1.0, 0.5, 0.25)


@dataclass(frozen=True)
class Clearance:
    latency: float  # s of link latency that every policy was checked for
    weakest: str  # the policy that sets it
    objections: tuple[str, ...] = ()  # to flying this aircraft at all
    # The least link latency that they were all checked for, and by whom: one that counts on a delay can
    # crash without it.
    floor: tuple[float, str] = (0.0, "")


def recorded_clearance(policies: Sequence[Policy], servo_latency: float = 0.0) -> Clearance:
    """From the tests that the policies' files say they passed: of each, the one with the most latency."""
    untested = Passed("none", 0.0, 0, 0.0)
    tests = [
        (max(policy.info.passed, key=lambda test: test.max_latency, default=untested), policy.name)
        for policy in policies
    ]
    most, weakest = min((test.max_latency, name) for test, name in tests)
    least, neediest = max((test.min_latency, name) for test, name in tests)
    return Clearance(most, weakest, floor=(least - servo_latency, neediest))


def objections_to(model: VehicleModel) -> list[str]:
    """Why a vehicle file cannot vouch for any policy."""
    guessed = ", ".join(name for name in model.assumed if name in _MUST_BE_MEASURED)
    return [f"in the --vehicle file, {guessed} is assumed; fit a livelier flight"] if guessed else []


def clearance_on(model: VehicleModel | None, policies: Sequence[Policy]) -> Clearance:
    """For a real aircraft: each policy also flies its vehicle file now, in any wind up to 5 m/s and with any
    link latency from none up."""
    recorded = recorded_clearance(policies)
    if model is None:
        objection = "there is no --vehicle file; make one from this flight's .tlog with hilkit fit"
        return Clearance(recorded.latency, recorded.weakest, (objection,))
    objections, limits = objections_to(model), [(recorded.latency, recorded.weakest)]
    for policy in {policy.onnx: policy for policy in policies}.values():
        latencies = (share * recorded.latency for share in _LATENCY_SHARES)
        limit = next((latency for latency in latencies if _passes(policy, model, latency)), None)
        if limit is None:
            objections.append(f"the policy {policy.name} fails on the --vehicle file; evolve one for it")
        else:
            limits.append((limit, policy.name))
    return Clearance(*min(limits), tuple(objections))


def _passes(policy: Policy, model: VehicleModel, link_latency: float) -> bool:
    low, high = model.span("latency")
    conditions = any_wind(model).varying(latency=(low, min(high + link_latency, MAX_LATENCY)))
    result = evaluate(policy, conditions, EPISODES, seed=0)
    return result.crashes == 0 and -result.mean_return < MAX_COST
