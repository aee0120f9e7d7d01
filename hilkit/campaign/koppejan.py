"""The experiments of Koppejan and Whiteson (2009): Figure 2, Table 4, Table 5 and Figure 4."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hilkit.campaign.flights import EPISODE_EFFORT, LEARNING_EFFORT, Learning, fly_learning, fly_weights
from hilkit.campaign.genetic import evolve_runs
from hilkit.campaign.koppejan_pieces import evolve_default, fit_models, grow_topology
from hilkit.campaign.pieces import Arrays, Piece
from hilkit.campaign.runner import Runner, batches
from hilkit.evolve.floor import floor_costs
from hilkit.evolve.networks import expert_network, single_layer_network
from hilkit.evolve.steady_state import TABLE_3, Settings
from hilkit.flight.adapt import DEFAULT_IN_SIMULATION, Adaptation
from hilkit.policy.network import Network
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import BENCHMARK, draw_episodes
from hilkit.sim.vehicle import TEMPEST
from hilkit.state import Array

KINDS = ("complete", "wind")
METHODS = {"reward": "EC-MER", "one-step": "EC-MENO", "regression": "LR"}
SLP, MLP = "SLP from the baseline", "MLP from the baseline"
EANT_NINE, EANT_ALL = "EANT on the paper's nine inputs", "EANT with rates and last actions too"
MODEL_FREE, EVOLVE, DEFAULT = "model-free", "hilkit evolve", "hilkit's default"
TABLE_4_EPISODES, TABLE_5_EPISODES = 10, 5

_TRAINING, _TEST, _FIGURE_2, _FIT, _EVOLVE, _EANT = range(6)  # streams of random numbers
_PREDICTING_EPISODES = 32
_MOST_RUNS, _MOST_FLIGHTS, _MOST_EPISODES = 128, 320, 50_000  # in one piece


@dataclass(frozen=True)
class Size:
    """The defaults are the paper's."""

    training_winds: int = 10
    runs: int = 10  # of each approach in each training wind
    test_winds: int = 100
    episodes: int = 1000
    settings: Settings = TABLE_3
    rounds: int = 5  # of incremental learning, at most
    generations: int = 1000  # of EANT, which then has flown about as many steps as ten runs of the GA
    evaluations: int | None = None  # of `hilkit evolve`
    seed: int = 0


QUICK = Size(4, 4, 8, 200, Settings(plateau=200), rounds=3, generations=80, evaluations=3200)


class Learned(NamedTuple):
    """For each test wind, a fitted model and the policy that was evolved on it."""

    models: Array
    seconds: Array  # that the fit took
    weights: Array
    predicted: Array  # the policy's mean cost on the model


@dataclass
class Koppejan:
    size: Size
    training: Array  # episode tables, a row a wind
    test: Array
    training_floor: Array
    test_floor: Array
    evolution: dict[str, Arrays] = field(default_factory=dict)  # Figure 2: by approach, as from evolve_runs
    # Table 4: `costs` and `crashed` [wind evolved for, wind flown in, episodes]
    specialists: dict[str, Arrays] = field(default_factory=dict)
    # Table 5: by kind and method, `costs` and `crashed` [winds, episodes], `models` and `seconds` [winds]
    fits: dict[tuple[str, str], Arrays] = field(default_factory=dict)
    # Figure 4: `costs` and `crashed` [winds, episodes], and `in_loop` [winds]: the episodes spent learning
    strategies: dict[str, Arrays] = field(default_factory=dict)


def run_koppejan(runner: Runner, size: Size) -> Koppejan:
    return _Experiments(runner, size).run()


