"""A genome as a bounded correction to a helicopter policy.

A random network crashes the helicopter within seconds, so EANT starts from a policy that flies and from a
genome that adds nothing to it.
"""

from collections.abc import Sequence

import numpy as np

from hilkit.evolve.eant.genome import START_STEP_SIZE, Gene, Genome, Kind, Structure
from hilkit.evolve.eant.variation import Breeder, Variation
from hilkit.policy.network import BIAS, Activation, Network, NetworkBuilder
from hilkit.state import ACTIONS, HOVER_ACTION, OBSERVATIONS, Array

BOUND = 0.1  # of a command's range of ±1
TASK = "helicopter correction"  # marks a population file

# What a genome reads: the observation, the last action, and what the base policy now wants.
SIGNALS = (*OBSERVATIONS, *(f"last_{name}" for name in ACTIONS), *(f"base_{name}" for name in ACTIONS))
# Each signal is (value - centre) * scale, so that a weight of 1 is about as large as a good gain.
_CENTRES = (0.0,) * len(OBSERVATIONS) + HOVER_ACTION * 2
_SCALES = (1.0,) * 9 + (10.0,) * 3 + (5.0,) * 8
# Each output starts on its own axis, and links across axes have to grow.
AXES = {
    "aileron": ("v", "y", "p", "qx"),
    "elevator": ("u", "x", "q", "qy"),
    "rudder": ("r", "qz"),
    "collective": ("w", "z"),
}
VARIATION = Variation(structural=0.1, max_genes=80, min_step_size=0.002)


def no_correction() -> Genome:
    """The genome from which all corrections descend. Its outputs are zero."""
    genes = []
    for output, (action, observed) in enumerate(AXES.items()):
        inputs = [SIGNALS.index(name) for name in (*observed, f"last_{action}", f"base_{action}")]
        leaves = [Gene(Kind.BIAS), *(Gene(Kind.INPUT, index) for index in inputs)]
        genes += [Gene(Kind.NEURON, output, len(leaves)), *leaves]
    weights = np.array([gene.kind is Kind.NEURON for gene in genes], float)
    return Genome(Structure(genes, len(SIGNALS)), weights, np.full(len(genes), START_STEP_SIZE / 2))


def correction_breeder(random: np.random.Generator, ancestors: Sequence[Genome] = ()) -> Breeder:
    return Breeder(list(ancestors) or [no_correction()], random, VARIATION)


def signal_sizes(observations: Array, actions: Array) -> Array:
    """The root mean square of each signal over a stretch of flight. The base's commands are about as sent."""
    signals = (np.hstack([observations, actions, actions]) - _CENTRES) * _SCALES
    return np.sqrt(np.square(signals).mean(axis=0))


def corrected(base: Network, genome: Genome) -> Network:
    """The policy whose commands are the base's plus at most `BOUND`. The base's state comes first."""
    own = base.topology.states
    builder = NetworkBuilder(own + genome.network.topology.states)
    commands, base_state = builder.embed(base, builder.inputs, builder.state[:own])
    signals = [
        builder.node([(slot, scale), (BIAS, -centre * scale)] if centre else [(slot, scale)])
        for slot, centre, scale in zip((*builder.inputs, *commands), _CENTRES, _SCALES, strict=True)
    ]
    wishes, genome_state = builder.embed(genome.network, signals, builder.state[own:])
    shares = [builder.node([(wish, 1.0)], Activation.CLIP) for wish in wishes]
    outputs = [
        builder.node([(command, 1.0), (share, BOUND)])
        for command, share in zip(commands, shares, strict=True)
    ]
    return builder.build(outputs, base_state + genome_state)


def corrected_weights(network: Network, structure: Structure, weights: Array) -> Array:
    """For a `corrected` network, the weights [N, links] of genomes [N, genes] of the same structure."""
    rows = np.tile(network.weights, (len(weights), 1))
    stop = len(network.weights) - 3 * len(ACTIONS)  # a clip and a sum of two follow for each action
    rows[:, stop - len(structure.genes) : stop] = weights[:, structure.wiring[1]]
    return rows
