"""Test vectors: seeded steps of a policy file through onnxruntime, which every export must reproduce."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from hilkit.errors import InputError, RunError
from hilkit.firmware_export.source import number
from hilkit.policy.network import SLOT, Activation, Network
from hilkit.policy.nodes import live_nodes
from hilkit.policy.policy import Policy
from hilkit.policy.runner import PolicyRunner
from hilkit.state import ACTIONS, HOVER_ACTION, OBSERVATION_LIMITS, OBSERVATIONS, Array

TOLERANCE = 1e-5
_WIDEST_TOLERANCE = 1e-3  # of an action's range, or of a state that is larger
_COUNT = 64
_STEPS = 4  # taken from a zero state, so that each example's state is one that the policy can reach
_STORED = 4  # examples that go into the exported code, for its self-test
_MARGIN = 6  # times the typical rounding error
_EPSILON = float(np.finfo(np.float32).eps)

_FUNCTIONS: dict[Activation, Callable[[Array], Array]] = {
    Activation.LINEAR: lambda x: x,
    Activation.TANH: np.tanh,
    Activation.RELU: lambda x: np.maximum(x, 0),
    Activation.SIGMOID: lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    Activation.CLIP: lambda x: np.clip(x, -1, 1),
    Activation.SQUARE: np.square,
}


@dataclass(frozen=True)
class Examples:
    """Independent steps, from near the hover out to the limits of the observation."""

    given: Array  # [N, 16 + k]: observation, last action, state
    expected: Array  # [N, 4 + k]: action, next state
    tolerance: Array  # [N]

    @property
    def rows(self) -> Array:
        return np.column_stack([self.given, self.expected, self.tolerance]).astype(np.float32)

    def stored(self) -> Self:
        """The few that a target keeps."""
        rows = np.linspace(len(self.given) - 1, 0, _STORED, endpoint=False).astype(int)[::-1]
        return type(self)(self.given[rows], self.expected[rows], self.tolerance[rows])

    def csv(self) -> str:
        states = [f"state_{index}" for index in range(self.expected.shape[1] - len(ACTIONS))]
        header = [*SLOT, *states, *ACTIONS, *(f"next_{name}" for name in states), "tolerance"]
        return "".join(f"{','.join(row)}\n" for row in [header, *(map(number, row) for row in self.rows)])

    def check(self, results: Array, what: str) -> float:
        """The largest difference of results [N, 4 + k] from those expected, if all are within tolerance."""
        if results.shape != self.expected.shape:
            raise RunError(f"{what} did not answer every test vector")
        differences = np.abs(results - self.expected).max(axis=1)
        if not (differences <= self.tolerance).all():
            raise RunError(f"{what} differs from the policy by {differences.max():.2g} on the test vectors")
        return float(differences.max())


def make_examples(policy: Policy) -> Examples:
    """Also checks that the policy's network computes what its file does."""
    network = policy.network
    random = np.random.default_rng(0)
    sizes = np.geomspace(0.002, 1, _COUNT - 1)
    sizes = np.concatenate([[0], sizes])[:, None]
    runner = PolicyRunner(policy, _COUNT)
    for _ in range(_STEPS):
        observations = sizes * random.uniform(-1, 1, (_COUNT, len(OBSERVATIONS))) * OBSERVATION_LIMITS
        last_actions = np.clip(HOVER_ACTION + sizes * random.uniform(-1, 1, (_COUNT, len(ACTIONS))), -1, 1)
        given = np.hstack([observations, last_actions, runner.state]).astype(np.float32)
        expected = np.hstack([runner.act_batch(observations, last_actions), runner.state])
    with np.errstate(all="ignore"):
        exact, rounding = _evaluate(network, given)
    if not (np.isfinite(given).all() and np.isfinite(expected).all() and np.isfinite(rounding).all()):
        raise InputError(f"the policy {policy.name} overflows on inputs within the observation's limits")
    # Beyond 100 or so, neighbouring float32 numbers are themselves more than 1e-5 apart.
    # The rounding may be the conversion's and not the file's, so it excuses only so much.
    widest = _WIDEST_TOLERANCE * abs(expected).max(axis=1, initial=1)
    examples = Examples(given, expected, np.clip(_MARGIN * rounding.max(axis=1), TOLERANCE, widest))
    examples.check(exact, "the converted network")
    return examples


def _evaluate(network: Network, given: Array) -> tuple[Array, Array]:
    """Actions and next states [N, 4 + k] in float64, and the typical error that float32 adds to them."""
    topology = network.topology
    values, errors = np.zeros((2, topology.slots, len(given)))
    values[: topology.first_node] = np.vstack([np.ones(len(given)), given.T])
    for node in live_nodes(network):
        sources = np.array([source for source, _ in node.links], int)
        weights = np.array([weight for _, weight in node.links])[:, None]
        terms = weights * values[sources]
        total = terms.sum(axis=0)
        # Each product and each partial sum is rounded, and the errors add as independent ones do.
        rounded = np.square(terms).sum(axis=0) + np.square(terms.cumsum(axis=0)).sum(axis=0) / 4
        error = np.sqrt(np.square(weights * errors[sources]).sum(axis=0) + _EPSILON**2 * rounded / 4)
        function = _FUNCTIONS[node.activation]
        values[node.slot] = value = function(total)
        spread = np.maximum(abs(function(total + error) - value), abs(function(total - error) - value))
        # A sigmoid is computed about one half, so its error does not shrink with its value.
        size = 1 if node.activation == Activation.SIGMOID else abs(value)
        errors[node.slot] = spread + _EPSILON * size * (node.activation != Activation.LINEAR)
    actions = np.clip(values[topology.outputs], -1, 1)
    saturated = abs(values[topology.outputs]) - _MARGIN * errors[topology.outputs] > 1
    action_errors = np.where(saturated, 0, errors[topology.outputs])
    results = np.vstack([actions, values[topology.next_state]])
    return results.T, np.vstack([action_errors, errors[topology.next_state]]).T
