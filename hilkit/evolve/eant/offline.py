"""Offline EANT: generations in which every genome is evaluated equally and the better half survives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hilkit.evolve.eant.genome import Genome
from hilkit.evolve.eant.population import genome_from_record, genome_record
from hilkit.evolve.eant.variation import Breeder


class OfflineEant:
    """`ask` for a generation, evaluate it, and `tell` the fitnesses; higher is better.

    Survivors come back in the next generation to be evaluated afresh, so luck does not last.
    """

    def __init__(self, breeder: Breeder, size: int = 20) -> None:
        if size < 2:
            raise ValueError("a population needs at least two genomes")
        self.breeder = breeder
        self.genomes = [breeder.fresh() for _ in range(size)]

    @property
    def best(self) -> Genome:
        """The fittest of the last generation told."""
        return self.genomes[0]

    def ask(self) -> list[Genome]:
        return list(self.genomes)

    def tell(self, fitnesses: ArrayLike) -> None:
        size = len(self.genomes)
        ranking = np.argsort(-np.asarray(fitnesses, float).reshape(size), kind="stable")
        survivors = [self.genomes[index] for index in ranking[: size // 2]]
        self.genomes = survivors + [self.breeder.offspring(survivors) for _ in range(size - len(survivors))]

    def state(self) -> dict[str, Any]:
        """All that `restore` needs to go on exactly, in JSON's types."""
        return {
            "genomes": [genome_record(genome) for genome in self.genomes],
            "next_neuron": self.breeder.next_neuron,
            "random": self.breeder.random.bit_generator.state,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.genomes = [genome_from_record(record) for record in state["genomes"]]
        self.breeder.next_neuron = int(state["next_neuron"])
        self.breeder.random.bit_generator.state = state["random"]
