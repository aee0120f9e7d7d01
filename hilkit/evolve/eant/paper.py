"""Online-EANT exactly as in Algorithm 1 of Metzen, Kirchner, Edgington and Kassahun (2008)."""

import math
from collections import deque
from dataclasses import dataclass, field

from hilkit.evolve.eant.estimate import Estimate, check_fitness, student_quantile
from hilkit.evolve.eant.genome import Genome
from hilkit.evolve.eant.variation import Breeder

# The paper leaves these open.
MATURES = 10
MIN_SAMPLES_TO_REJECT = 3
MIN_SAMPLES_TO_MATURE = 10
MAX_SAMPLES = 100


@dataclass(eq=False)
class Individual:
    genome: Genome
    fitness: Estimate = field(default_factory=Estimate)


class PaperOnlineEant:
    """`ask` for a genome, evaluate it once, and `tell` the fitness; higher is better."""

    def __init__(
        self,
        breeder: Breeder,
        size: int = 20,
        alpha_1: float = 0.05,
        alpha_2: float = 0.05,
        beta: float = 0.2,
    ) -> None:
        self.breeder = breeder
        self.alpha_1, self.alpha_2, self.beta = alpha_1, alpha_2, beta
        self.adolescents = [Individual(breeder.fresh()) for _ in range(size)]
        self.matures: deque[Individual] = deque(maxlen=MATURES)  # the oldest dies when one joins
        self.threshold = -math.inf  # t: the matures' mean fitness
        self.promotions = 0
        self._asked: int | None = None

    @property
    def best(self) -> Genome:
        """The mature with the highest estimate, or before there is one, the best adolescent so far."""
        tried = self.matures or [one for one in self.adolescents if one.fitness.count] or self.adolescents
        return max(tried, key=lambda individual: individual.fitness.mean).genome

    def ask(self) -> Genome:
        if self._asked is None:
            self._asked = int(self.breeder.random.random() * len(self.adolescents))
        return self.adolescents[self._asked].genome

    def tell(self, fitness: float) -> None:
        if self._asked is None:
            raise ValueError("tell must follow ask")
        individual = self.adolescents[self._asked]
        individual.fitness.add(check_fitness(fitness))
        index, self._asked = self._asked, None
        if not self.likely_worse(individual.fitness):
            if not self.accurately_estimated(individual.fitness):
                return
            if individual.fitness.mean > self.threshold:
                self._promote(individual)
        self.adolescents[index] = Individual(self.breeder.offspring([one.genome for one in self.matures]))

    def likely_worse(self, fitness: Estimate) -> bool:
        """Hypothesis h₁: the true fitness is below the threshold."""
        if fitness.count < MIN_SAMPLES_TO_REJECT:
            return False
        return (
            fitness.mean + student_quantile(1 - self.alpha_1, fitness.count) * fitness.error < self.threshold
        )

    def accurately_estimated(self, fitness: Estimate) -> bool:
        """Hypothesis h₂: the estimate is within a share β of the true fitness."""
        if fitness.count < MIN_SAMPLES_TO_MATURE:
            return False
        margin = student_quantile(1 - self.alpha_2 / 2, fitness.count) * fitness.error
        return margin <= self.beta * abs(fitness.mean) or fitness.count >= MAX_SAMPLES

    def _promote(self, individual: Individual) -> None:
        self.matures.append(individual)
        self.threshold = sum(one.fitness.mean for one in self.matures) / len(self.matures)
        self.promotions += 1
