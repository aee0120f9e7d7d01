"""A whole evolution: search, validation, checkpoints and the final score.

The search, the validation that picks the champion and the final score each fly seeds of their own.
"""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hilkit.errors import InputError
from hilkit.evolve.checkpoint import network_from_record, network_record, opened_checkpoint, save_checkpoint
from hilkit.evolve.floor import mean_floor
from hilkit.evolve.objective import Objective
from hilkit.evolve.plan import Plan, first_prototype
from hilkit.evolve.prototype import Prototype
from hilkit.evolve.searches import SEARCHES
from hilkit.policy.info import Passed, PolicyInfo
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.sim.evaluate import Evaluation
from hilkit.sim.rollout import Outcomes, joined, rollout
from hilkit.sim.vehicle import PARAMETERS, VehicleModel
from hilkit.state import EPISODE_STEPS, Array

_SEARCH, _VALIDATION, _FINAL = 1, 2, 3  # streams of one seed
_FINAL_BATCH = 4096  # episodes flown between chances to stop
_CHECKPOINT_PERIOD = 1.0  # s, at least
_CHECKPOINT_SHARE = 0.05  # of the time, at most


class Review(NamedTuple):
    """A point of the learning curve. Scores are returns on the validation episodes."""

    evaluations: int
    score: float
    best: float


class Progress(NamedTuple):
    share: float
    evaluations: int
    best: float


@dataclass(frozen=True)
class Evolution:
    network: Network  # the champion, which is the start if nothing beat that
    model: VehicleModel
    plan: Plan  # with its defaults filled in
    curve: tuple[Review, ...]
    score: Evaluation | None  # on the final episodes
    floor: float | None  # the least mean cost of those episodes, where that is known
    passed: tuple[Passed, ...]  # those episodes as a test, unless one crashed
    finished: bool  # or else stopped early
    resumed_at: int  # evaluations that came from a checkpoint

    @property
    def method(self) -> str:
        plan = self.plan
        start = plan.start if isinstance(plan.start, str) else "a given network"
        network = f", {plan.network} network" if plan.network else ""
        return (
            f"{plan.method} from {start}{network}, {self.curve[-1].evaluations} evaluations, seed {plan.seed}"
        )

    def policy(self, name: str = "evolved") -> Policy:
        """The champion as a policy, which records its final score if it had no crash."""
        return Policy.from_network(self.network, name, PolicyInfo(self.method, self.passed))


def evolve(
    model: VehicleModel,
    plan: Plan | None = None,
    *,
    vehicles: Array | None = None,
    objective: type[Objective] = Objective,
    threads: int | None = None,
    checkpoint: Path | None = None,
    watch: Callable[[Progress], bool | None] | None = None,
) -> Evolution:
    """Evolve a policy for a model across its uncertainty, or across `vehicles`, an episode table.

    The result depends on the plan's seed but not on `threads`. A `checkpoint` that exists is resumed.
    `watch` is called after each generation and batch of final episodes, and stops the run by returning True.
    """
    validator = objective(model, EPISODE_STEPS, threads, vehicles)
    plan = (plan or Plan()).completed(validator.uncertain)
    run = _Run(plan, validator, checkpoint)
    resumed_at, stopped = run.search.evaluations, False

    def asked_to_stop() -> bool:
        return bool(watch and watch(Progress(run.search.progress, run.search.evaluations, run.best)))

    while run.search.progress < 1 and not stopped:
        run.advance()
        stopped = asked_to_stop()
    run.save()
    if run.search.evaluations > run.curve[-1].evaluations:
        run.review()  # after saving, so that a stop leaves no trace on the resumed run
    finished = run.search.progress >= 1
    evolution = Evolution(run.champion, model, plan, tuple(run.curve), None, None, (), finished, resumed_at)
    if not plan.final_episodes:
        return evolution
    episodes = validator.ordinary(plan.final_episodes, np.random.default_rng([plan.seed, _FINAL]))
    parts: list[Outcomes] = []
    for first in range(0, len(episodes), _FINAL_BATCH):
        if parts and (stopped or asked_to_stop()):
            break
        parts.append(rollout(run.champion, episodes[first : first + _FINAL_BATCH], threads=threads))
    score = Evaluation(joined(parts))
    flown = episodes[: score.episodes]
    return replace(
        evolution,
        score=score,
        floor=mean_floor(flown),
        passed=() if score.crashes else (_passed(model, flown, score),),
        finished=finished and len(flown) == len(episodes),
    )


