"""Weighted sums as values, so that running a graph on them yields the network that it computes."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from hilkit.errors import InputError
from hilkit.policy.network import BIAS, Activation, Network, NetworkBuilder

MAX_LINKS = 1_000_000
_OPEN_BOUND = 1e30  # exporters write float32's largest number for no bound


class Sum:
    """A weighted sum of slots. It becomes a node only when something needs it in one slot."""

    __slots__ = ("slot", "terms")

    def __init__(self, terms: dict[int, float]) -> None:
        self.terms = {slot: weight for slot, weight in terms.items() if weight}
        self.slot = next(iter(self.terms)) if list(self.terms.values()) == [1.0] else None

    @classmethod
    def of(cls, value: "Self | float") -> Self:
        return value if isinstance(value, cls) else cls({BIAS: float(value)})  # type: ignore[arg-type]

    @property
    def signals(self) -> int:
        """How many slots it reads, the constant aside."""
        return len(self.terms) - (BIAS in self.terms)


class Tracer:
    """Arithmetic on sums, which records the nodes that it needs."""

    def __init__(self, states: int) -> None:
        self._states = states
        layout = NetworkBuilder(states)
        self.inputs = [Sum({slot: 1.0}) for slot in layout.inputs]
        self.state = [Sum({slot: 1.0}) for slot in layout.state]
        self._first_node = layout.state.stop
        self._nodes: list[tuple[Sum, Activation]] = []
        self._work = 0

    def combine(self, parts: Iterable[tuple[Sum, float]]) -> Sum:
        terms: dict[int, float] = {}
        for part, factor in parts:
            self._work += len(part.terms) or 1
            for slot, weight in part.terms.items():
                terms[slot] = terms.get(slot, 0.0) + factor * weight
        if self._work > 4 * MAX_LINKS:  # a bias or a scaling goes over a layer's weights again
            raise InputError(f"it has more than {MAX_LINKS:,} weights")
        return Sum(terms)

    def affine(self, value: Sum, scale: float, offset: float) -> Sum:
        return self.combine([(value, scale), (Sum.of(1.0), offset)])

    def settle(self, value: Sum) -> Sum:
        """The same value in at most one signal, so that a layer that reads it does not repeat its links."""
        return value if value.signals <= 1 else Sum({self._slot(value): 1.0})

    def activate(self, value: Sum, activation: Activation) -> Sum:
        self._nodes.append((value, activation))
        return Sum({self._first_node + len(self._nodes) - 1: 1.0})

    def multiply(self, first: Sum, second: Sum) -> Sum:
        for factor, other in (first, second), (second, first):
            if not factor.signals:
                return self.affine(other, factor.terms.get(BIAS, 0.0), 0.0)
        if first is second:
            return self.activate(first, Activation.SQUARE)
        # ab = ((a + b)² - (a - b)²) / 4
        first, second = self.settle(first), self.settle(second)
        plus, minus = (
            self.activate(self.combine([(first, 0.5), (second, half)]), Activation.SQUARE)
            for half in (0.5, -0.5)
        )
        return self.combine([(plus, 1.0), (minus, -1.0)])

    def clip(self, value: Sum, low: float, high: float) -> Sum:
        if low >= high:
            return Sum.of(high)
        if low <= -_OPEN_BOUND and high >= _OPEN_BOUND:
            return value
        middle, half = (high + low) / 2, (high - low) / 2
        if abs(middle) <= 1:
            unit = self.activate(self.affine(value, 1 / half, -middle / half), Activation.CLIP)
            return self.affine(unit, half, middle)
        # Adding a large bound and taking it off again would round a small value away. So each side is
        # limited on its own, outward from the point of the range that is nearest to zero.
        nearest = min(max(0.0, low), high)
        if low < nearest < high:
            value = self.settle(value)
        parts = [(Sum.of(1.0), nearest)]
        for room, side in (high - nearest, 1.0), (nearest - low, -1.0):
            if room:
                excess = self.activate(self.affine(value, side, -side * nearest), Activation.RELU)
                parts.append((self.clip(excess, -room, room) if room < _OPEN_BOUND else excess, side))
        return self.combine(parts)

    def build(self, outputs: Sequence[Sum], next_state: Sequence[Sum]) -> Network:
        """The network of the nodes that these results depend on."""
        results = [self._slot(value) for value in (*outputs, *next_state)]
        nodes = list(enumerate(self._nodes, self._first_node))
        needed = set(results)
        for slot, (value, _) in reversed(nodes):
            if slot in needed:
                needed.update(value.terms)
        builder = NetworkBuilder(self._states)
        moved = {slot: slot for slot in range(self._first_node)}
        for slot, (value, activation) in nodes:
            if slot in needed:
                if not math.isfinite(sum(value.terms.values())):
                    raise InputError("its weights hold NaN or infinity")
                links = sorted((moved[source], weight) for source, weight in value.terms.items())
                moved[slot] = builder.node(links, activation)
        slots = [moved[slot] for slot in results]
        with np.errstate(over="ignore"):
            network = builder.build(slots[: len(outputs)], slots[len(outputs) :])
        if len(network.weights) > MAX_LINKS:
            raise InputError(f"it has more than {MAX_LINKS:,} weights")
        if not np.isfinite(network.weights).all():
            raise InputError("its weights overflow float32")
        return network

    def _slot(self, value: Sum) -> int:
        if value.slot is None:
            value.slot = self._first_node + len(self._nodes)
            self._nodes.append((value, Activation.LINEAR))
        return value.slot
