"""A network together with the weights of it that evolution may change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hilkit.policy.network import Activation, Network, NetworkBuilder
from hilkit.state import Array

Links: TypeAlias = list[tuple[int, float]]


@dataclass(frozen=True, eq=False)
class Prototype:
    network: Network
    free: Array  # [genes]: indices into the weights. The others are structure, such as an integrator's 1.

    @classmethod
    def all_free(cls, network: Network) -> Self:
        return cls(network, np.arange(len(network.weights)))

    @property
    def genes(self) -> Array:
        return self.network.weights[self.free].astype(float)

    def weights(self, genes: ArrayLike) -> Array:
        """Whole weight vectors [..., links] for genes [..., genes]."""
        weights = np.tile(self.network.weights, (*np.shape(genes)[:-1], 1))
        weights[..., self.free] = genes
        return weights

    def grown(self, genes: ArrayLike) -> Network:
        return self.network.with_weights(self.weights(genes))


class Wiring(NetworkBuilder):
    """A builder that remembers which links are free."""

    def __init__(self, states: int = 0) -> None:
        super().__init__(states)
        self._free: list[int] = []

    def tunable(
        self, free: Links, fixed: Iterable[tuple[int, float]] = (), activation: Activation = Activation.LINEAR
    ) -> int:
        self._free += range(len(self._weights), len(self._weights) + len(free))
        return self.node([*free, *fixed], activation)

    def clip(self, links: Links, limit: float) -> int:
        """A node that holds a sum as a share of `limit`, from -1 to 1."""
        return self.node(scaled(links, 1 / limit), Activation.CLIP)

    def product(self, first: Links, second: Links) -> Links:
        """The product of two sums, as a quarter of the difference of two squares."""
        larger = self.node([*first, *second], Activation.SQUARE)
        smaller = self.node([*first, *scaled(second, -1)], Activation.SQUARE)
        return [(larger, 0.25), (smaller, -0.25)]

    def include(
        self, prototype: Prototype, inputs: Sequence[int], state: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        """As `embed`, keeping the prototype's free links free."""
        self._free += (prototype.free + len(self._weights)).tolist()
        return self.embed(prototype.network, inputs, state)

    def prototype(self, outputs: Sequence[int], next_state: Sequence[int] = ()) -> Prototype:
        return Prototype(self.build(outputs, next_state), np.array(self._free, int))


def scaled(links: Links, factor: float) -> Links:
    return [(source, weight * factor) for source, weight in links]
