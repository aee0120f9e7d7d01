"""The model-based strategies of Koppejan and Whiteson: fit a model, evolve a policy on it, fly that."""

from dataclasses import dataclass, replace

import numpy as np

from hilkit.evolve.plan import Plan
from hilkit.evolve.run import evolve
from hilkit.flight.pilot import Pilot, Steps
from hilkit.flight.supervision import MOST_STRIKES, supervised
from hilkit.flight.swap import TEST_VEHICLES, Candidate, bring_in, vet
from hilkit.policy.info import Passed, PolicyInfo
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.vehicle import MAX_LATENCY, PARAMETERS, SUBSTEP, VehicleModel
from hilkit.state import ACTIONS, EPISODE_STEPS, GRAVITY, PERIOD, Array

_EVOLVING_SECONDS = 1.0  # what a job is taken to last on a simulated clock
_VEHICLES = 512  # drawn from the fit to evolve on
_WEATHER = 0.25  # gusts put the cost of a probation within about this share of its prediction
_LEAST_GAIN = 0.02  # a swap must promise this share
_EXCITATION = np.array([0.02, 0.02, 0.01, 0.02])  # the rudder has twice the others' effect
_COARSE_SECONDS, _COARSE_GAIN, _COARSE_LATENCY = 4.0, 0.25, 0.045  # s of data, 95% half width, s
_QUIET_STEPS = 50  # before exciting, since the start or a change excites too
_MOST_EXCITED_STEPS = 600  # for one fit
_MARGIN_SUBSTEPS, _MARGIN_GAIN = 4, 0.15  # for each degree of caution
_POLL_STEPS = 10
_SETTLED_SECONDS = 60.0  # of data, below which a fit is refined even if its policy does as predicted
_SENSORS = tuple(name for name, about in PARAMETERS.items() if about["section"] == "sensors")


def evolve_candidate(
    model: VehicleModel, vehicles: Array, incumbent: Policy | Network, plan: Plan, name: str
) -> Candidate:
    """The learner's job: evolve on some of the vehicles, and test on the others."""
    evolution = evolve(model, plan, vehicles=vehicles[TEST_VEHICLES:], threads=1)
    tested = vet(Policy.from_network(evolution.network, name), incumbent, vehicles[:TEST_VEHICLES])
    latencies = vehicles["latency"][:TEST_VEHICLES].tolist()
    passed = Passed(model.name, max(latencies), TEST_VEHICLES, -tested.cost * EPISODE_STEPS, min(latencies))
    info = PolicyInfo(f"{evolution.method}, in flight", (passed,))
    return replace(tested, policy=Policy.from_network(evolution.network, name, info))


def _add_margins(vehicles: Array, caution: int, generator: np.random.Generator) -> None:
    """Spread an episode table's latencies and gains further than the fit does."""
    # Less latency matters as much as more: a stack's rate loop adds lag that the collective does not have.
    most = caution * _MARGIN_SUBSTEPS
    shift = SUBSTEP * generator.integers(-most, most + 1, size=len(vehicles))
    vehicles["latency"] = np.clip(vehicles["latency"] + shift, 0, MAX_LATENCY)
    for action in ACTIONS:
        factor = 1 + caution * _MARGIN_GAIN * generator.uniform(-1, 1, len(vehicles))
        vehicles[f"{action}_gain"] *= factor
        if action == "collective":  # the command that hovers stays what it was
            vehicles["collective_offset"] += GRAVITY / vehicles["collective_gain"] * (1 - factor)


def warm_up() -> None:
    """A job that makes the learner load what `evolve_candidate` needs, while the fit is still forming."""
    model = VehicleModel().varying(latency=(0.0, 0.01))
    evolve(model, Plan(evaluations=32, steps=8, final_episodes=0), threads=1)


