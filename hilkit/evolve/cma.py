"""CMA-ES with active covariance updates. Numbers are those of the equations in Hansen's tutorial (2016).

Its whole state is a few arrays, so that a checkpoint needs no pickle and outlives a library's release.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hilkit.state import Array

_LEAST_VARIANCE = 1e-12  # as a share of the largest
_AVERAGING = 6  # `average` spans about the last sixth of the generations


class Cma:
    """Minimises by ask and tell, from a unit normal distribution about the origin."""

    def __init__(self, size: int, population: int, generator: np.random.Generator) -> None:
        self._generator = generator
        preference = math.log((population + 1) / 2) - np.log(np.arange(1, population + 1))  # 49
        good, bad = preference[preference > 0], preference[preference <= 0]
        self._parents = parents = float(good.sum() ** 2 / np.square(good).sum())  # the effective number
        self._step_rate = (parents + 2) / (size + parents + 5)  # 55
        self._damping = 1 + 2 * max(0, math.sqrt((parents - 1) / (size + 1)) - 1) + self._step_rate
        self._path_rate = (4 + parents / size) / (size + 4 + 2 * parents / size)  # 56
        self._rank_one = one = 2 / ((size + 1.3) ** 2 + parents)  # 57
        many = 2 * (parents - 1.75 + 1 / parents) / ((size + 2) ** 2 + parents)  # 58
        self._rank_many = many = min(many, 1 - one)
        outcasts = bad.sum() ** 2 / np.square(bad).sum()
        repulsion = min(1 + one / many, 1 + 2 * outcasts / (parents + 2), (1 - one - many) / (size * many))
        self._weights = np.concatenate([good / good.sum(), -repulsion * bad / bad.sum()])  # 50 to 53
        self._usual_length = math.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))

        self.mean = np.zeros(size)
        self.average = np.zeros(size)  # of recent means: with noisy costs, nearer the optimum than the last
        self._covariance = np.eye(size)
        self._path, self._step_path = np.zeros(size), np.zeros(size)
        self._step, self._generation = np.ones(()), np.zeros(())
        self._normals = self._moves = np.zeros((population, size))

    def ask(self) -> Array:
        """Candidates [population, size]."""
        variances, axes = np.linalg.eigh(self._covariance)
        root = axes * np.sqrt(np.maximum(variances, _LEAST_VARIANCE * variances[-1])) @ axes.T
        self._normals = self._generator.standard_normal(self._normals.shape)  # 38
        self._moves = self._normals @ root  # 39
        return self.mean + self._step * self._moves  # 40

    def tell(self, costs: ArrayLike) -> None:
        order = np.argsort(costs, kind="stable")
        normals, moves, size = self._normals[order], self._moves[order], len(self.mean)
        selection = np.maximum(self._weights, 0)
        move = selection @ moves  # 41
        self._generation += 1
        self.mean += self._step * move  # 42
        self.average += (self.mean - self.average) * min(1.0, _AVERAGING / float(self._generation))

        self._follow(self._step_path, selection @ normals, self._step_rate)  # 43
        length = float(np.linalg.norm(self._step_path)) / self._usual_length
        self._step *= math.exp(min(1.0, self._step_rate / self._damping * (length - 1)))  # 44

        filled = math.sqrt(1 - (1 - self._step_rate) ** (2 * self._generation))
        steady = length / filled < 1.4 + 2 / (size + 1)
        self._follow(self._path, move * steady, self._path_rate)  # 45
        weights = self._weights * np.where(selection > 0, 1, size / np.square(normals).sum(axis=1))  # 46
        skipped = (not steady) * self._path_rate * (2 - self._path_rate)
        self._covariance *= 1 + self._rank_one * (skipped - 1) - self._rank_many * self._weights.sum()  # 47
        self._covariance += self._rank_one * np.outer(self._path, self._path)
        self._covariance += self._rank_many * (moves.T * weights) @ moves

    def _follow(self, path: Array, move: Array, rate: float) -> None:
        path += math.sqrt(rate * (2 - rate) * self._parents) * move - rate * path

    def state(self) -> dict[str, Array]:
        """All that changes between one `tell` and the next, apart from the generator."""
        names = ("mean", "average", "_covariance", "_path", "_step_path", "_step", "_generation")
        return {name.lstrip("_"): getattr(self, name) for name in names}

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, array in self.state().items():
            array[...] = state[name]
