"""The fixed topologies: the paper's two, and linear, dense and recurrent ones."""

import numpy as np

from hilkit.evolve.prototype import Links, Prototype, Wiring
from hilkit.policy.baseline import BASELINE_GAINS
from hilkit.policy.network import BIAS, SLOT, Activation, Network, NetworkBuilder
from hilkit.state import OBSERVATIONS

PAPER_INPUTS = tuple(name for name in OBSERVATIONS if name not in ("p", "q", "r"))
# What each action is mainly answerable for: an offset, then what damps it.
AXIS_INPUTS = {
    "aileron": ("y", "v", "qx", "p"),
    "elevator": ("x", "u", "qy", "q"),
    "rudder": ("qz", "r"),
    "collective": ("z", "w"),
}


def _baseline_links(action: str, inputs: tuple[str, ...], from_baseline: bool) -> Links:
    bias, gains = BASELINE_GAINS[action] if from_baseline else (0.0, {})
    return [(BIAS, bias), *((SLOT[name], gains.get(name, 0.0)) for name in inputs)]


def single_layer_network(from_baseline: bool = True) -> Network:
    """The paper's perceptron: each action reads the nine inputs that are not rates."""
    builder = NetworkBuilder()
    return builder.build([builder.node(_baseline_links(a, PAPER_INPUTS, from_baseline)) for a in AXIS_INPUTS])


def expert_network(from_baseline: bool = True) -> Network:
    """The paper's network, as far as its text tells: a chain for each action, on that axis's offset e.

    s = bias + gains · inputs + k2 tanh(k3 e), and the action is k6 tanh(k7 s) + k8 s.
    """
    builder = NetworkBuilder()
    outputs = []
    for action, names in AXIS_INPUTS.items():
        inputs = tuple(name for name in names if name in PAPER_INPUTS)
        bent = builder.node([(SLOT[inputs[0]], 0.0)], Activation.TANH)
        total = builder.node([*_baseline_links(action, inputs, from_baseline), (bent, 0.0)])
        squashed = builder.node([(total, 0.0)], Activation.TANH)
        outputs.append(builder.node([(squashed, 0.0), (total, float(from_baseline))]))
    return builder.build(outputs)


def linear_network(from_baseline: bool = True) -> Network:
    """Each action reads its own axis, rates included, and its own last value."""
    builder = NetworkBuilder()
    links = (_baseline_links(a, (*names, f"last_{a}"), from_baseline) for a, names in AXIS_INPUTS.items())
    return builder.build([builder.node(row) for row in links])


def with_hidden_layer(
    start: Prototype, hidden: int, recurrent: bool, generator: np.random.Generator
) -> Prototype:
    """A prototype plus a dense tanh layer on the observation, which adds nothing to the actions at first."""
    kept = start.network.topology.states
    wiring = Wiring(kept + hidden * recurrent)
    actions, next_state = wiring.include(start, wiring.inputs, wiring.state[:kept])
    sources = [BIAS, *wiring.inputs[: len(OBSERVATIONS)], *wiring.state[kept:]]
    weights = generator.normal(0, 0.5 / np.sqrt(len(sources)), (hidden, len(sources)))
    layer = [wiring.tunable(list(zip(sources, row, strict=True)), (), Activation.TANH) for row in weights]
    outputs = [wiring.tunable([(unit, 0.0) for unit in layer], [(action, 1.0)]) for action in actions]
    return wiring.prototype(outputs, next_state + layer * recurrent)
