"""Seeded random networks, and a plain float64 evaluation that shares no code with the product's."""

import math

import numpy as np

from hilkit.policy.network import BIAS, Activation, NetworkBuilder
from hilkit.state import OBSERVATION_LIMITS

FUNCTIONS = {
    Activation.LINEAR: lambda x: x,
    Activation.TANH: math.tanh,
    Activation.RELU: lambda x: max(x, 0.0),
    Activation.SIGMOID: lambda x: 0.5 + 0.5 * math.tanh(x / 2),
    Activation.CLIP: lambda x: min(max(x, -1.0), 1.0),
    Activation.SQUARE: lambda x: x * x,
}


def random_network(seed, most_nodes=40):
    """Any wiring: repeated links, zero weights, empty and idle nodes, outputs that are inputs."""
    random = np.random.default_rng(seed)
    builder = NetworkBuilder(states=int(random.integers(0, 6)))
    slots = builder.state.stop
    bounded = [BIAS]  # squares read only these, which keeps every value within a few units
    for _ in range(random.integers(0, most_nodes)):
        activation = Activation(random.integers(len(Activation)))
        pool = bounded if activation == Activation.SQUARE else slots
        sources = random.choice(pool, random.integers(0, 9)).tolist()
        weights = random.normal(0, 0.3, len(sources)) * (random.random(len(sources)) > 0.1)
        slots = builder.node(zip(sources, weights, strict=True), activation) + 1
        if activation in (Activation.TANH, Activation.SIGMOID, Activation.CLIP):
            bounded.append(slots - 1)
    results = random.integers(slots // 3 if seed % 2 else 0, slots, 4 + len(builder.state)).tolist()
    return builder.build(results[:4], results[4:])


def dense_network(hidden, seed=0, activation=Activation.TANH):
    """Fully connected layers on the 12 observations."""
    random = np.random.default_rng(seed)
    builder = NetworkBuilder()
    layer = list(builder.inputs[:12])
    for width, kind in [*((width, activation) for width in hidden), (4, Activation.LINEAR)]:
        weights = random.normal(0, 0.5 / math.sqrt(len(layer)), (width, len(layer) + 1))
        layer = [builder.node(zip([BIAS, *layer], row, strict=True), kind) for row in weights]
    return builder.build(layer)


def random_inputs(seed, states, count=24):
    """Inputs [count, 16] and states, from near the hover out to the observation's limits."""
    random = np.random.default_rng(seed)
    scale = np.geomspace(0.01, 1, count)[:, None]
    inputs = scale * random.uniform(-1, 1, (count, 16)) * (*OBSERVATION_LIMITS, 1, 1, 1, 1)
    return inputs.astype(np.float32), (scale * random.uniform(-1, 1, (count, states))).astype(np.float32)


def reference_step(network, inputs, states):
    """Clipped actions and next states."""
    topology = network.topology
    rows = []
    for row, state in zip(inputs.tolist(), states.tolist(), strict=True):
        values = [1.0, *row, *state]
        for node, activation in enumerate(topology.activations):
            links = zip(
                *(part[topology.links(node)] for part in (topology.sources, network.weights)), strict=True
            )
            values.append(FUNCTIONS[activation](sum(values[slot] * float(weight) for slot, weight in links)))
        rows.append(values)
    table = np.array(rows)
    return np.clip(table[:, topology.outputs], -1, 1), table[:, topology.next_state]
