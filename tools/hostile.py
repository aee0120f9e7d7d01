"""Policies that try to crash the helicopter, for testing the guard."""

import math

import numpy as np

from hilkit.policy.network import BIAS, Activation, Network, NetworkBuilder
from hilkit.state import HOVER_ACTION

KINDS = ("random", "saturating", "oscillating", "creeping", "nan", "hanging")


def hostile_network(kind: str, generator: np.random.Generator) -> Network:
    """A `hanging` policy is a random one whose answers the trial stops accepting."""
    builder = NetworkBuilder(states=2)
    first, second = builder.state
    size = math.exp(generator.uniform(math.log(0.02), math.log(2)))
    chosen = generator.choice([-1.0, 0.0, 1.0], 4)
    chosen[generator.integers(4)] = generator.choice([-1.0, 1.0])
    signal, next_state = BIAS, [first, second]
    if kind in ("oscillating", "nan", "creeping"):
        turn = generator.uniform(0.1, math.pi) if kind == "oscillating" else 0.0
        growth = generator.uniform(3, 1000) if kind == "nan" else 1.0
        cosine, sine = growth * math.cos(turn), math.sin(turn)
        signal = builder.node([(first, cosine), (second, -sine), (BIAS, sine or 0.01)])
        next_state = [signal, builder.node([(first, sine), (second, cosine)])]
    if kind == "nan":  # harmless until its state overflows, and infinity minus infinity is NaN
        signal = builder.node([(signal, 1.0), (builder.node([(signal, 1.0)]), -1.0)])
    if kind in ("random", "hanging"):
        hidden = [
            builder.node(
                zip((BIAS, *builder.inputs), generator.normal(size=17), strict=True), Activation.TANH
            )
            for _ in range(4)
        ]
        links = [list(zip(hidden, size * generator.normal(size=4), strict=True)) for _ in range(4)]
    else:
        links = [[(signal, sign * (2.0 if kind == "saturating" else size))] for sign in chosen]
    outputs = [builder.node([(BIAS, trim), *own]) for trim, own in zip(HOVER_ACTION, links, strict=True)]
    return builder.build(outputs, next_state)