@dataclass(frozen=True)
class ModelBased:
    """With `complete` the whole model is fitted; otherwise only the wind, on the prior's constants.

    One-shot learning evolves once. Incremental learning evolves again on more data until the policy does
    as well as its model predicts. Both start over when the wind or the vehicle changes.
    """

    complete: bool = True
    incremental: bool = True
    evaluations: int = 640
    # Allowance for what the model lacks, such as a flight stack's own loops. Each mishap adds one.
    caution: int = 0

    def __call__(self, pilot: Pilot) -> Steps[None]:
        if not pilot.crew.simulated_delays:
            pilot.crew.submit(warm_up)
        yield from supervised(pilot, lambda strikes: self._keep_learning(pilot, self.caution + strikes))

    def _keep_learning(self, pilot: Pilot, caution: int) -> Steps[None]:
        as_predicted = True
        while True:
            yield from self._await_fit(pilot, exacting=caution > 0 or not (as_predicted and self.incremental))
            changes, seconds = pilot.estimator.changes, pilot.estimator.estimate.seconds
            before, swaps = pilot.active, pilot.swaps
            as_predicted = yield from self._learn(pilot, caution)
            if as_predicted and (seconds >= _SETTLED_SECONDS or not self.incremental):
                pilot.status, more = "learning has stopped until something changes", np.inf
            else:
                wait = max(2 * seconds, _SETTLED_SECONDS - seconds if as_predicted else 10)
                pilot.status, more = "gathering more data", pilot.step + wait / PERIOD
            if pilot.swaps > swaps and pilot.active is before:  # it was rolled back
                caution = min(caution + 1, MOST_STRIKES)
            interventions = pilot.interventions
            while pilot.step < more and pilot.estimator.changes == changes:
                yield _POLL_STEPS
                if pilot.interventions > interventions:
                    more, interventions = min(more, pilot.step + 100), pilot.interventions

    def _await_fit(self, pilot: Pilot, exacting: bool) -> Steps[None]:
        """Wait for a valid fit, with excitation for a bounded time on the axes that need it."""
        start = pilot.step
        try:
            while not self._is_valid(pilot, exacting):
                pilot.status = f"identifying the {'vehicle' if self.complete else 'wind'}"
                allowed = self.complete and 0 <= pilot.step - start - _QUIET_STEPS < _MOST_EXCITED_STEPS
                pilot.excite(_EXCITATION * pilot.estimator.estimate.wants_excitation * allowed)
                yield _POLL_STEPS
        finally:
            pilot.excite(0.0)

    def _is_valid(self, pilot: Pilot, exacting: bool) -> bool:
        """A policy is evolved across the fit's uncertainty and finds its own trim, so a coarse fit serves
        one that can be improved later. Otherwise, and in the upset that follows a change, the estimator's
        own, narrower test applies."""
        estimate = pilot.estimator.estimate
        if not (exacting or estimate.changes) and estimate.seconds >= _COARSE_SECONDS:
            model = estimate.model
            gains = (f"{action}_gain" for action in ACTIONS)
            doubt = max(np.ptp(model.span(gain)) / 2 / abs(getattr(model, gain)) for gain in gains)
            if doubt <= _COARSE_GAIN and np.ptp(model.span("latency")) <= _COARSE_LATENCY:
                return True
        return estimate.valid if self.complete else pilot.wind.estimate.valid

    def _fitted(self, pilot: Pilot) -> tuple[VehicleModel, Array]:
        """The model, and vehicles drawn across its uncertainty."""
        fitted, count = pilot.estimator.estimate.model, _VEHICLES + TEST_VEHICLES
        if self.complete:
            return fitted, pilot.estimator.draw(count, pilot.random)
        wind = pilot.wind.estimate
        winds = dict(zip(("wind_u", "wind_v"), wind.wind, strict=True))
        spans = {
            name: (mean - 2 * sd, mean + 2 * sd)
            for (name, mean), sd in zip(winds.items(), wind.deviation, strict=True)
        }
        link = {name: getattr(fitted, name) for name in ("latency", *_SENSORS)}
        model = pilot.setup.prior.fixing(**winds, **link).varying(**spans, latency=fitted.span("latency"))
        return replace(model, name="wind fitted in flight"), draw_episodes(model, count, pilot.random)

    def _learn(self, pilot: Pilot, caution: int) -> Steps[bool]:
        """Evolve on the present fit and swap if that pays. Returns whether learning may stop."""
        model, vehicles = self._fitted(pilot)
        pilot.crew.keep_model(model)
        _add_margins(vehicles, caution, pilot.random)
        pilot.status, changes = "evolving a policy for the fitted model", pilot.estimator.changes
        plan = Plan(evaluations=self.evaluations, seed=int(pilot.random.integers(2**31)), final_episodes=0)
        name = f"evolved-at-{pilot.step * PERIOD:.0f}s"
        arguments = (model, vehicles, pilot.active.policy, plan, name)
        candidate = yield from pilot.background(_EVOLVING_SECONDS, evolve_candidate, *arguments)
        if candidate is None or pilot.estimator.changes > changes:
            return False
        if candidate.cost > (1 - _LEAST_GAIN) * candidate.incumbent_cost:
            pilot.event("candidate", f"{name} is no better than {pilot.active.name}, which flies on")
            return True
        cost = yield from bring_in(pilot, candidate)
        return cost is not None and (cost <= (1 + _WEATHER) * candidate.cost or not self.incremental)
