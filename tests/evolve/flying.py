"""Ways of flying a network that several test files need."""

import numpy as np

from hilkit.policy.forward import forward
from hilkit.policy.runner import PolicyRunner
from hilkit.sim.fleet import Fleet
from hilkit.state import HOVER_ACTION, OBSERVATION_LIMITS


def cost_between(network, episodes, start, stop):
    """The mean cost of these steps, as if for a whole episode."""
    fleet = Fleet(episodes)
    fleet.fly(network, start)
    before = fleet.returns
    fleet.fly(network, stop - start)
    assert not fleet.crashed.any()
    return (before - fleet.returns).mean() * 6000 / (stop - start)


def cost_after_shadow(network, pilot, episodes, shadow, meddle=lambda step: 0.0):
    """The cost of 5 s under a network that ran in shadow for the last `shadow` steps of a pilot's 20 s."""
    fleet = Fleet(episodes)
    sent, pilot_state, state = np.tile(HOVER_ACTION, (len(episodes), 1)), None, None
    for step in range(250):
        inputs = np.hstack([fleet.observations, sent])
        if step >= 200 - shadow:
            sent, state = forward(network, inputs, state)
        if step < 200:
            sent, pilot_state = forward(pilot, inputs, pilot_state)
            sent, before = sent + meddle(step), None
        elif before is None:
            before = fleet.returns
        sent = sent.clip(-1, 1)
        fleet.step(sent)
    assert not fleet.crashed.any()
    return (before - fleet.returns).mean() * 6000 / 50


def runtime_disagreement(policy, network):
    """The most by which onnxruntime's action differs from the kernel's, from the hover out to the limits."""
    generator, runner = np.random.default_rng(0), PolicyRunner(policy, 256)
    scale = np.geomspace(0.003, 1, 256)[:, None] * (*OBSERVATION_LIMITS, 1, 1, 1, 1)
    worst = 0.0
    for _ in range(40):
        inputs = (scale * generator.uniform(-1, 1, scale.shape)).astype(np.float32)
        expected = forward(network, inputs, runner.state if network.topology.states else None)[0].clip(-1, 1)
        worst = max(worst, np.abs(runner.act_batch(inputs[:, :12], inputs[:, 12:]) - expected).max())
    assert np.abs(runner.state).max(initial=0) < 25
    return worst
