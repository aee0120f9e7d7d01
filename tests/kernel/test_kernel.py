import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from hilkit.kernel.jit import compiled
from hilkit.kernel.lanes import LANES, from_blocks, load, store, to_blocks
from hilkit.kernel.maths import logarithm, sine, tanh
from hilkit.policy.forward import forward
from hilkit.sim import rows
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.vehicle import TEMPEST
from hilkit.state import HOVER_ACTION
from tests.networks import random_inputs, random_network, reference_step


@compiled
def _apply(values, results):
    for row in range(len(values)):
        store(results[0], row, tanh(load(values, row)))
        store(results[1], row, sine(load(values, row)))
        store(results[2], row, logarithm(abs(load(values, row))))


def test_the_polynomials_match_numpy():
    values = np.random.default_rng(0).normal(0, 4, (100, LANES)).astype(np.float32)
    results = np.empty((3, *values.shape), np.float32)
    _apply(values, results)
    exact = values.astype(float)
    np.testing.assert_allclose(results[0], np.tanh(exact), atol=4e-7)
    np.testing.assert_allclose(results[1], np.sin(2 * np.pi * exact), atol=4e-7)
    np.testing.assert_allclose(results[2], np.log(np.abs(exact)), atol=2e-6)


@pytest.mark.parametrize("count", [1, LANES - 1, LANES, 3 * LANES + 5])
def test_tables_pass_through_blocks(count):
    table = np.random.default_rng(count).random((count, 7))
    assert (from_blocks(to_blocks(table, float), count) == table).all()


def test_gust_draws_are_independent_standard_normals():
    unit = TEMPEST.fixing(gust_memory=0.0, **{f"{axis}_gust": 0.5 for axis in "uvwpqr"})
    episodes = draw_episodes(unit, 512, 0)
    episodes["seed"] = np.arange(512)  # neighbouring seeds must not be alike either
    fleet, draws = Fleet(episodes), []
    for _ in range(100):
        fleet.step(np.tile(HOVER_ACTION, (512, 1)))
        draws.append(from_blocks(fleet.blocks[:, rows.GUSTS : rows.GUSTS + 6], 512))
    draws = np.array(draws, float)
    for axis in range(6):
        assert stats.kstest(draws[..., axis].ravel(), "norm").pvalue > 0.001
    together = np.concatenate([draws[1:, 1:], draws[:-1, 1:], draws[1:, :-1]], axis=-1).reshape(-1, 18)
    for moment in (together, together**2):
        assert np.abs(np.corrcoef(moment.T) - np.eye(18)).max() < 0.02


@pytest.mark.parametrize("seed", range(20))
def test_the_kernel_computes_what_a_network_says(seed):
    network = random_network(seed)
    inputs, states = random_inputs(seed, network.topology.states)
    outputs, next_states = forward(network, inputs, states)
    actions, expected = reference_step(network, inputs, states)
    np.testing.assert_allclose(outputs.clip(-1, 1), actions, atol=1e-5)
    np.testing.assert_allclose(next_states, expected, atol=1e-5)


def test_the_cache_notices_an_edit_to_a_callee_in_another_file(root, tmp_path):
    package = tmp_path / "hilkit"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "kernel").mkdir()
    shutil.copy(root / "hilkit/kernel/jit.py", package / "kernel")
    (package / "caller.py").write_text(
        "from hilkit.kernel.jit import compiled\nfrom hilkit.callee import value\n"
        "@compiled\ndef call():\n    return value()\n"
    )
    script = "from hilkit.caller import call; print(call(), len(call.stats.cache_hits))"

    def run(value):
        source = f"from hilkit.kernel.jit import inline\n@inline\ndef value():\n    return {value}\n"
        (package / "callee.py").write_text(source)
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment).split()

    assert [run(1), run(1), run(2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
