import numpy as np
import pytest
from scipy import stats

from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes
from hilkit.sim.evaluate import Evaluation, _fly_file, evaluate
from hilkit.sim.rollout import Outcomes, rollout


def test_the_command_scores_the_baseline_as_the_competition_did(hilkit):
    result = hilkit("evaluate", "baseline", "--wind", "3,-2", "--episodes", 200, "--json").json
    assert (result["episodes"], result["crashes"]) == (200, 0)
    assert result["mean_return"] == pytest.approx(-25279.1, abs=130)
    assert result["std_return"] == pytest.approx(364.6, rel=0.25)
    assert result["floor_cost"] == pytest.approx(76.6, abs=0.2)


def test_batches_fly_the_episodes_of_the_seed():
    network = load_policy("baseline").network
    whole = rollout(network, draw_episodes(BENCHMARK, 2100, 5), steps=20).returns
    assert (evaluate(network, BENCHMARK, 2100, 5, steps=20).outcomes.returns == whole).all()


def test_onnxruntime_flies_the_same_episodes_as_the_kernel():
    policy, episodes = load_policy("robust"), draw_episodes(ROUGH, 8, 1)
    expected = rollout(policy.network, episodes, steps=300).returns
    np.testing.assert_allclose(_fly_file(policy, episodes, 300).returns, expected, rtol=1e-3)


@pytest.mark.parametrize("crashes", [0, 3, 500])
def test_the_crash_bound_is_the_exact_binomial_one(crashes):
    evaluation = Evaluation(Outcomes(np.zeros(500), np.zeros(500), np.arange(500) < crashes))
    expected = stats.binomtest(crashes, 500, alternative="less").proportion_ci(0.95).high
    assert evaluation.crash_rate_bound == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["robust", "--episodes", 0], "episodes"),
        (["robst"], "robust"),
        (["robust", "--latency", "nan"], "--latency"),
    ],
)
def test_bad_input_is_refused(hilkit, arguments, cause):
    assert hilkit("evaluate", *arguments).refused(cause)
