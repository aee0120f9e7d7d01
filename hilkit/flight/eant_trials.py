"""Short trials of a candidate, in turn with the incumbent so that weather is not taken for skill."""

import math
from collections import deque
from enum import Enum, auto

import numpy as np

from hilkit.evolve.eant.estimate import sequential_bound
from hilkit.flight.pilot import FADE_STEPS, Pilot, Steps

SETTLING, SCORED = 40, 100  # ticks of a trial
_GLANCE = 10  # ticks between looks at a trial's cost
_ABORT_COST = 3.0  # times what the whole trial would have cost the incumbent
_USUAL_SPREAD = 0.3  # of the logarithm of the ratio of two trials' costs
_FIRST_PAIRS, _FIRST_ALPHA = 4, 0.2
_FRESH_PAIRS, _FRESH_ALPHA = 8, 0.05
_LEAST_GAIN = 0.03  # a logarithm of a ratio of costs


class Verdict(Enum):
    BETTER = auto()
    ALIKE = auto()
    WORSE = auto()
    ABORTED = auto()


class Upset(Exception):
    """The guard had to take over from the incumbent."""


class Trials:
    """Flies the pilot's active policy as the incumbent, and its standby as the candidate."""

    def __init__(self, pilot: Pilot) -> None:
        self.pilot = pilot
        self.latest = pilot.recent(0)  # the incumbent's latest trial
        self.cost = 0.0  # of a step in it
        self.flown = self.aborted = 0
        self.size: dict[str, float] = {}  # the candidate's, for the log
        self.gains: list[float] = []  # the candidate's, in each pair of the test at hand
        self._changes = deque([_USUAL_SPREAD] * 5, maxlen=30)  # between the incumbent's trials

    def measure_incumbent(self, settling: int = SETTLING, new: bool = False) -> Steps[None]:
        before = self.cost
        yield from self.pilot.settle()
        stretch = yield from self.pilot.watch(settling + SCORED)
        if stretch.guarded:
            raise Upset
        self.latest = self.pilot.recent(SCORED)
        self.cost = float(self.latest.costs.mean()) + 1e-12
        if before and not new:
            self._changes.append(abs(math.log(self.cost / before)))

    def judge(self, trusted: bool) -> Steps[Verdict]:
        """Test the candidate, and then confirm a pass on fresh trials, which its luck so far cannot sway.

        Where the model predicts a gain, the candidate is `trusted`, and trials need only agree.
        """
        verdict = yield from self._test(_FIRST_PAIRS, _FIRST_ALPHA, 0.0 if trusted else 0.5)
        if verdict is Verdict.BETTER:
            verdict = yield from self._test(_FRESH_PAIRS, _FRESH_ALPHA, 0.0 if trusted else 1.0)
        return verdict

    def _test(self, pairs: int, alpha: float, errors: float) -> Steps[Verdict]:
        """Stop once the summed gain is clear. Failing that, want a mean of this many standard errors."""
        # The median size of a normal change is 0.674 of its deviation, and ignores a change of weather.
        spread = sorted(self._changes)[len(self._changes) // 2] / 0.674
        bound = sequential_bound(spread, pairs, alpha)
        self.gains = []
        while len(self.gains) < pairs:
            before = self.cost
            cost = yield from self._try_candidate()
            yield from self.measure_incumbent(SETTLING if cost else 2 * SETTLING)
            if cost is None:
                return Verdict.ABORTED
            self.gains.append(math.log(math.sqrt(before * self.cost) / cost))
            if sum(self.gains) > bound:
                return Verdict.BETTER
            if sum(self.gains) < -bound / 2:  # dropping a fair candidate costs less than flying a bad one
                return Verdict.WORSE
        wanted = max(_LEAST_GAIN, errors * spread / math.sqrt(pairs))
        return Verdict.BETTER if sum(self.gains) / pairs > wanted else Verdict.ALIKE

    def _try_candidate(self) -> Steps[float | None]:
        """The cost of a step once the candidate has settled, or None if its trial was aborted."""
        pilot, allowed = self.pilot, _ABORT_COST * self.cost * (SETTLING + SCORED)
        pilot.swap("switch")
        name, costs, problem = pilot.active.name, np.empty(0), ""
        self.flown += 1
        try:
            while len(costs) < SETTLING + SCORED and not problem:
                stretch = yield from pilot.watch(_GLANCE)
                costs = np.append(costs, stretch.costs)
                if stretch.guarded:
                    problem = "the guard stepped in"
                elif not costs.sum() < allowed:
                    problem = "it cost too much"
        finally:  # even if the strategy is ended, no unproven candidate is left flying
            pilot.swap("switch", fade=0 if problem else FADE_STEPS)
        cost = float(costs[0 if problem else SETTLING :].mean()) + 1e-12
        numbers = {**self.size, "cost": cost, "incumbent_cost": self.cost}
        if problem:
            self.aborted += 1
            pilot.event("abort", f"{name}: {problem}", **numbers)
            return None
        pilot.event("trial", f"{name} cost {cost:.3g} a step against {self.cost:.3g}", **numbers)
        return cost
