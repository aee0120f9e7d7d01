"""Online-EANT with the traps of the paper's Algorithm 1 cured.

- Repeated testing: an adolescent is judged by a bound that holds over all its looks together.
- The ratchet: the threshold is what matures earn after they were chosen, so luck cannot raise it.
- Stale estimates: matures keep working, their old samples fade, and a drop in fitness restarts the search.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hilkit.evolve.eant.estimate import Estimate, check_fitness, sequential_bound
from hilkit.evolve.eant.genome import Genome
from hilkit.evolve.eant.paper import Individual
from hilkit.evolve.eant.situations import Situations
from hilkit.evolve.eant.variation import Breeder, Variation, new_breeder
from hilkit.state import Array

# Wider steps than the paper's method takes: a difference too small to measure cannot be selected.
WIDE_VARIATION = Variation(min_step_size=0.03, max_step_size=0.4)

_FOUNDER_SAMPLES = 3
_FEWEST_SAMPLES = 5  # behind a threshold or a promotion
_GROWTH = 20  # tests and the threshold's window lengthen by a sample for this many evaluations
_THRESHOLD_WINDOW = 200
_FADING_PERIOD = 50
_STUCK = 3  # evaluations in a row at the lowest fitness ever seen
_DROP_ALARM = 12.0  # in standard deviations: about one false alarm in 100,000 evaluations


@dataclass(frozen=True)
class OnlineSettings:
    founders: int = 20  # fresh genomes, of which the best become the first matures
    matures: int = 5
    alpha: float = 0.05  # the chance, over its whole test, of cutting short an adolescent at the threshold
    samples: int = 20  # the longest test
    memory: float = 2000  # evaluations over which a mature's samples fade
    # The adolescents' share of the evaluations falls from the first to the last, halfway at `patience`.
    first_exploration: float = 0.8
    last_exploration: float = 0.05
    patience: float = 6000


class OnlineEant:
    """`ask` for a genome, evaluate it once, and `tell` the fitness; higher is better."""

    def __init__(self, breeder: Breeder, settings: OnlineSettings | None = None) -> None:
        self.breeder = breeder
        self.settings = settings or OnlineSettings()
        self.adolescent = Individual(breeder.fresh())
        self.matures: list[Individual] = []
        self.promotions = 0
        self.restarts = 0
        self._founders: list[Individual] = []
        self._asked: Individual | None = None
        self._lowest, self._failures = math.inf, 0
        self._begin()

    def _begin(self) -> None:
        self._age = 0  # evaluations since the start, or since conditions worsened
        self._earned = Estimate()  # by the matures, lately
        self._situations: Situations | None = None
        self._drop = 0.0

    @property
    def threshold(self) -> float:
        return self._earned.mean if self._earned.count else -math.inf

    @property
    def genomes(self) -> list[Genome]:
        """The population, led by the mature in which there is most confidence."""
        spread = self._spread

        def assured(individual: Individual) -> float:
            return individual.fitness.mean - 2 * spread / math.sqrt(max(individual.fitness.count, 1e-9))

        individuals = self.matures or self._founders or [self.adolescent]
        return [individual.genome for individual in sorted(individuals, key=assured, reverse=True)]

    @property
    def best(self) -> Genome:
        return self.genomes[0]

    @property
    def _spread(self) -> float:
        return math.sqrt(self._earned.variance) if self._earned.count > 2 else 0.0

    def ask(self) -> Genome:
        if self._asked is None:
            self._asked = self.adolescent if self._explores() else self._promising_mature()
        return self._asked.genome

    def tell(self, fitness: float, situation: ArrayLike | None = None) -> None:
        """`situation` describes what the genome was given to deal with, such as the first observation.

        With it, a lucky start is not taken for skill.
        """
        if self._asked is None:
            raise ValueError("tell must follow ask")
        individual, fitness = self._asked, check_fitness(fitness)
        numbers = None if situation is None else np.array(situation, float).ravel()
        if numbers is not None and not math.isfinite(sum(numbers.tolist())):
            raise ValueError("a situation must be finite")
        self._asked = None
        self._failures = self._failures + 1 if fitness == self._lowest else int(fitness < self._lowest)
        self._lowest = min(self._lowest, fitness)
        if self._stuck:
            # Equal failures teach nothing, so strangers get one try each until one of them does better.
            kin = self.breeder.random.random() < 0.5
            self.adolescent = Individual(self._offspring() if kin else self.breeder.fresh())
        else:
            self._learn(
                individual, fitness if numbers is None else self._less_luck(individual, fitness, numbers)
            )

    def _learn(self, individual: Individual, fitness: float) -> None:
        self._age += 1
        if self._age % _FADING_PERIOD == 0:
            for mature in self.matures:
                mature.fitness.fade(math.exp(-_FADING_PERIOD / self.settings.memory))
        individual.fitness.add(fitness)
        if not self.matures:
            self._judge_founder()
        elif individual is self.adolescent:
            self._judge_adolescent()
        else:
            self._follow_matures(fitness)

    @property
    def _stuck(self) -> bool:
        return self._failures >= _STUCK

    def _offspring(self) -> Genome:
        return self.breeder.offspring([mature.genome for mature in self.matures])

    def _explores(self) -> bool:
        if not self.matures or self._stuck:
            return True
        settings = self.settings
        share = settings.first_exploration / (1 + (self._age / settings.patience) ** 3)
        wanted = self.breeder.random.random() < max(share, settings.last_exploration)
        return wanted and self._earned.count >= _FEWEST_SAMPLES

    def _promising_mature(self) -> Individual:
        """Thompson sampling: each mature works as often as it is likely to be the best."""
        spread, draws = self._spread, self.breeder.random.standard_normal(len(self.matures)).tolist()
        hopes = [
            mature.fitness.mean + draw * spread / math.sqrt(mature.fitness.count + 1e-9)
            for mature, draw in zip(self.matures, draws, strict=True)
        ]
        return self.matures[hopes.index(max(hopes))]

    def _less_luck(self, individual: Individual, fitness: float, situation: Array) -> float:
        self._situations = self._situations or Situations(len(situation))
        luck = self._situations.luck(situation)
        if individual is not self.adolescent:
            self._situations.add(situation, fitness)
        return fitness - luck

    def _judge_founder(self) -> None:
        if self.adolescent.fitness.count >= _FOUNDER_SAMPLES:
            self._founders.append(self.adolescent)
            self.adolescent = Individual(self.breeder.fresh())
        if len(self._founders) >= self.settings.founders:
            ranked = sorted(self._founders, key=lambda founder: -founder.fitness.mean)
            self.matures = ranked[: self.settings.matures]

    def _judge_adolescent(self) -> None:
        fitness = self.adolescent.fitness
        horizon = min(self.settings.samples, max(_FEWEST_SAMPLES, self._age // _GROWTH))
        lead = (fitness.mean - self.threshold) * fitness.count
        if (
            abs(lead) <= sequential_bound(self._spread, horizon, self.settings.alpha)
            and fitness.count < horizon
        ):
            return
        if lead > 0:
            self._promote()
        self.adolescent = Individual(self._offspring())

    def _promote(self) -> None:
        # The samples that won the promotion flatter it, so they and their lead count for half.
        fitness = self.adolescent.fitness
        discounted = Estimate(fitness.count / 2, (fitness.mean + self.threshold) / 2)
        if len(self.matures) >= self.settings.matures:
            self.matures.remove(min(self.matures, key=lambda mature: mature.fitness.mean))
        self.matures.append(Individual(self.adolescent.genome, discounted))
        self.promotions += 1

    def _follow_matures(self, fitness: float) -> None:
        """Move the threshold, and watch for a lasting drop by Page's cumulative sum."""
        if self._spread > 0:
            shortfall = min((self.threshold - fitness) / self._spread, 2.0)  # no one outlier is an alarm
            self._drop = max(0.0, self._drop + shortfall - 0.5)
        self._earned.fade(1 - 1 / min(_THRESHOLD_WINDOW, 2 * _FEWEST_SAMPLES + self._age / _GROWTH))
        self._earned.add(fitness)
        if self._drop > _DROP_ALARM:
            self.restarts += 1
            self._begin()
            for individual in (*self.matures, self.adolescent):
                individual.fitness = Estimate(0.0, fitness)


def online_eant(inputs: int, outputs: int, seed: int | np.random.Generator | None = None) -> OnlineEant:
    """The improved method with its defaults, for networks of this shape."""
    return OnlineEant(new_breeder(inputs, outputs, seed, WIDE_VARIATION))
