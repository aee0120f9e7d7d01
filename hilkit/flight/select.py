"""Choosing from a library of policies that were evolved beforehand."""

import math
from dataclasses import dataclass
from pathlib import Path

from hilkit.errors import InputError
from hilkit.flight.pilot import Pilot, Steps
from hilkit.flight.supervision import mishap, retire, supervised
from hilkit.flight.swap import (
    SETTLING_STEPS,
    TEST_VEHICLES,
    Candidate,
    bring_in,
    hand_to,
    note_prediction,
    settled_cost,
)
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy, load_policy
from hilkit.state import Array

MAX_LIBRARY = 200
_TESTING_SECONDS = 1.0  # what a job is taken to last on a simulated clock
_POLL_STEPS = 10


def load_library(folder: Path) -> tuple[Policy, ...]:
    """The ONNX files of a folder, by name."""
    try:
        paths = sorted(path for path in folder.iterdir() if is_policy_file(path))
    except OSError as error:
        raise InputError(f"cannot read the library {folder}: {error.strerror}") from None
    if not 1 <= len(paths) <= MAX_LIBRARY:
        raise InputError(f"the library {folder} has {len(paths)} ONNX files, but needs 1 to {MAX_LIBRARY}")
    return tuple(map(load_policy, paths))


def is_policy_file(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not path.name.startswith(".") and path.is_file()


def predicted_costs(policies: tuple[Policy | Network, ...], vehicles: Array) -> list[float]:
    return [settled_cost(policy, vehicles) for policy in policies]


def _predict(pilot: Pilot, library: tuple[Policy, ...]) -> Steps[list[float]]:
    """The costs of the library and then the active policy on the fitted model, once the wind is known."""
    costs = None
    while costs is None:
        pilot.status = "identifying the wind"
        yield _POLL_STEPS
        if pilot.wind.estimate.valid:
            pilot.status = "testing the library on the fitted model"
            pilot.crew.keep_model(pilot.estimator.estimate.model)
            arguments = ((*library, pilot.active.policy), pilot.estimator.draw(TEST_VEHICLES, pilot.random))
            costs = yield from pilot.background(_TESTING_SECONDS, predicted_costs, *arguments)
    return costs


@dataclass(frozen=True)
class SelectByTrial:
    """The winner of the 2008 competition: fly each policy for a while, and keep the cheapest.

    A policy that crashes on the fitted model is not flown, and one that the guard interrupts is out.
    """

    library: tuple[Policy, ...]
    trial_steps: int = 150

    def __call__(self, pilot: Pilot) -> Steps[None]:
        predicted = yield from _predict(pilot, self.library)
        note_prediction(pilot, predicted[-1])
        costs = {}
        for index, policy in enumerate(self.library):
            if predicted[index] == math.inf:
                pilot.event("refused", f"{policy.name} crashes on the fitted model")
                continue
            yield from pilot.settle()
            yield from hand_to(pilot, policy, text=f"trying {policy.name}")
            pilot.status = f"trying {policy.name}, {index + 1} of {len(self.library)}"
            stretch = yield from pilot.watch(SETTLING_STEPS + self.trial_steps)
            if stretch.guarded:
                pilot.swap("rollback", f"the guard interrupted {policy.name}")
            else:
                costs[index] = float(stretch.costs[SETTLING_STEPS:].mean())
                pilot.event("candidate", f"{policy.name} cost {costs[index]:.3g} a step", cost=costs[index])
        if costs and (best := self.library[min(costs, key=costs.__getitem__)]) is not pilot.active.policy:
            yield from hand_to(pilot, best, text=f"{best.name} did best")
        yield from pilot.dismiss()
        pilot.status = f"chose {pilot.active.name}"
        yield from retire(pilot, (yield from mishap(pilot)))
        pilot.status = ""


@dataclass(frozen=True)
class SelectByModel:
    """Fly only the policy that does best on the fitted model. It chooses again as the fit sharpens."""

    library: tuple[Policy, ...]

    def __call__(self, pilot: Pilot) -> Steps[None]:
        return supervised(pilot, lambda strikes: self._keep_choosing(pilot))

    def _keep_choosing(self, pilot: Pilot) -> Steps[None]:
        library = self.library
        while library:
            changes = pilot.estimator.changes
            *costs, incumbent = yield from _predict(pilot, library)
            best = library[costs.index(min(costs))]
            if min(costs) < incumbent:
                yield from bring_in(pilot, Candidate(best, min(costs), incumbent))
                if pilot.active.policy is not best:
                    library = tuple(policy for policy in library if policy is not best)
            pilot.status, again = f"chose {pilot.active.name}", 3 * pilot.step
            while pilot.step < again and pilot.estimator.changes == changes:
                yield _POLL_STEPS
