"""Making offspring: crossover, structural mutation and self-adapting mutation of the weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hilkit.evolve.eant.genome import START_STEP_SIZE, Gene, Genome, Kind, Structure, fully_connected
from hilkit.state import Array

_JUMPERS = (Kind.FORWARD, Kind.RECURRENT)
_NEW_NEURON_INPUTS = 2


@dataclass(frozen=True)
class Variation:
    crossover: float = 0.5  # the chance of a second parent
    structural: float = 0.02  # each neuron's chance of a structural mutation
    max_genes: int = 60
    min_step_size: float = 0.01
    max_step_size: float = START_STEP_SIZE


class Breeder:
    """Makes all the genomes of one run, and so keeps its neuron ids unique.

    The first genomes are mutants of `ancestors`. Given a bare structure instead, their outputs have
    weight 1 and all other genes a weight from U(-1, 1).
    """

    def __init__(
        self, ancestors: Structure | Sequence[Genome], random: np.random.Generator, variation: Variation
    ) -> None:
        self.ancestors = ancestors
        self.random = random
        self.variation = variation
        structures = [ancestors] if isinstance(ancestors, Structure) else [a.structure for a in ancestors]
        self.next_neuron = 1 + max(max(structure.neurons) for structure in structures)

    def fresh(self) -> Genome:
        if not isinstance(self.ancestors, Structure):
            return self.offspring(self.ancestors)
        size = len(self.ancestors.genes)
        step_sizes = np.full(size, self.variation.max_step_size)
        is_output = [owner is None for owner in self.ancestors.owners]
        return Genome(self.ancestors, np.where(is_output, 1.0, self.random.uniform(-1, 1, size)), step_sizes)

    def offspring(self, parents: Sequence[Genome]) -> Genome:
        """A child of parents drawn uniformly, or a fresh genome where there are none."""
        if not parents:
            return self.fresh()
        first, crossing, second = self.random.random(3).tolist()
        index = int(first * len(parents))
        child = parents[index]
        if len(parents) > 1 and crossing < self.variation.crossover:
            child = self.cross(child, parents[(index + 1 + int(second * (len(parents) - 1))) % len(parents)])
        return self.mutate_weights(self.mutate_structure(child))

    def cross(self, first: Genome, second: Genome) -> Genome:
        """The first's structure. Genes that both have take their weight and step size from either."""
        weights, step_sizes = aligned(second, first)
        swapped = self.random.random(len(first)) < 0.5
        return Genome(
            first.structure,
            np.where(swapped, weights, first.weights),
            np.where(swapped, step_sizes, first.step_sizes),
        )

    def mutate_weights(self, genome: Genome) -> Genome:
        """Schwefel's log-normal rule for the step sizes, then a Gaussian step in each weight."""
        size = len(genome)
        normal = self.random.standard_normal(2 * size + 1)
        change = np.exp(normal[-1] / math.sqrt(2 * size) + normal[:size] / math.sqrt(2 * math.sqrt(size)))
        step_sizes = np.maximum(genome.step_sizes * change, self.variation.min_step_size)
        step_sizes = np.minimum(step_sizes, self.variation.max_step_size)
        return Genome(genome.structure, genome.weights + step_sizes * normal[size:-1], step_sizes)

    def mutate_structure(self, genome: Genome) -> Genome:
        """Each neuron, by chance, gains a link or a child neuron, or loses a jumper."""
        neurons = genome.structure.neurons
        for neuron, chance in zip(neurons, self.random.random(len(neurons)).tolist(), strict=True):
            if chance < self.variation.structural:
                mutations = (self.add_link, self.add_neuron, self.remove_jumper)
                genome = mutations[self.random.integers(len(mutations))](genome, neuron)
        return genome

    def add_link(self, genome: Genome, neuron: int) -> Genome:
        """Give a neuron an input, bias or jumper that it lacks, with weight 0."""
        structure = genome.structure
        leaves = [Gene(Kind.BIAS), *(Gene(Kind.INPUT, index) for index in range(structure.inputs))]
        leaves += [Gene(kind, source) for kind in _JUMPERS for source in structure.neurons]
        by_kind: dict[Kind, list[Gene]] = {}
        for leaf in leaves:
            if (
                structure.can_read(neuron, leaf)
                and (neuron, leaf.kind, leaf.number) not in structure.positions
            ):
                by_kind.setdefault(leaf.kind, []).append(leaf)
        if not by_kind:
            return genome
        # The kind is drawn first, or many inputs would crowd out the one bias.
        choices = list(by_kind.values())[self.random.integers(len(by_kind))]
        return self._graft(genome, neuron, [choices[self.random.integers(len(choices))]], [0.0])

    def add_neuron(self, genome: Genome, neuron: int) -> Genome:
        """Give a neuron a child of weight 0, which reads a few inputs with random weights."""
        inputs = np.sort(self.random.permutation(genome.structure.inputs)[:_NEW_NEURON_INPUTS]).tolist()
        genes = [Gene(Kind.NEURON, self.next_neuron, len(inputs)), *(Gene(Kind.INPUT, i) for i in inputs)]
        self.next_neuron += 1
        return self._graft(genome, neuron, genes, [0.0, *self.random.uniform(-1, 1, len(inputs))])

    def remove_jumper(self, genome: Genome, neuron: int) -> Genome:
        children = genome.structure.neurons[neuron].children
        jumpers = [child for child in children if genome.structure.genes[child].kind in _JUMPERS]
        if not jumpers or len(children) == 1:
            return genome
        position = jumpers[self.random.integers(len(jumpers))]
        structure = _edited(genome.structure, neuron, -1, slice(position, position + 1), [])
        return Genome(structure, np.delete(genome.weights, position), np.delete(genome.step_sizes, position))

    def _graft(self, genome: Genome, neuron: int, subtree: list[Gene], weights: list[float]) -> Genome:
        if len(genome) + len(subtree) > self.variation.max_genes:
            return genome
        position = genome.structure.neurons[neuron].position + 1
        return Genome(
            _edited(genome.structure, neuron, 1, slice(position, position), subtree),
            np.insert(genome.weights, position, weights),
            np.insert(genome.step_sizes, position, [self.variation.max_step_size] * len(subtree)),
        )


