"""The Mountain Car comparison of Metzen et al. (2008): each run is a pure function of a method and a seed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hilkit.campaign.mountain_car_task import ACTIONS, GOAL, draw_starts, drive, sarsa
from hilkit.errors import InputError
from hilkit.evolve.eant.genome import Genome
from hilkit.evolve.eant.offline import OfflineEant
from hilkit.evolve.eant.online import online_eant
from hilkit.evolve.eant.paper import PaperOnlineEant
from hilkit.evolve.eant.variation import new_breeder
from hilkit.state import Array

EPISODES = 14_000
SEEDS = range(2000, 2040)  # the defaults were tuned on seeds below these
OPTIMUM = 49.2  # mean steps an episode
HAND_OVER = 500  # steps, after which the next individual takes the car from where it is
OFFLINE_EVALUATIONS = 10  # of each genome in each generation

Start = tuple[float, float]


def _evolve(starts: Array, ask: Callable[[], Genome], tell: Callable[[float, Start], None]) -> Array:
    lengths = np.zeros(len(starts), np.int64)
    for episode, (position, velocity) in enumerate(starts.tolist()):
        while position < GOAL:
            network, start = ask().network, (position, velocity)
            steps, position, velocity = drive(network.topology, network.weights, *start, HAND_OVER)
            tell(-steps, start)
            lengths[episode] += steps
    return lengths


def _sarsa(starts: Array, random: np.random.Generator, epsilon: float, mmlf_traces: bool) -> Array:
    return sarsa(starts, epsilon, mmlf_traces, random)


def _offline(starts: Array, random: np.random.Generator) -> Array:
    search = OfflineEant(new_breeder(2, ACTIONS, random))
    fitnesses: list[float] = []

    def tell(fitness: float, start: Start) -> None:
        fitnesses.append(fitness)
        if len(fitnesses) == len(search.genomes) * OFFLINE_EVALUATIONS:
            search.tell(np.reshape(fitnesses, (-1, OFFLINE_EVALUATIONS)).mean(axis=1))
            fitnesses.clear()

    return _evolve(starts, lambda: search.genomes[len(fitnesses) // OFFLINE_EVALUATIONS], tell)


def _paper(starts: Array, random: np.random.Generator) -> Array:
    search = PaperOnlineEant(new_breeder(2, ACTIONS, random))
    return _evolve(starts, search.ask, lambda fitness, start: search.tell(fitness))


def _improved(starts: Array, random: np.random.Generator, told_starts: bool) -> Array:
    search = online_eant(2, ACTIONS, random)
    return _evolve(
        starts, search.ask, lambda fitness, start: search.tell(fitness, start if told_starts else None)
    )


# By name: a method's title, and its learner.
_METHODS: dict[str, tuple[str, Callable[[Array, np.random.Generator], Array]]] = {
    "sarsa": ("Sarsa(λ), ε = 0", partial(_sarsa, epsilon=0.0, mmlf_traces=False)),
    "sarsa-exploring": ("Sarsa(λ), ε = 0.01", partial(_sarsa, epsilon=0.01, mmlf_traces=False)),
    "sarsa-mmlf": ("Sarsa(λ), MMLF's traces", partial(_sarsa, epsilon=0.0, mmlf_traces=True)),
    "offline-eant": ("Offline-EANT", _offline),
    "online-eant-paper": ("Online-EANT, the paper's", _paper),
    "online-eant-blind": ("Online-EANT, improved, not told starts", partial(_improved, told_starts=False)),
    "online-eant": ("Online-EANT, improved", partial(_improved, told_starts=True)),
}
METHODS = {name: title for name, (title, _) in _METHODS.items()}


def episode_lengths(method: str, seed: int, episodes: int = EPISODES) -> Array:
    """The steps [episodes] that a method takes as it learns. A seed gives every method the same starts."""
    if method not in METHODS:
        raise InputError(f"there is no method named {method!r}; choose from {', '.join(METHODS)}")
    for_starts, for_learner = np.random.default_rng(seed).spawn(2)
    return _METHODS[method][1](draw_starts(episodes, for_starts), for_learner)
