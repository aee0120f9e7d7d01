"""Tells luck from skill by what other evaluations earned in similar situations."""

import numpy as np

from hilkit.kernel.jit import compiled
from hilkit.state import Array

_REMEMBERED = 500
_FEWEST = 50
_NEIGHBOURS = 5
_RESCALING_PERIOD = 50


@compiled
def _luck(situations: Array, fitnesses: Array, scales: Array, situation: Array) -> float:
    """The median fitness of the nearest situations, less the mean of all."""
    distances, nearest = np.full(_NEIGHBOURS, np.inf), np.zeros(_NEIGHBOURS, np.int64)
    for row in range(len(fitnesses)):
        distance = 0.0
        for column in range(len(situation)):
            distance += ((situations[row, column] - situation[column]) * scales[column]) ** 2
        place = _NEIGHBOURS
        while place > 0 and distance < distances[place - 1]:
            if place < _NEIGHBOURS:
                distances[place], nearest[place] = distances[place - 1], nearest[place - 1]
            place -= 1
        if place < _NEIGHBOURS:
            distances[place], nearest[place] = distance, row
    return float(np.median(fitnesses[nearest]) - fitnesses.mean())


class Situations:
    """A control variate: subtracting `luck` from a fitness lowers its variance and favours no genome."""

    def __init__(self, size: int) -> None:
        self._situations = np.zeros((_REMEMBERED, size))
        self._fitnesses = np.zeros(_REMEMBERED)
        self._scales = np.ones(size)
        self._count = 0

    def add(self, situation: Array, fitness: float) -> None:
        row = self._count % _REMEMBERED
        self._situations[row], self._fitnesses[row] = situation, fitness
        self._count += 1
        if self._count % _RESCALING_PERIOD == 0:
            spreads = self._situations[: self._count].std(axis=0)
            self._scales = 1 / np.where(spreads > 0, spreads, 1.0)

    def luck(self, situation: Array) -> float:
        if situation.shape != self._scales.shape:
            raise ValueError(f"every situation must have {len(self._scales)} numbers")
        if self._count < _FEWEST:
            return 0.0
        return _luck(self._situations[: self._count], self._fitnesses[: self._count], self._scales, situation)
