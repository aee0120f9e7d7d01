"""The kernel, onnxruntime, compiled C and Lua compute the same policy."""

import subprocess
from contextlib import ExitStack

import numpy as np
import pytest

from hilkit.firmware_export.export import export_policy
from hilkit.firmware_export.verify import c_command, lua_command
from hilkit.policy.forward import forward
from hilkit.policy.network import Activation
from hilkit.policy.policy import Policy, load_policy, shipped_names
from hilkit.policy.runner import PolicyRunner
from hilkit.sim.conditions import BENCHMARK, draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.rollout import rollout
from hilkit.state import HOVER_ACTION
from tests.foreign import CONVERTIBLE
from tests.networks import dense_network, random_inputs, random_network

OTHERS = {
    **{f"random {seed}": lambda seed=seed: random_network(seed, 80) for seed in range(8)},
    "more values than Lua has locals": lambda: dense_network([2, 170, 1], activation=Activation.RELU),
    "12-64-4": lambda: dense_network([64]),
    "odd widths": lambda: dense_network([13, 7], activation=Activation.SIGMOID),
    "gated": lambda: Policy.from_bytes(CONVERTIBLE["gated recurrent"], "gated").network,
}


@pytest.fixture
def engines(need, tmp_path):
    """For a policy, functions from inputs and states to rows of action and next state."""
    with ExitStack() as stack:

        def served(command):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
            process = stack.enter_context(subprocess.Popen(command, **pipes))

            def answer(row):
                print(*row.tolist(), file=process.stdin)
                return process.stdout.readline().split()

            return lambda inputs, states: np.array(
                [answer(row) for row in np.hstack([inputs, states])], float
            )

        def build(policy, batch):
            runner = PolicyRunner(policy, batch)

            def by_onnxruntime(inputs, states):
                runner.state = states
                return np.hstack([runner.act_batch(inputs[:, :12], inputs[:, 12:]), runner.state])

            source, script = (export_policy(policy, kind, tmp_path).files[0] for kind in ("c", "lua"))
            return {
                "onnxruntime": by_onnxruntime,
                "c": served(c_command(source, need("cc"), tmp_path)),
                "lua": served(lua_command(script, need("lua5.3"))),
            }

        yield build


@pytest.mark.parametrize("name", [*shipped_names(), *OTHERS])
def test_each_step_agrees(name, engines):
    policy = Policy.from_network(OTHERS[name](), name) if name in OTHERS else load_policy(name)
    inputs, states = random_inputs(7, policy.signature.states, count=200)
    actions, next_states = forward(policy.network, inputs, states)
    expected = np.hstack([np.clip(actions, -1, 1), next_states])
    if name not in OTHERS:
        assert abs(actions).max() > 1  # some saturate
    for engine, step in engines(policy, len(inputs)).items():
        assert step(inputs, states) == pytest.approx(expected, abs=1e-5), engine


@pytest.mark.parametrize("name", shipped_names())
def test_returns_agree_in_closed_loop(name, engines):
    policy, steps = load_policy(name), 1500
    episodes = draw_episodes(BENCHMARK.fixing(wind_u=3.0, wind_v=-2.0), 1, 5)
    expected = rollout(policy.network, episodes, steps=steps)
    assert not expected.crashed.any()
    for engine, step in engines(policy, 1).items():
        fleet, carried = Fleet(episodes), np.array([[*HOVER_ACTION, *np.zeros(policy.signature.states)]])
        for _ in range(steps):
            carried = step(np.hstack([fleet.observations, carried[:, :4]]), carried[:, 4:])
            fleet.step(carried[:, :4])
        assert fleet.returns == pytest.approx(expected.returns, rel=1e-3), engine
