"""Running estimates of a noisy fitness."""

import functools
import math
from dataclasses import dataclass
from statistics import NormalDist

_normal_quantile = functools.cache(NormalDist().inv_cdf)


@dataclass(slots=True)
class Estimate:
    """A mean and its spread, by Welford's update."""

    count: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  # of the deviations from the mean

    def add(self, sample: float) -> None:
        self.count += 1
        deviation = sample - self.mean
        self.mean += deviation / self.count
        self.squares += deviation * (sample - self.mean)

    def fade(self, kept: float) -> None:
        """Keep this share of the weight of the samples so far."""
        self.count *= kept
        self.squares *= kept

    @property
    def variance(self) -> float:
        return self.squares / (self.count - 1) if self.count > 1 else math.inf

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        return math.sqrt(self.variance / self.count) if self.count > 1 else math.inf


@functools.cache
def student_quantile(probability: float, samples: float) -> float:
    from scipy.special import stdtrit  # slow to import, and a flight never needs it

    return float(stdtrit(samples - 1, probability))


def check_fitness(fitness: float) -> float:
    if not math.isfinite(fitness):
        raise ValueError(f"a fitness must be finite, not {fitness}")
    return float(fitness)


def sequential_bound(spread: float, horizon: float, alpha: float) -> float:
    """How far a running sum of up to `horizon` zero-mean samples strays to one side with chance `alpha`.

    By the reflection principle this holds however often the sum is looked at, which a t-test does not.
    """
    return _normal_quantile(1 - alpha / 2) * spread * math.sqrt(horizon)
