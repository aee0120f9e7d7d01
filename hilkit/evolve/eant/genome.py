"""The Common Genetic Encoding: a flat list of weighted genes, one prefix-order tree for each output.

As text, `N0/2(.6) I0(.1) B(3)` is neuron 0, of weight 0.6, with two children: input 0 and a bias.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hilkit.errors import InputError
from hilkit.policy.network import BIAS, Activation, Network, NetworkBuilder, Topology
from hilkit.state import Array

START_STEP_SIZE = 0.1
MAX_WEIGHT = 1e6  # in a genome that is read from text


class Kind(StrEnum):
    NEURON = "N"
    INPUT = "I"
    BIAS = "B"
    FORWARD = "F"  # a jumper to a deeper neuron's value in this step
    RECURRENT = "R"  # a jumper to any neuron's value in the last step


class Gene(NamedTuple):
    kind: Kind
    number: int = 0  # a neuron's own id, an input's index, or the id of a jumper's source
    arity: int = 0  # a neuron's count of children

    def __str__(self) -> str:
        number = "" if self.kind is Kind.BIAS else self.number
        return f"{self.kind}{number}/{self.arity}" if self.kind is Kind.NEURON else f"{self.kind}{number}"


class Neuron(NamedTuple):
    position: int
    depth: int  # 0 for an output
    children: list[int]  # positions


class Structure:
    """A genome without its weights, checked once and shared by all the offspring that keep it."""

    def __init__(self, genes: Sequence[Gene], inputs: int, activation: Activation = Activation.TANH) -> None:
        self.genes = tuple(genes)
        self.inputs = inputs
        self.activation = activation
        self.neurons: dict[int, Neuron] = {}  # by id
        self.owners: list[int | None] = []  # for each gene, the id of its neuron; None for an output
        self._read_trees()
        self._check_sources()

    def _read_trees(self) -> None:
        unfinished: list[int] = []  # the ids on the path from an output to the gene at hand
        for position, gene in enumerate(self.genes):
            self.owners.append(unfinished[-1] if unfinished else None)
            if unfinished:
                self.neurons[unfinished[-1]].children.append(position)
            elif gene.kind is not Kind.NEURON:
                raise InputError(f"gene {gene} of the genome belongs to no neuron")
            if gene.kind is Kind.NEURON:
                if gene.number in self.neurons or gene.arity < 1:
                    raise InputError(f"neuron {gene} of the genome is repeated or has no children")
                self.neurons[gene.number] = Neuron(position, len(unfinished), [])
                unfinished.append(gene.number)
            while unfinished and self._is_full(self.neurons[unfinished[-1]]):
                unfinished.pop()
        if unfinished or not self.genes:
            raise InputError("the genome ends before its neurons have all their children")

    def _is_full(self, neuron: Neuron) -> bool:
        return len(neuron.children) == self.genes[neuron.position].arity

    def _check_sources(self) -> None:
        for gene, owner in zip(self.genes, self.owners, strict=True):
            if owner is not None and gene.kind is not Kind.NEURON and not self.can_read(owner, gene):
                raise InputError(f"neuron {owner} of the genome cannot read {gene}")

    def can_read(self, owner: int, gene: Gene) -> bool:
        """Whether a neuron may have this leaf as a child. Forward jumpers only go deeper, so none loops."""
        if gene.kind is Kind.INPUT:
            return 0 <= gene.number < self.inputs
        if gene.kind is Kind.BIAS:
            return True
        source = self.neurons.get(gene.number)
        return source is not None and (
            gene.kind is Kind.RECURRENT or source.depth > self.neurons[owner].depth
        )

    @property
    def outputs(self) -> int:
        return self.owners.count(None)

    @cached_property
    def positions(self) -> dict[tuple[int | None, Kind, int], int]:
        """Each gene's position by what identifies it across genomes: its owner, kind and number."""
        pairs = zip(self.owners, self.genes, strict=True)
        return {(owner, gene.kind, gene.number): position for position, (owner, gene) in enumerate(pairs)}

    @cached_property
    def wiring(self) -> tuple[Topology, Array]:
        """The network's topology, and for each of its links the position of the gene that weighs it."""
        remembered = sorted({gene.number for gene in self.genes if gene.kind is Kind.RECURRENT})
        builder = NetworkBuilder(len(remembered), self.inputs)
        values: dict[int, int] = {}
        slots = {
            Kind.NEURON: values,
            Kind.FORWARD: values,
            Kind.INPUT: dict(enumerate(builder.inputs)),
            Kind.BIAS: {0: BIAS},
            Kind.RECURRENT: dict(zip(remembered, builder.state, strict=True)),
        }
        order: list[int] = []

        def add_node(positions: list[int], activation: Activation) -> int:
            order.extend(positions)
            genes = (self.genes[position] for position in positions)
            return builder.node(((slots[gene.kind][gene.number], 0.0) for gene in genes), activation)

        for number, neuron in sorted(self.neurons.items(), key=lambda item: -item[1].depth):
            values[number] = add_node(neuron.children, self.activation)
        roots = [neuron.position for neuron in self.neurons.values() if neuron.depth == 0]
        outputs = [add_node([position], Activation.LINEAR) for position in roots]
        return builder.build(outputs, [values[number] for number in remembered]).topology, np.array(order)


@dataclass(frozen=True, eq=False)
class Genome:
    structure: Structure
    weights: Array  # [genes]
    step_sizes: Array  # [genes]: each weight's standard deviation of mutation

    def __len__(self) -> int:
        return len(self.weights)

    def __str__(self) -> str:
        pairs = zip(self.structure.genes, self.weights.tolist(), strict=True)
        return " ".join(f"{gene}({weight!r})" for gene, weight in pairs)

    @cached_property
    def network(self) -> Network:
        topology, order = self.structure.wiring
        return Network(topology, self.weights[order].astype(np.float32))


_GENE = re.compile(
    r"(?:(N)(\d{1,9})/(\d{1,9})|([IFR])(\d{1,9})|B)\(([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)\)"
)


def parse_genome(text: str, inputs: int, activation: Activation = Activation.TANH) -> Genome:
    """The genome that `str` wrote, with fresh step sizes."""
    genes, weights = [], []
    for word in text.split():
        match = _GENE.fullmatch(word)
        if match is None or abs(float(match[6])) > MAX_WEIGHT:
            raise InputError(f"{word[:40]!r} is not a gene such as N0/2(0.6), I1(-0.4) or B(3)")
        genes.append(Gene(Kind(word[0]), int(match[2] or match[5] or 0), int(match[3] or 0)))
        weights.append(float(match[6]))
    structure = Structure(genes, inputs, activation)
    return Genome(structure, np.array(weights), np.full(len(genes), START_STEP_SIZE))


def fully_connected(inputs: int, outputs: int) -> Structure:
    """Every output joined to every input, with no bias and no hidden neuron: where EANT starts."""
    leaves = [Gene(Kind.INPUT, index) for index in range(inputs)]
    trees = ([Gene(Kind.NEURON, output, inputs), *leaves] for output in range(outputs))
    return Structure([gene for tree in trees for gene in tree], inputs)
