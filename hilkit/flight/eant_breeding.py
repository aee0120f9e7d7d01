"""Chooses the next correction to fly. This is the learner's job, away from the control path."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from hilkit.evolve.eant.correction import AXES, corrected, signal_sizes
from hilkit.evolve.eant.genome import Genome, Kind
from hilkit.evolve.eant.screening import Screen
from hilkit.evolve.eant.variation import Breeder, aligned
from hilkit.flight.pilot import Stretch
from hilkit.identify.online import ModelEstimator
from hilkit.policy.info import PolicyInfo
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.state import OBSERVATIONS

_VEHICLES = 128
_LEAST_PREDICTED_GAIN = 0.06  # a smaller one could not be confirmed in flight
_MOST_MISMATCH = 4.0  # between the cost on the model and in flight: a factor of two in amplitude
_NEW_LINKS = 3  # for a tuned offspring, beyond what chance gives it: on the model they are free to try
_LEAST_SIGNAL, _JITTER_SHARE = 0.07, 0.6
_NEAR_BEST = 1.1  # times the lowest cost on the model, for a parent
_BROOD = 6  # mutants, of which the model picks one


class Origin(StrEnum):
    TUNED = "tuned on the model"
    RECALLED = "from the population"
    SCREENED = "a mutant picked by the model"
    MUTANT = "a mutant"
    ONWARD = "the last step again"
    MIRRORED = "the last step reversed"


@dataclass(frozen=True)
class Candidate:
    genome: Genome
    origin: Origin
    policy: Policy
    predicted_gain: float = 0.0  # the logarithm of the incumbent's cost over this one's, on the model


@dataclass(frozen=True)
class Order:
    """All that the job needs to know."""

    name: str
    base: Network
    breeder: Breeder
    incumbent: Genome
    population: tuple[Genome, ...]
    flown: Stretch  # the incumbent's latest trial
    estimator: ModelEstimator | None
    tune: bool  # False while tuning on the model has lately been in vain
    reach: float  # multiplies a mutant's steps
    waiting: tuple[tuple[Genome, Origin], ...]  # what to fly, in order, if the model offers nothing better


def breed(order: Order) -> tuple[Candidate, Breeder]:
    """The next candidate, and the breeder as making it left it."""
    screen = _valid_screen(order)
    choice = _tuned(order, screen) if screen and order.tune else None
    genome, origin, gain = choice or ((*order.waiting[0], 0.0) if order.waiting else _mutant(order, screen))
    policy = Policy.from_network(corrected(order.base, genome), order.name, PolicyInfo("eant, in flight"))
    _ = policy.network  # parsed here and kept, so that the loop need not
    return Candidate(genome, origin, policy, gain), order.breeder


def _valid_screen(order: Order) -> Screen | None:
    """The fitted model, if it accounts for how the incumbent has been flying."""
    if order.estimator is None:
        return None
    random = order.breeder.random
    screen = Screen(order.base, order.estimator.draw(_VEHICLES, random), random)
    predicted, flown = screen.costs([order.incumbent])[0], order.flown.costs.mean()
    return screen if flown / _MOST_MISMATCH < predicted < flown * _MOST_MISMATCH else None


def _tuned(order: Order, screen: Screen) -> tuple[Genome, Origin, float] | None:
    """An offspring of the genomes that suit the model best, unless it promises too little."""
    known = [order.incumbent, *(genome for genome in order.population if genome is not order.incumbent)]
    costs = screen.costs(known)
    parents = [genome for genome, cost in zip(known, costs, strict=True) if cost <= _NEAR_BEST * costs.min()]
    child = order.breeder.offspring(parents)
    for neuron in screen.random.choice(list(child.structure.neurons), _NEW_LINKS).tolist():
        child = order.breeder.add_link(child, neuron)
    child = screen.tuned(child, order.incumbent)
    before, after = screen.costs([order.incumbent, child])
    if not after < before * (1 - _LEAST_PREDICTED_GAIN):
        return None
    return child, Origin.TUNED, float(np.log(before / after))


def _mutant(order: Order, screen: Screen | None) -> tuple[Genome, Origin, float]:
    if screen is None:
        return _mutate_one_axis(order), Origin.MUTANT, 0.0
    brood = [_mutate_one_axis(order) for _ in range(_BROOD)]
    return brood[int(np.argmin(screen.costs(brood)))], Origin.SCREENED, 0.0


def _mutate_one_axis(order: Order) -> Genome:
    """Mutate the weights of one output, drawn by its axis's share of the cost.

    A trial measures one number, and a good step on one axis would be lost among random steps on the others.
    """
    breeder, flown = order.breeder, order.flown
    axes = [flown.observations[:, [OBSERVATIONS.index(name) for name in axis]] for axis in AXES.values()]
    costs = np.array([np.square(axis).mean(axis=0).sum() + 1e-12 for axis in axes])
    output = breeder.random.choice(len(costs), p=costs / costs.sum())
    parent = breeder.mutate_structure(order.incumbent)
    mutant = breeder.mutate_weights(parent)
    steps = order.reach * (mutant.weights - parent.weights)
    # A steady offset makes some signals large, and plain steps on their links move it. Jitter is cured
    # through small signals, whose links need larger steps to change the command as much.
    if breeder.random.random() * costs[output] < axes[output].var(axis=0).sum():
        sizes = signal_sizes(flown.observations, flown.actions).clip(_LEAST_SIGNAL)
        genes = parent.structure.genes
        steps *= [
            _JITTER_SHARE / sizes[gene.number] if gene.kind is Kind.INPUT else _JITTER_SHARE for gene in genes
        ]
    chosen = np.cumsum([owner is None for owner in parent.structure.owners]) - 1 == output
    step_sizes = np.where(chosen, mutant.step_sizes, parent.step_sizes)
    return Genome(parent.structure, parent.weights + chosen * steps, step_sizes)


def stepped(parent: Genome, child: Genome, steps: float) -> Genome:
    """The genome that lies a multiple of the way from a parent to its child."""
    start = aligned(parent, child)[0]
    return replace(child, weights=start + steps * (child.weights - start))