class _Experiments:
    def __init__(self, runner: Runner, size: Size) -> None:
        self.runner, self.size, self.expert = runner, size, expert_network()
        self.training = draw_episodes(BENCHMARK, size.training_winds, [size.seed, _TRAINING])
        self.test = draw_episodes(BENCHMARK, size.test_winds, [size.seed, _TEST])
        floors = floor_costs(self.training), floor_costs(self.test)
        self.found = Koppejan(size, self.training, self.test, *floors)
        self.run_effort = 5e-4 * size.settings.plateau

    def run(self) -> Koppejan:
        runner, found, winds = self.runner, self.found, len(self.test)
        approaches, rivals, default = self._approaches(), self._rivals(), self._default_strategy()
        runner.queue(
            piece for pieces in (*approaches.values(), *rivals.values(), default) for piece in pieces
        )
        runner.unplanned = 12 * winds * self.run_effort

        # The generic policy is the specialist for still air, whose runs come after those of the winds.
        *specialists, generic = self._best(runner.joined(approaches[MLP]))
        first = np.tile(generic, (winds, 1, 1))
        opening = runner.joined(self._fly(first[:, 0], self.test, 1))
        learned = self._table_5(first, np.tile(specialists, (winds, 1, 1)))
        found.strategies[MODEL_FREE] = self._model_free(np.array(specialists))
        self._model_based({kind: learned[kind, "regression"] for kind in KINDS}, first, opening)

        runner.unplanned = 0
        for name, pieces in approaches.items():
            runs = runner.joined(pieces).items()
            found.evolution[name] = {
                key: values[: self.size.runs * len(self.training)] for key, values in runs
            }
        for name, network in ((SLP, single_layer_network()), (MLP, self.expert)):
            flights = [self._fly_one(network, row) for row in self._best(found.evolution[name])]
            found.specialists[name] = _stacked(runner.results(flights))
        found.specialists |= {name: _stacked(runner.results(pieces)) for name, pieces in rivals.items()}
        found.strategies[DEFAULT] = runner.joined(default)
        return found

    def _evolve(self, prototype: Network, vehicles: Array, *stream: int) -> list[Piece]:
        return [
            Piece(
                "genetic algorithm",
                len(part) * self.run_effort,
                evolve_runs,
                (prototype, vehicles[part], self.size.settings, [self.size.seed, *stream, number]),
            )
            for number, part in enumerate(batches(len(vehicles), _MOST_RUNS))
        ]

    def _fly(self, weights: Array, aircraft: Array, stop: int, first: int = 0) -> list[Piece]:
        return [
            Piece(
                "flying",
                len(part) * (stop - first) * EPISODE_EFFORT,
                fly_weights,
                (self.expert, weights[part], aircraft[part], stop, first),
            )
            for part in batches(len(aircraft), _MOST_EPISODES // (stop - first))
        ]

    def _fly_one(self, network: Network, weights: Array) -> Piece:
        arguments = (network, np.tile(weights, (len(self.training), 1)), self.training, TABLE_4_EPISODES)
        return Piece("flying", 0.01, fly_weights, arguments)

    def _approaches(self) -> dict[str, list[Piece]]:
        with_still_air = np.concatenate([self.training, draw_episodes(TEMPEST, 1, 0)])
        starts = {
            "SLP from zero": (single_layer_network(False), self.training),
            SLP: (single_layer_network(), self.training),
            "MLP from zero": (expert_network(False), self.training),
            MLP: (self.expert, with_still_air),
        }
        return {
            name: self._evolve(prototype, np.repeat(winds, self.size.runs), _FIGURE_2, number)
            for number, (name, (prototype, winds)) in enumerate(starts.items())
        }

    def _best(self, runs: Arrays) -> Array:
        """For each wind, the weights of the fittest of its runs' champions."""
        fitness = runs["fitness"].reshape(-1, self.size.runs)
        return runs["weights"][fitness.argmin(axis=1) + self.size.runs * np.arange(len(fitness))]

    def _rivals(self) -> dict[str, list[Piece]]:
        """What else can make a specialist for a training wind."""
        size, training, rivals = self.size, self.training, {}
        for name, nine in ((EANT_NINE, True), (EANT_ALL, False)):
            rivals[name] = [
                Piece(
                    "EANT",
                    0.01 * size.generations,
                    grow_topology,
                    (nine, training, own, size.generations, TABLE_4_EPISODES, [size.seed, _EANT, own]),
                )
                for own in range(len(training))
            ]
        rivals[EVOLVE] = [
            Piece(EVOLVE, 3.0, evolve_default, (training, own, size.evaluations, TABLE_4_EPISODES))
            for own in range(len(training))
        ]
        return rivals

    def _default_strategy(self) -> list[Piece]:
        robust = load_policy("robust")
        learning = Learning(Adaptation(DEFAULT_IN_SIMULATION), robust, robust)
        return [
            Piece("learning in flight", LEARNING_EFFORT, fly_learning, (learning, wind, self.size.episodes))
            for wind in self.test[:, None]
        ]

    def _fit(self, kind: str, method: str, flown: Array, aircraft: Array) -> list[Piece]:
        effort = (0.15 * flown.shape[1] if method == "reward" else 0.02) * self.size.settings.plateau / 1000
        return [
            Piece(
                "fitting",
                len(part) * effort,
                fit_models,
                (kind, method, self.expert, flown[part], aircraft[part], self.size.settings, seed),
            )
            for part in batches(len(aircraft), _MOST_FLIGHTS // flown.shape[1])
            for seed in [[self.size.seed, _FIT, flown.shape[1], int(part[0])]]
        ]

    def _learn(self, groups: Sequence[list[Piece]], stream: int) -> list[Learned]:
        """Evolve a policy on each model that some groups of fits give. All groups share the lanes."""
        self.runner.queue(piece for group in groups for piece in group)
        fits = self.runner.joined([piece for group in groups for piece in group])
        models = fits["models"]
        self.runner.unplanned = max(self.runner.unplanned - len(models) * self.run_effort, 0)
        weights = self.runner.joined(self._evolve(self.expert, models, _EVOLVE, stream))["weights"]
        predicted = self.runner.joined(self._fly(weights, models, _PREDICTING_EPISODES))["costs"].mean(axis=1)
        ends = np.cumsum([len(self.runner.joined(group)["models"]) if group else 0 for group in groups])
        columns = (np.split(column, ends[:-1]) for column in (models, fits["seconds"], weights, predicted))
        return [Learned(*parts) for parts in zip(*columns, strict=True)]

    def _table_5(self, generic: Array, specialists: Array) -> dict[tuple[str, str], Learned]:
        """Each method learns from the generic policy's episode, but EC-MER's wind from the specialists'."""
        learned = {}
        for stream, method in enumerate(METHODS):
            flown = {"complete": generic, "wind": specialists if method == "reward" else generic}
            groups = [self._fit(kind, method, flown[kind], self.test) for kind in KINDS]
            for kind, result in zip(KINDS, self._learn(groups, stream), strict=True):
                flights = self.runner.joined(self._fly(result.weights, self.test, 1 + TABLE_5_EPISODES, 1))
                self.found.fits[kind, method] = flights | {"models": result.models, "seconds": result.seconds}
                learned[kind, method] = result
        return learned

    def _empty_flights(self, in_loop: int) -> Arrays:
        shape = (len(self.test), self.size.episodes)
        return {
            "costs": np.zeros(shape),
            "crashed": np.zeros(shape, bool),
            "in_loop": np.full(shape[0], in_loop),
        }

    def _fill(self, flights: Arrays, winds: Array, weights: Array, first: int, stop: int) -> None:
        """Fly some episodes of some test winds, each with its row of `weights`."""
        if len(winds):
            flown = self.runner.joined(self._fly(weights, self.test[winds], stop, first))
            for name in ("costs", "crashed"):
                flights[name][winds, first:stop] = flown[name]

    def _model_free(self, specialists: Array) -> Arrays:
        """Try each specialist for an episode, and keep the best."""
        tried, winds = len(specialists), np.arange(len(self.test))
        flights = self._empty_flights(tried)
        for episode, weights in enumerate(specialists):
            self._fill(flights, winds, np.tile(weights, (len(winds), 1)), episode, episode + 1)
        best = specialists[flights["costs"][:, :tried].argmin(axis=1)]
        self._fill(flights, winds, best, tried, self.size.episodes)
        return flights

    def _model_based(self, learned: dict[str, Learned], generic: Array, opening: Arrays) -> None:
        """One-shot learning keeps its first policy. Incremental learning fits all episodes so far and
        evolves again, until an episode costs no more than the model predicted."""
        size, everywhere = self.size, np.arange(len(self.test))
        incremental = {}
        for kind in KINDS:
            flights = self._empty_flights(1)
            flights["costs"][:, :1], flights["crashed"][:, :1] = opening["costs"], opening["crashed"]
            self._fill(flights, everywhere, learned[kind].weights, 1, size.episodes)
            incremental[kind] = {name: values.copy() for name, values in flights.items()}
            self.found.strategies[f"one-shot, {kind} model"] = flights
            self.found.strategies[f"incremental, {kind} model"] = incremental[kind]

        winds, flown = dict.fromkeys(KINDS, everywhere), dict.fromkeys(KINDS, generic)
        for episode in range(1, size.rounds + 1):
            for kind, flights in incremental.items():
                weights, active = learned[kind].weights, winds[kind]
                if episode > 1:
                    self._fill(flights, active, weights, episode, episode + 1)
                flights["in_loop"][active] = episode + 1
                worse = flights["costs"][active, episode] > learned[kind].predicted
                going_on = worse & (episode < size.rounds)
                if episode > 1:
                    self._fill(flights, active[~going_on], weights[~going_on], episode + 1, size.episodes)
                winds[kind] = active[going_on]
                flown[kind] = np.concatenate([flown[kind], weights[:, None]], axis=1)[going_on]
            groups = [self._fit(kind, "regression", flown[kind], self.test[winds[kind]]) for kind in KINDS]
            if not any(groups):
                break
            learned = dict(zip(KINDS, self._learn(groups, len(METHODS) + episode), strict=True))


def _stacked(results: Sequence[Arrays]) -> Arrays:
    return {name: np.array([result[name] for result in results]) for name in results[0]}
