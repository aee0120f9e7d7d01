"""Runs a network in compiled code, on a block of lanes."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hilkit.kernel.jit import compiled, lean
from hilkit.kernel.lanes import Value, empty_blocks, from_blocks, like, load, store, to_blocks
from hilkit.kernel.maths import clip, maximum, tanh
from hilkit.policy.network import BIAS, FIRST_INPUT, Activation, Network, Topology
from hilkit.state import Array


def value_blocks(topology: Topology, blocks: int, dtype: DTypeLike = np.float32) -> Array:
    """Zeroed slots [blocks, rows, LANES] for a network, with spare rows for `carry_state`."""
    values = empty_blocks(blocks, topology.slots + topology.states, dtype)
    values[:, BIAS] = 1
    return values


@lean
def _activate(activation: int, total: Value) -> Value:
    if activation == Activation.LINEAR:
        return total
    if activation == Activation.TANH:
        return tanh(total)
    if activation == Activation.SQUARE:
        return total * total
    if activation == Activation.CLIP:
        return clip(total, 1.0)
    if activation == Activation.RELU:
        return maximum(0.0, total)
    return 0.5 + 0.5 * tanh(0.5 * total)


@lean
def run_nodes(topology: Topology, weights: Array, values: Array) -> None:
    """Fill the nodes' slots. `weights` is [links] if all lanes share them, or else [links, LANES]."""
    first_node = FIRST_INPUT + topology.inputs + len(topology.next_state)
    sources, link = topology.sources, 0
    for node in range(len(topology.activations)):
        stop = load(topology.starts, node + 1)
        # Two running sums, so that each multiply-add need not wait for the one before.
        even = odd = like(0.0, load(values, BIAS))
        while link + 1 < stop:
            even += load(weights, link) * load(values, load(sources, link))
            odd += load(weights, link + 1) * load(values, load(sources, link + 1))
            link += 2
        if link < stop:
            even += load(weights, link) * load(values, load(sources, link))
            link += 1
        store(values, first_node + node, _activate(load(topology.activations, node), even + odd))


@lean
def carry_state(topology: Topology, values: Array) -> None:
    """Move on to the next step's state, by way of the spare rows since one state may feed another."""
    states = len(topology.next_state)
    spare = len(values) - states
    for index in range(states):
        store(values, spare + index, load(values, load(topology.next_state, index)))
    for index in range(states):
        store(values, FIRST_INPUT + topology.inputs + index, load(values, spare + index))


@compiled
def _run_blocks(topology: Topology, weights: Array, values: Array) -> None:
    for block in range(len(values)):
        run_nodes(topology, weights, values[block])


def forward(network: Network, inputs: ArrayLike, state: ArrayLike | None = None) -> tuple[Array, Array]:
    """One step in float32: unclipped outputs [N, outputs] and the next state [N, states]."""
    topology = network.topology
    table = np.atleast_2d(np.asarray(inputs, np.float32))
    if table.shape[1:] != (topology.inputs,):
        raise ValueError(f"the network takes inputs [N, {topology.inputs}], not {list(table.shape)}")
    if state is not None:
        table = np.hstack([table, np.asarray(state, np.float32).reshape(len(table), topology.states)])
    given = to_blocks(table, np.float32)
    values = value_blocks(topology, len(given))
    values[:, FIRST_INPUT : FIRST_INPUT + table.shape[1]] = given
    _run_blocks(topology, network.weights, values)
    count = len(table)
    return from_blocks(values[:, topology.outputs], count), from_blocks(values[:, topology.next_state], count)
