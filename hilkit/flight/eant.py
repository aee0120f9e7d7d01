"""`--adapt eant`: corrections to the policy fly short trials behind the guard, and the better ones stay."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from hilkit.errors import InputError
from hilkit.evolve.eant.correction import SIGNALS, TASK, VARIATION, correction_breeder, no_correction
from hilkit.evolve.eant.genome import Genome
from hilkit.evolve.eant.population import load_population, save_population
from hilkit.flight.crew import FlightCrew
from hilkit.flight.eant_breeding import Candidate, Order, Origin, breed, stepped
from hilkit.flight.eant_trials import Trials, Upset, Verdict
from hilkit.flight.pilot import FADE_STEPS, Pilot, Steps, Strategy
from hilkit.state import ACTIONS, PERIOD

POPULATION_FILE = "population.json"
MATURES = 8

_FIRST_SETTLING = 100  # ticks
_JOB_SECONDS = 2.0
_FREE_FAILURES = 8  # in a row, before the search begins to rest
_FIRST_REST, _LONGEST_REST = 200, 6000  # ticks
_REST_AFTER_CHANGE = 1200
_WORSENED = 2.5  # times the incumbent's usual cost
_MUTANTS_BETWEEN_TUNINGS = 3
_REACHES = (0.3, 3.0)

# A strategy starts afresh at each hand-over, but its population lasts as long as the flight.
_MATURES_OF: WeakKeyDictionary[Pilot, list[Genome]] = WeakKeyDictionary()


def eant_strategy(population: Path | None = None, screened: bool = True) -> Strategy:
    """The strategy, going on from a saved population if one is named.

    Unless `screened`, it makes no use of the fitted model.
    """
    genomes = load_population(population, TASK)[:MATURES] if population else []
    for genome in genomes:
        shape = genome.structure.inputs, genome.structure.outputs
        if shape != (len(SIGNALS), len(ACTIONS)) or len(genome) > VARIATION.max_genes:
            needs = f"{len(SIGNALS)} inputs, {len(ACTIONS)} outputs and at most {VARIATION.max_genes} genes"
            raise InputError(f"cannot fly the population in {population}: each genome must have {needs}")
    return partial(_adapt, genomes, screened)


def _adapt(ancestors: Sequence[Genome], screened: bool, pilot: Pilot) -> Steps[None]:
    return _Search(pilot, _MATURES_OF.setdefault(pilot, list(ancestors)), screened).run()


class _Search:
    def __init__(self, pilot: Pilot, matures: list[Genome], screened: bool) -> None:
        self.pilot, self.screened = pilot, screened
        self.trials = Trials(pilot)
        self.plain = self.incumbent = no_correction()
        self.matures = matures  # the promoted, newest first
        self.breeder = correction_breeder(pilot.random.spawn(1)[0], matures)
        self.waiting = [(genome, Origin.RECALLED) for genome in matures[:2]]
        self.candidates = self.promotions = 0
        self.failures = 0  # in a row
        self.tuning_due = 0  # the count of candidates at which to tune on the model again
        self.reach = 1.0
        self.usual_cost = math.inf

    def run(self) -> Steps[None]:
        self._keep_population()
        if self.pilot.active.policy is not self.pilot.setup.policy:
            self._return_to_base("the search starts again", FADE_STEPS)
        while True:
            try:
                self._show("measuring")
                yield from self.trials.measure_incumbent(_FIRST_SETTLING, new=True)
                self.usual_cost = self.trials.cost
                while True:
                    yield from self._try_one()
                    yield from self._rest()
            except Upset:
                self._roll_back()

    def _try_one(self) -> Steps[None]:
        pilot, trials = self.pilot, self.trials
        candidate = yield from self._breed()
        if candidate is None:
            self.failures += 1
            return
        genome, name = candidate.genome, candidate.policy.name
        trials.size = {"links": len(genome), "nodes": len(genome.structure.neurons)}
        text = f"{name}, {candidate.origin}, with {len(genome)} genes"
        pilot.event("candidate", text, **trials.size, predicted_gain=candidate.predicted_gain)
        self._show(f"trying {name}")
        pilot.shadow(candidate.policy, name, carry=True)
        verdict = yield from trials.judge(trusted=candidate.predicted_gain > 0)
        self._follow_up(candidate, verdict)
        if verdict is Verdict.BETTER:
            yield from self._promote(candidate)
        else:
            pilot.standby = None
            self.failures += 1

    def _breed(self) -> Steps[Candidate | None]:
        pilot, tune = self.pilot, self.candidates >= self.tuning_due
        self.candidates += 1
        self._show("breeding")
        order = Order(
            name=f"eant-{self.candidates}",
            base=pilot.setup.policy.network,
            breeder=self.breeder,
            incumbent=self.incumbent,
            population=(*self.matures, self.plain),
            flown=self.trials.latest,
            estimator=pilot.estimator if self.screened else None,
            tune=tune,
            reach=self.reach,
            waiting=tuple(self.waiting),
        )
        interventions = pilot.interventions
        result = yield from pilot.background(_JOB_SECONDS, breed, order)
        if pilot.interventions > interventions:
            raise Upset
        if result is None:
            return None
        candidate, self.breeder = result
        if tune:
            self.tuning_due = self.candidates + _MUTANTS_BETWEEN_TUNINGS
        self.waiting = self.waiting if candidate.origin is Origin.TUNED else self.waiting[1:]
        return candidate

    def _follow_up(self, candidate: Candidate, verdict: Verdict) -> None:
        """Make the most of a trial: go on along a good step, and turn a bad one round."""
        if candidate.origin in (Origin.TUNED, Origin.RECALLED):
            if verdict is Verdict.BETTER:
                self.waiting, self.tuning_due = [], 0
        elif verdict is Verdict.BETTER:
            self.waiting = [(stepped(self.incumbent, candidate.genome, 2.5), Origin.ONWARD)]
        elif candidate.origin in (Origin.MUTANT, Origin.SCREENED):
            if verdict is not Verdict.ALIKE and candidate.origin is Origin.MUTANT:
                self.waiting = [(stepped(self.incumbent, candidate.genome, -1), Origin.MIRRORED)]
            # A step too small to measure is as wasted as one that has to be aborted.
            change = {Verdict.ALIKE: 1.3, Verdict.WORSE: 1.0, Verdict.ABORTED: 0.7}[verdict]
            self.reach = min(max(self.reach * change, _REACHES[0]), _REACHES[1])

    def _promote(self, candidate: Candidate) -> Steps[None]:
        pilot, trials = self.pilot, self.trials
        cost = trials.cost * math.exp(-sum(trials.gains) / len(trials.gains))
        text = f"{candidate.policy.name} cost {cost:.3g} a step against {trials.cost:.3g} on fresh trials"
        pilot.event("promotion", text, **trials.size, cost=cost)
        pilot.swap("swap")
        self.incumbent, self.failures = candidate.genome, 0
        self.promotions += 1
        others = (genome for genome in self.matures if str(genome) != str(self.incumbent))
        self.matures[:] = [self.incumbent, *others][:MATURES]
        self._keep_population()
        self._show("measuring")
        yield from trials.measure_incumbent(new=True)
        pilot.standby = None
        self.usual_cost = trials.cost

    def _rest(self) -> Steps[None]:
        """Back off as failures mount, but start afresh as soon as the incumbent does worse than it did."""
        excess = self.failures - _FREE_FAILURES
        end = self.pilot.step + (min(_FIRST_REST * 2 ** min(excess, 10), _LONGEST_REST) if excess >= 0 else 0)
        changes = self.pilot.estimator.changes
        while not self._worsened() and self.pilot.step < end:
            if self.screened and self.pilot.estimator.changes > changes:
                # The new model may offer a gain. But a vehicle that the model misfits changes all the time.
                end, self.tuning_due = min(end, self.pilot.step + _REST_AFTER_CHANGE), 0
            self._show(f"resting {(end - self.pilot.step) * PERIOD:.0f} s")
            yield from self.trials.measure_incumbent(0)

    def _worsened(self) -> bool:
        cost = self.trials.cost
        if cost < _WORSENED * self.usual_cost:
            self.usual_cost += 0.2 * (cost - self.usual_cost)
            return False
        self.usual_cost = cost
        self._reopen(self.plain)
        return True

    def _reopen(self, rival: Genome) -> None:
        """Conditions have changed, so what earlier trials showed no longer counts."""
        self.failures = self.tuning_due = 0
        self.waiting = [] if rival is self.incumbent else [(rival, Origin.RECALLED)]

    def _roll_back(self) -> None:
        """A correction from which the guard had to take over must earn its place again."""
        pilot, deposed = self.pilot, self.incumbent
        if deposed is not self.plain:
            self._return_to_base("the guard stepped in", 0)
        pilot.standby, self.incumbent = None, self.plain
        self._reopen(deposed)

    def _return_to_base(self, reason: str, fade: int) -> None:
        base = self.pilot.setup.policy
        self.pilot.shadow(base, base.name, carry=True)
        self.pilot.swap("rollback", f"back to {base.name}, since {reason}", fade)

    def _keep_population(self) -> None:
        crew, genomes = self.pilot.crew, list(self.matures) or [self.plain]
        if isinstance(crew, FlightCrew) and crew.archive:  # mass trials keep no files
            crew.archive.save(POPULATION_FILE, partial(save_population, genomes, task=TASK))

    def _show(self, doing: str) -> None:
        trials = self.trials
        counts = f"{trials.flown} trials, {trials.aborted} aborted, {self.promotions} promoted"
        self.pilot.status = f"{doing}; {counts}; {len(self.incumbent)} genes"
