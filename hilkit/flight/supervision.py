"""Watches over whatever a strategy has swapped in, for as long as it flies."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from hilkit.flight.pilot import NEVER, Pilot, Result, Steps
from hilkit.flight.swap import hand_to
from hilkit.state import Array

MOST_STRIKES = 3

_POLL_STEPS = 10
_WINDOW_STEPS = 150
_START_STEPS = 30  # of the first policy, which are no measure of it
_RELAPSE_STEPS = 300  # two interventions this close retire a policy
_UPSET_STEPS, _EXCUSE_STEPS = 100, 300  # not judged after a change; and between two such excuses
_WORSE = 1.25  # times the first policy's mean cost, which a median cost must stay under
_FORGIVING_STEPS = 6000  # without a mishap, after which earlier ones no longer count


def beside(pilot: Pilot, work: Steps[None], search: Steps[Result]) -> Steps[Result]:
    """Drive two generators, each at its own times, until `search` returns. Then close `work`."""
    work_due = search_due = pilot.step
    interventions = pilot.interventions
    with closing(work), closing(search):
        while True:
            intervened, interventions = pilot.interventions > interventions, pilot.interventions
            if intervened or pilot.step >= work_due:
                work_due = pilot.step + next(work, NEVER)
            if intervened or pilot.step >= search_due:
                try:
                    search_due = pilot.step + next(search)
                except StopIteration as found:
                    return found.value
            yield min(work_due, search_due) - pilot.step


def _unsteadiness(pilot: Pilot, ticks: int) -> Array:
    """Each tick's cost without that of the attitude, which the wind dictates."""
    return np.square(pilot.recent(ticks).observations[:, :9]).sum(axis=1)


def mishap(pilot: Pilot) -> Steps[str]:
    """Return why, once a policy that was swapped in has shown itself worse than the first one."""
    flying, since, interrupted = pilot.active, pilot.step, -NEVER
    excused = -NEVER
    while True:
        interventions, changes = pilot.interventions, pilot.estimator.changes
        yield _POLL_STEPS
        # A change upsets any policy for a while. An oscillation looks like change after change.
        if pilot.estimator.changes > changes and pilot.step - excused > _EXCUSE_STEPS:
            since = excused = pilot.step + _UPSET_STEPS
        if pilot.active is not flying:
            flying, since, interrupted = pilot.active, pilot.step, -NEVER
        if flying.policy is pilot.setup.policy:
            ticks = min(pilot.step - since - _START_STEPS, 2 * _WINDOW_STEPS)
            if ticks >= _WINDOW_STEPS:  # a shorter stretch may have been a lull
                pilot.record.yardstick = _unsteadiness(pilot, ticks).mean()
        elif pilot.interventions > interventions:
            if pilot.step - interrupted < _RELAPSE_STEPS:
                return f"the guard keeps interrupting {flying.name}"
            interrupted = pilot.step
        elif pilot.step - since >= _WINDOW_STEPS:
            unsteadiness = np.median(_unsteadiness(pilot, _WINDOW_STEPS))
            if unsteadiness > _WORSE * pilot.record.yardstick:
                return f"{flying.name} hovers worse"


def retire(pilot: Pilot, reason: str) -> Steps[None]:
    """Go back to the first policy."""
    first = pilot.setup.policy
    yield from hand_to(pilot, first, "rollback", f"back to {first.name}: {reason}")
    yield from pilot.dismiss()


def supervised(pilot: Pilot, learn: Callable[[int], Steps[None]]) -> Steps[None]:
    """Run `learn(strikes)`. After a mishap, retire its policy and start again with one more strike.

    A policy that suits its model can still oscillate on a vehicle that the model does not describe. That
    also spoils the fit, so the strategy itself may never find a way out.
    """
    record = pilot.record
    while record.strikes < MOST_STRIKES:
        start = pilot.step
        reason = yield from beside(pilot, learn(record.strikes), mishap(pilot))
        record.strikes = 1 if pilot.step - start > _FORGIVING_STEPS else record.strikes + 1
        yield from retire(pilot, reason)
    pilot.status = "learning has stopped: the model does not describe this vehicle"
    pilot.event("learner", pilot.status)
