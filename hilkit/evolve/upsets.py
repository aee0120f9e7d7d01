"""Recoveries from upsets: a rogue pilot flies while the policy runs in shadow, and then hands over."""

from typing import NamedTuple

import numpy as np

from hilkit.policy.network import BIAS, SLOT, Network, NetworkBuilder
from hilkit.sim.fleet import Fleet
from hilkit.state import GRAVITY, Array

# For each action, what the rogue steers, its gain on that, and the largest last command it leaves behind.
_STEERED = ("qx", "qy", "qz", "w")
_GAINS = np.array([0.9, -0.8, 0.3, -0.06])
_KICKS = np.array([0.35, 0.3, 0.2, 0.7])
_CALM_STEPS, _RUN_STEPS, _LURCH_STEPS = 40, 25, 5


class Upsets(NamedTuple):
    """What the rogue does in each episode. Each field is [N, 4], in the order of the actions."""

    run: Array  # the qx, qy, qz and w that it holds for 2.5 s
    lurch: Array  # those that it then makes for during 0.5 s
    kick: Array  # what it adds to its last command


class Recoveries(NamedTuple):
    handed_over: Array  # [N, 12]: the true observation when the policy took over
    costs: Array  # [N]: of the recovery alone
    crashed: Array  # [N]: during the recovery
    last: Array  # [N, 12]


def draw_upsets(episodes: Array, generator: np.random.Generator) -> Upsets:
    """Up to about 2.5 m/s and 5 m on each axis, and 20° of lean."""
    run, lurch, kick = generator.uniform(-1, 1, (3, len(episodes), 4))
    side = episodes["v_drag"] * episodes["wind_v"] - episodes["side_thrust"]
    run *= (0.06, 0.05, 0.05, 2.0)
    run[:, 0] = (run[:, 0] + side / (2 * GRAVITY)).clip(-0.17, 0.17)
    run[:, 1] -= episodes["u_drag"] * episodes["wind_u"] / (2 * GRAVITY)
    lurch = run / 2 + lurch * (0.12, 0.1, 0.05, 1.0)
    lurch[:, :3] *= np.minimum(1, 0.17 / np.linalg.norm(lurch[:, :3], axis=1, keepdims=True))
    return Upsets(run, lurch, kick * _KICKS)


def _shared_controls(network: Network) -> Network:
    """Each action is the policy's, a constant and a steered input, weighted by the last twelve links."""
    builder = NetworkBuilder(network.topology.states)
    actions, next_state = builder.embed(network, builder.inputs, builder.state)
    pairs = zip(actions, _STEERED, strict=True)
    return builder.build(
        [builder.node([(a, 1), (BIAS, 0), (SLOT[name], 0)]) for a, name in pairs], next_state
    )


def recover(
    network: Network, episodes: Array, upsets: Upsets, steps: int, weights: Array | None = None
) -> Recoveries:
    """Fly each episode into its upset, and then for `steps` under the policy or its row of `weights`."""
    shared, fleet = _shared_controls(network), Fleet(episodes)
    flying = np.tile(shared.weights, (len(episodes), 1))
    if weights is not None:
        flying[:, :-12] = weights
    trim = np.outer(-GRAVITY / episodes["collective_gain"], (0, 0, 0, 1))

    def steer(target: Array, extra: Array | float, count: int) -> None:
        rogue = flying.copy()
        rogue[:, -12::3], rogue[:, -11::3], rogue[:, -10::3] = 0, trim + _GAINS * target + extra, -_GAINS
        fleet.fly(shared, count, rogue)

    fleet.fly(shared, _CALM_STEPS, flying)
    steer(upsets.run, 0.0, _RUN_STEPS)
    steer(upsets.lurch, 0.0, _LURCH_STEPS)
    steer(upsets.lurch, upsets.kick, 1)
    handed_over, before, wrecked = fleet.truth.copy(), fleet.returns, fleet.crashed
    fleet.fly(shared, steps, flying)
    return Recoveries(handed_over, before - fleet.returns, fleet.crashed & ~wrecked, fleet.truth)