def _passed(model: VehicleModel, flown: Array, score: Evaluation) -> Passed:
    """Claims only the winds and latencies that were really flown."""
    winds = np.unique(flown[["wind_u", "wind_v"]])
    wind = ", wind {:g},{:g}".format(*winds[0]) if len(winds) == 1 else ""
    least, most = (round(float(pick(flown["latency"])), 3) for pick in (np.min, np.max))
    return Passed(model.name + wind, most, score.episodes, score.mean_return, least)


class _Run:
    def __init__(self, plan: Plan, validator: Objective, checkpoint: Path | None) -> None:
        assert plan.steps and plan.validation_episodes
        self.plan, self._validator, self._checkpoint = plan, validator, checkpoint
        self._trial = validator.draw(
            plan.validation_episodes, np.random.default_rng([plan.seed, _VALIDATION])
        )
        self._generator = np.random.default_rng([plan.seed, _SEARCH])
        objective = replace(validator, steps=plan.steps)
        prototype = first_prototype(plan, objective, self._generator)
        self.search = SEARCHES[plan.method](plan, prototype, objective, self._generator)
        self.champion = prototype.network
        self._save_due = time.monotonic() + _CHECKPOINT_PERIOD
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
        else:
            score = self._validate(self.champion)
            self.curve = [Review(0, score, score)]

    @property
    def best(self) -> float:
        return self.curve[-1].best

    def advance(self) -> None:
        self.search.advance()
        if self.search.evaluations >= self.curve[-1].evaluations + self.search.review_period:
            self.review()
        if time.monotonic() >= self._save_due:
            self.save()

    def _validate(self, network: Network) -> float:
        return -float(self._validator.costs(network, self._trial)[0])

    def review(self) -> None:
        contenders = self.search.contenders()
        scores = [self._validate(network) for network in contenders]
        if max(scores) > self.best:
            self.champion = contenders[scores.index(max(scores))]
        self.curve.append(Review(self.search.evaluations, max(scores), max(self.best, *scores)))

    def _job(self) -> dict[str, Any]:
        """All that decides the course of a run."""
        job = {item.name: getattr(self.plan, item.name) for item in fields(Plan)}
        del job["final_episodes"]
        start, vehicles = self.plan.start, self._validator.vehicles
        if isinstance(start, Network | Prototype):
            job["start"] = _digest((start if isinstance(start, Network) else start.network).weights)
        job["vehicles"] = None if vehicles is None else _digest(vehicles)
        return job | {name: list(self._validator.model.span(name)) for name in PARAMETERS}

    def save(self) -> None:
        if self._checkpoint is None:
            return
        began = time.monotonic()
        content = {
            "job": self._job(),
            "evaluations": self.search.evaluations,
            "generator": self._generator.bit_generator.state,
            "search": self.search.state(),
            "champion": network_record(self.champion),
            "curve": self.curve,
        }
        save_checkpoint(self._checkpoint, content)
        self._save_due = began + max(_CHECKPOINT_PERIOD, (time.monotonic() - began) / _CHECKPOINT_SHARE)

    def _restore(self, path: Path) -> None:
        with opened_checkpoint(path) as saved:
            job = self._job()
            for name, value in saved["job"].items():
                if job[name] != value:
                    raise InputError(
                        f"the checkpoint {path} is of a run whose {name} was {value}, not {job[name]}: "
                        "repeat that run's settings, or delete the file"
                    )
            self.search.restore(saved["search"])
            self.search.evaluations = int(saved["evaluations"])
            self._generator.bit_generator.state = saved["generator"]
            self.champion = network_from_record(saved["champion"])
            self.curve = [
                Review(int(count), float(score), float(best)) for count, score, best in saved["curve"]
            ]
            if not self.curve or len(self.champion.topology.outputs) != 4:
                raise ValueError("no curve or champion")


def _digest(array: Array) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]
