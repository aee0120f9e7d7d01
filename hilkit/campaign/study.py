"""A study: every contender flies the same aircraft in every combination of vehicle, wind and latency."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hilkit.campaign.family import FAMILIES, Family
from hilkit.campaign.flights import EPISODE_EFFORT, LEARNING_EFFORT, Learning, fly_learning, fly_policy
from hilkit.campaign.pieces import Arrays, Piece
from hilkit.campaign.runner import Runner
from hilkit.campaign.scores import Record, score
from hilkit.errors import InputError
from hilkit.evolve.floor import mean_floor
from hilkit.policy.policy import Policy
from hilkit.sim.vehicle import PARAMETERS
from hilkit.state import Array

LISTED_AIRCRAFT = 1000  # of each case, the costliest first
MAX_EPISODES, MAX_SEEDS, MAX_CASES, MAX_PIECES = 10_000, 1000, 1000, 100_000
MAX_CASE_EPISODES = 10_000_000

_PIECE_EPISODES = 20_480
_FLOOR_AIRCRAFT = 50_000


class Condition(NamedTuple):
    vehicle: str
    wind: tuple[float, float] | None
    latency: float | None
    family: Family

    @property
    def label(self) -> str:
        wind = "" if self.wind is None else f", wind {self.wind[0]:g},{self.wind[1]:g}"
        return self.vehicle + wind + ("" if self.latency is None else f", {1000 * self.latency:g} ms")


@dataclass(frozen=True)
class Study:
    name: str
    contenders: Mapping[str, Policy | Learning]
    vehicles: Mapping[str, Family] = field(default_factory=lambda: {"benchmark": FAMILIES["benchmark"]})
    winds: Sequence[tuple[float, float]] = ()  # none leaves each vehicle its own
    latencies: Sequence[float] = ()  # s; likewise
    seeds: Sequence[int] = (0,)
    aircraft: int = 100  # drawn with each seed
    episodes: int = 1  # flown by each

    def __post_init__(self) -> None:
        if not self.contenders:
            raise InputError("it needs policies or strategies to fly")
        cases = (
            len(self.contenders) * len(self.vehicles) * max(len(self.winds), 1) * max(len(self.latencies), 1)
        )
        _check_count("the number of vehicles", len(self.vehicles), MAX_CASES)
        _check_count("vehicles × winds × latencies × policies and strategies", cases, MAX_CASES)
        _check_count("the number of seeds", len(self.seeds), MAX_SEEDS)
        _check_count("aircraft", self.aircraft, MAX_CASE_EPISODES)
        _check_count("episodes", self.episodes, MAX_EPISODES)
        flown = len(self.seeds) * self.aircraft * self.episodes
        _check_count("seeds × aircraft × episodes", flown, MAX_CASE_EPISODES)
        if len(set(self.seeds)) < len(self.seeds) or not 0 <= min(self.seeds) <= max(self.seeds) < 2**63:
            raise InputError("seeds must differ from each other, and none may be negative")
        each = sum(len(self.starts(contender)) for contender in self.contenders.values())
        _check_count("the number of pieces", each * len(self.seeds) * len(self.conditions()), MAX_PIECES)

    def conditions(self) -> list[Condition]:
        conditions = []
        own: list[Any] = [None]
        choices = itertools.product(self.vehicles.items(), [*self.winds] or own, [*self.latencies] or own)
        for (name, family), wind, latency in choices:
            if wind is not None:
                family = family.fixing(wind_u=wind[0], wind_v=wind[1])
            if latency is not None:
                family = family.fixing(latency=latency)
            conditions.append(Condition(name, wind, latency, family))
        return conditions

    def starts(self, contender: Policy | Learning) -> range:
        """The first aircraft of each piece."""
        return range(
            0, self.aircraft, 1 if isinstance(contender, Learning) else _PIECE_EPISODES // self.episodes
        )

    def shortened(self) -> Self:
        learns = any(isinstance(contender, Learning) for contender in self.contenders.values())
        aircraft = min(self.aircraft, 2 if learns else 128)
        return replace(self, seeds=self.seeds[:1], aircraft=aircraft, episodes=min(self.episodes, 10))


def _check_count(what: str, count: int, most: int) -> None:
    if not 1 <= count <= most:
        raise InputError(f"{what} is {count:,}, but must be from 1 to {most:,}")


@dataclass(frozen=True)
class Case:
    """One contender in one condition, over all seeds."""

    condition: Condition
    contender: str
    scores: Record
    curve: Array  # [episodes]: the mean cost
    costliest: Arrays  # columns: seed, aircraft, mean_cost, crashes and the parameters that were drawn


@dataclass(frozen=True)
class StudyResults:
    study: Study
    cases: list[Case]


def fly_drawn(
    contender: Policy | Learning, family: Family, seed: int, first: int, count: int, episodes: int
) -> Arrays:
    aircraft = family.draw(seed, first, count)
    if isinstance(contender, Learning):
        return fly_learning(contender, aircraft, episodes)
    return fly_policy(contender, aircraft, episodes)


def floor_of(family: Family, seeds: Sequence[int], count: int) -> Arrays:
    aircraft = [family.draw(seed, 0, min(count, _FLOOR_AIRCRAFT // len(seeds))) for seed in seeds]
    return {"floor": np.array(mean_floor(np.concatenate(aircraft)) or np.nan)}


def _pieces(study: Study, contender: Policy | Learning, family: Family) -> list[Piece]:
    starts, learns = study.starts(contender), isinstance(contender, Learning)
    return [
        Piece(
            "learning in flight" if learns else "flying",
            count * (study.episodes * EPISODE_EFFORT + learns * LEARNING_EFFORT),
            fly_drawn,
            (contender, family, seed, first, count, study.episodes),
        )
        for seed in study.seeds
        for first in starts
        for count in [min(starts.step, study.aircraft - first)]
    ]


def _costliest(study: Study, family: Family, flights: Arrays) -> Arrays:
    means = flights["costs"].mean(axis=1)
    order = np.argsort(-means, kind="stable")[:LISTED_AIRCRAFT]
    seeds, numbers = np.array(study.seeds)[order // study.aircraft], order % study.aircraft
    drawn = np.concatenate(
        [family.draw(*place, 1) for place in zip(seeds.tolist(), numbers.tolist(), strict=True)]
    )
    usual = family.model
    varied = [name for name in PARAMETERS if (drawn[name] != getattr(usual, name)).any()]
    listed = {"seed": seeds, "aircraft": numbers, "mean_cost": means[order]}
    return (
        listed | {"crashes": flights["crashed"][order].sum(axis=1)} | {name: drawn[name] for name in varied}
    )


def run_study(runner: Runner, study: Study) -> StudyResults:
    plan: list[tuple[Condition, str, Piece, list[Piece]]] = []
    for condition in study.conditions():
        floor = Piece("floor", 0.05, floor_of, (condition.family, list(study.seeds), study.aircraft))
        for name, contender in study.contenders.items():
            plan.append((condition, name, floor, _pieces(study, contender, condition.family)))
            runner.queue([floor, *plan[-1][-1]])
    cases = []
    for condition, name, floor, pieces in plan:
        flights = runner.joined(pieces)
        scores: dict[str, Any] = score(flights) | {"floor_cost": float(runner.joined([floor])["floor"][0])}
        for key in ("in_loop", "swaps", "interventions"):
            scores[f"mean_{key}"] = float(flights[key].mean()) if key in flights else np.nan
        curve = flights["costs"].mean(axis=0)
        cases.append(Case(condition, name, scores, curve, _costliest(study, condition.family, flights)))
    return StudyResults(study, cases)
