"""Gains that vary with the lean, and so with the wind, as a correction around any prototype."""

from collections.abc import Mapping, Sequence

from hilkit.evolve.prototype import Links, Prototype, Wiring
from hilkit.policy.network import SLOT
from hilkit.state import ACTIONS, OBSERVATIONS

_RANGES = dict.fromkeys(OBSERVATIONS, 1.0) | {"qx": 0.25, "qy": 0.25, "qz": 0.25}  # clipped beyond these


def with_products(start: Prototype, products: Mapping[str, Sequence[tuple[str, str]]]) -> Prototype:
    """Add products of pairs of observations to actions, each with a free weight of 0.

    The prototype is told its own share of the last action. Its filters would otherwise take what the
    correction cancels for a gust, and cancel it again.
    """
    kept = start.network.topology.states
    wiring = Wiring(kept + len(products))
    inputs = list(wiring.inputs)
    for action, memory in zip(products, wiring.state[kept:], strict=True):
        slot = SLOT[f"last_{action}"]
        inputs[inputs.index(slot)] = wiring.node([(slot, 1.0), (memory, -1.0)])
    outputs, next_state = wiring.include(start, inputs, wiring.state[:kept])
    names = sorted({name for pairs in products.values() for pair in pairs for name in pair})
    clipped: dict[str, Links] = {n: [(wiring.clip([(SLOT[n], 1.0)], _RANGES[n]), 1.0)] for n in names}
    for action, pairs in products.items():
        terms = [(wiring.node(wiring.product(clipped[a], clipped[b])), 0.0) for a, b in pairs]
        next_state.append(wiring.tunable(terms))
        outputs[ACTIONS.index(action)] = wiring.node(
            [(outputs[ACTIONS.index(action)], 1), (next_state[-1], 1)]
        )
    return wiring.prototype(outputs, next_state)
