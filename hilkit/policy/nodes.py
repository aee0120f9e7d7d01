"""A network as plain nodes and layers, for the code that writes it in another language."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hilkit.policy.network import BIAS, Activation, Network
from hilkit.state import Array

Links = tuple[tuple[int, float], ...]  # (source slot, weight)


@dataclass(frozen=True)
class Node:
    slot: int
    activation: Activation
    links: Links


def live_nodes(network: Network) -> list[Node]:
    """The nodes that an output or the next state depends on, in order, without their zero weights."""
    topology = network.topology
    needed = {*topology.outputs.tolist(), *topology.next_state.tolist()}
    nodes = []
    for index in reversed(range(len(topology.activations))):
        if (slot := topology.first_node + index) in needed:
            span = topology.links(index)
            pairs = zip(topology.sources[span].tolist(), network.weights[span].tolist(), strict=True)
            links = tuple((source, weight) for source, weight in pairs if weight)
            needed.update(source for source, _ in links)
            nodes.append(Node(slot, Activation(topology.activations[index]), links))
    return nodes[::-1]


def layers_of(nodes: Iterable[Node]) -> list[list[Node]]:
    """The nodes by depth: each layer reads only the inputs and earlier layers."""
    depth: dict[int, int] = {}
    layers: list[list[Node]] = []
    for node in nodes:
        depth[node.slot] = 1 + max((depth.get(source, -1) for source, _ in node.links), default=-1)
        if depth[node.slot] == len(layers):
            layers.append([])
        layers[depth[node.slot]].append(node)
    return layers


def sources_of(columns: Iterable[Links]) -> list[int]:
    """The slots that these sums read, the constant aside."""
    return sorted({source for links in columns for source, _ in links} - {BIAS})


def weight_matrix(columns: Sequence[Links], sources: Sequence[int]) -> Array:
    """Weights [1 + sources, columns], with the biases in the first row."""
    row = {slot: index for index, slot in enumerate([BIAS, *sources])}
    matrix = np.zeros((len(row), len(columns)))
    for column, links in enumerate(columns):
        for source, weight in links:
            matrix[row[source], column] += weight
    return matrix