def _edited(structure: Structure, neuron: int, children: int, place: slice, new: list[Gene]) -> Structure:
    """The structure with `place` replaced, which changes a neuron's count of children."""
    genes = list(structure.genes)
    position = structure.neurons[neuron].position
    genes[position] = genes[position]._replace(arity=genes[position].arity + children)
    genes[place] = new
    return Structure(genes, structure.inputs, structure.activation)


def aligned(donor: Genome, genome: Genome) -> tuple[Array, Array]:
    """A genome's weights and step sizes, with the donor's in place of those of the genes that match."""
    if donor.structure is genome.structure:
        return donor.weights, donor.step_sizes
    theirs = donor.structure.positions
    matches = [(mine, theirs[key]) for key, mine in genome.structure.positions.items() if key in theirs]
    here, there = np.array(matches, int).reshape(-1, 2).T
    weights, step_sizes = genome.weights.copy(), genome.step_sizes.copy()
    weights[here], step_sizes[here] = donor.weights[there], donor.step_sizes[there]
    return weights, step_sizes


def new_breeder(
    inputs: int,
    outputs: int,
    seed: int | np.random.Generator | None = None,
    variation: Variation | None = None,
) -> Breeder:
    """A breeder that starts from the smallest networks, and leaves them room to double at least."""
    start, variation = fully_connected(inputs, outputs), variation or Variation()
    room = max(variation.max_genes, 2 * len(start.genes))
    return Breeder(start, np.random.default_rng(seed), replace(variation, max_genes=room))
