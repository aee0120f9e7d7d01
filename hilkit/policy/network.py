"""The one network type: a list of nodes, each an activation of a weighted sum of earlier values.

Values live in numbered slots: the constant 1, the inputs, the state carried over from the last step,
then one slot a node. A helicopter policy has 16 inputs (the observation, then the last action) and four
outputs, which whoever runs it clips to ±1.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hilkit.state import ACTIONS, OBSERVATIONS, Array

BIAS = 0  # the slot that holds 1
FIRST_INPUT = 1
POLICY_INPUTS = len(OBSERVATIONS) + len(ACTIONS)
# The slots of a policy's inputs by name: "u", ..., "qz", "last_aileron", ..., "last_collective".
SLOT = {
    name: FIRST_INPUT + index
    for index, name in enumerate((*OBSERVATIONS, *(f"last_{action}" for action in ACTIONS)))
}


class Activation(IntEnum):
    LINEAR = 0
    TANH = 1
    RELU = 2
    SIGMOID = 3
    CLIP = 4  # to ±1
    SQUARE = 5  # two of these multiply two signals, which gain scheduling needs


class Topology(NamedTuple):
    """A network without its weights, in the form that compiled code takes. Arrays are int32."""

    inputs: int
    activations: Array  # [nodes]
    starts: Array  # [nodes + 1]: node n sums the links starts[n]:starts[n + 1]
    sources: Array  # [links]: the slot that each link reads, always before its node's own
    outputs: Array  # [outputs]: slots
    next_state: Array  # [states]: the slots that become the next step's state

    @property
    def states(self) -> int:
        return len(self.next_state)

    @property
    def first_state(self) -> int:
        return FIRST_INPUT + self.inputs

    @property
    def first_node(self) -> int:
        return self.first_state + self.states

    @property
    def slots(self) -> int:
        return self.first_node + len(self.activations)

    def links(self, node: int) -> slice:
        """Where a node's links are in `sources` and in the weights."""
        return slice(int(self.starts[node]), int(self.starts[node + 1]))


@dataclass(frozen=True, eq=False)
class Network:
    topology: Topology
    weights: Array  # [links], float32

    def __post_init__(self) -> None:
        if self.weights.shape != self.topology.sources.shape:  # compiled code would read past the end
            raise ValueError(f"the topology has {len(self.topology.sources)} links, not {self.weights.shape}")

    def with_weights(self, weights: ArrayLike) -> Self:
        return replace(self, weights=np.array(weights, np.float32).reshape(self.weights.shape))


class NetworkBuilder:
    """Adds nodes one at a time. `inputs` and `state` list their slots, and `node` returns one."""

    def __init__(self, states: int = 0, inputs: int = POLICY_INPUTS) -> None:
        self.inputs = range(FIRST_INPUT, FIRST_INPUT + inputs)
        self.state = range(self.inputs.stop, self.inputs.stop + states)
        self._activations: list[int] = []
        self._starts = [0]
        self._sources: list[int] = []
        self._weights: list[float] = []

    def node(self, links: Iterable[tuple[int, float]], activation: Activation = Activation.LINEAR) -> int:
        """Add a node from (source slot, weight) pairs. Zero weights are kept, for evolution to use."""
        slot = self.state.stop + len(self._activations)
        for source, weight in links:
            if not 0 <= source < slot:
                raise ValueError(f"the node in slot {slot} cannot read slot {source}")
            self._sources.append(source)
            self._weights.append(weight)
        self._activations.append(activation)
        self._starts.append(len(self._sources))
        return slot

    def embed(
        self, network: Network, inputs: Sequence[int], state: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        """Copy a network in, fed from these slots. Returns the slots of its outputs and next state."""
        topology = network.topology
        slots = [BIAS, *inputs, *state]
        if len(slots) != topology.first_node:
            raise ValueError("the embedded network has other inputs or state")
        for node, activation in enumerate(topology.activations):
            links = topology.links(node)
            sources = [slots[source] for source in topology.sources[links]]
            slots.append(self.node(zip(sources, network.weights[links], strict=True), Activation(activation)))
        return [slots[slot] for slot in topology.outputs], [slots[slot] for slot in topology.next_state]

    def build(self, outputs: Sequence[int], next_state: Sequence[int] = ()) -> Network:
        slots = self.state.stop + len(self._activations)
        if len(next_state) != len(self.state) or not all(0 <= s < slots for s in (*outputs, *next_state)):
            raise ValueError("outputs and next_state must name existing slots, one for each state")
        arrays = (self._activations, self._starts, self._sources, outputs, next_state)
        topology = Topology(len(self.inputs), *(np.array(values, np.int32) for values in arrays))
        return Network(topology, np.array(self._weights, np.float32))
