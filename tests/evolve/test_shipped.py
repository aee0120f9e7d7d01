import subprocess
import sys

import numpy as np
import pytest

from hilkit.evolve.objective import Objective
from hilkit.evolve.upsets import draw_upsets, recover
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes
from hilkit.sim.evaluate import evaluate
from hilkit.sim.rollout import rollout
from tests.evolve.flying import cost_after_shadow, cost_between, runtime_disagreement


@pytest.fixture(scope="module")
def robust():
    return load_policy("robust").network


def test_precise_is_within_three_percent_of_the_floor(data):
    north, east, floors = np.loadtxt(data / "tempest/floor.csv", delimiter=",", skiprows=1).T
    episodes = draw_episodes(BENCHMARK, 1000, 1)
    episodes["wind_u"], episodes["wind_v"] = np.tile(north, 10), np.tile(east, 10)
    assert -rollout(load_policy("precise").network, episodes).returns.mean() < 1.03 * floors.mean()


@pytest.mark.parametrize(("conditions", "least"), [(ROUGH, -330), (BENCHMARK, -210)])
def test_robust_scores(robust, conditions, least):
    assert evaluate(robust, conditions, 2000, seed=1).mean_return > least


@pytest.mark.parametrize(("name", "conditions"), [("robust", ROUGH), ("precise", BENCHMARK)])
def test_no_crash_at_the_corners_of_their_conditions(name, conditions):
    corners = Objective(conditions).extreme(4096, np.random.default_rng(1))
    assert not rollout(load_policy(name).network, corners, steps=600).crashed.any()


def test_robust_recovers_from_upsets(robust):
    episodes = draw_episodes(ROUGH, 4096, 1)
    recoveries = recover(robust, episodes, draw_upsets(episodes, np.random.default_rng(1)), 120)
    speed, distance, _, lean = np.linalg.norm(recoveries.handed_over.reshape(-1, 4, 3), axis=2).T
    assert ((speed > 2) & (distance > 3)).mean() > 0.1 and (lean > np.sin(np.radians(15 / 2))).mean() > 0.03
    assert not recoveries.crashed.any()
    assert np.linalg.norm(recoveries.last[:, 3:6], axis=1).max() < 0.6


@pytest.mark.parametrize("wind", [-5, 0])
def test_robust_rides_out_a_wind_step_and_lost_lift_at_once(robust, wind):
    steps = {"wind_u_step": 5, "wind_v_step": 5, "wind_step_time": 10, "lift_loss": 0.2, "lift_loss_time": 10}
    changing = draw_episodes(ROUGH.fixing(wind_u=wind, wind_v=wind, **steps), 1024, 1)
    steady = draw_episodes(ROUGH.fixing(wind_u=wind + 5, wind_v=wind + 5), 1024, 1)
    assert cost_between(robust, changing, 250, 350) < 1.1 * cost_between(robust, steady, 250, 350)


def test_commands_of_another_pilot_do_not_corrupt_robust(robust):
    def shaking(step):
        """Lopsided, so that a clipped mean of it would drift; and calm for the last 1.5 s."""
        return np.array([0.1, 0.1, 0.1, 0.3]) * (2, -1, -1)[step % 3] * (step < 186)

    episodes = draw_episodes(ROUGH, 64, 1)
    undisturbed = cost_after_shadow(robust, robust, episodes, 200)
    assert cost_after_shadow(robust, robust, episodes, 200, shaking) < 2 * undisturbed


@pytest.mark.parametrize("name", ["robust", "precise"])
def test_they_are_small_tested_and_the_same_in_onnxruntime(name):
    policy = load_policy(name)
    assert len(policy.network.weights) <= 1000
    assert policy.info.passed and all(test.episodes >= 100_000 for test in policy.info.passed)
    assert runtime_disagreement(policy, policy.network) < 1e-5


def test_the_script_makes_all_three(root, tmp_path):
    script = [sys.executable, root / "tools/evolve_shipped.py", "--effort", "0.005", "--into", tmp_path]
    subprocess.run(script, check=True, capture_output=True)
    for name in ("baseline", "robust", "precise"):
        made, shipped = load_policy(tmp_path / f"{name}.onnx"), load_policy(name)
        assert made.network.topology.states == shipped.network.topology.states
        assert [test.conditions for test in made.info.passed] == [t.conditions for t in shipped.info.passed]
