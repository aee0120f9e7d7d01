import math
import pickle

import numpy as np
import pytest
from scipy import stats

from hilkit.campaign.mountain_car import METHODS, OPTIMUM, episode_lengths
from hilkit.campaign.mountain_car_summary import summarise
from hilkit.campaign.mountain_car_task import draw_starts, drive
from hilkit.errors import InputError
from hilkit.evolve.eant.genome import parse_genome
from hilkit.report.mountain_car import learning_curves, summary_text

PUSH_ALONG = parse_genome("N0/1(1) I1(-1) N1/1(1) B(-9) N2/1(1) I1(1)", 2).network


def test_the_car_moves_as_gymnasiums_does():
    gymnasium = pytest.importorskip("gymnasium")
    car = gymnasium.make("MountainCar-v0").unwrapped
    for start in draw_starts(30, np.random.default_rng(0)).tolist():
        car.state, steps, done = start, 0, False
        while not done:
            done, steps = car.step(2 if car.state[1] > 0 else 0)[2], steps + 1
        assert drive(PUSH_ALONG.topology, PUSH_ALONG.weights, *start, 500) == pytest.approx(
            (steps, *car.state)
        )


def test_a_driver_that_never_arrives_hands_the_car_over_where_it_is():
    idle = parse_genome("N0/1(1) B(0) N1/1(1) B(1) N2/1(1) B(0)", 2).network
    steps, position, _ = drive(idle.topology, idle.weights, -math.pi / 6, 0.0, 500)
    assert (steps, position) == pytest.approx((500, -math.pi / 6))


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_and_is_a_pure_function_of_its_seed(method):
    lengths = pickle.loads(pickle.dumps(episode_lengths))(method, 7, 5000)
    assert OPTIMUM - 4 < lengths[-1000:].mean() < min(90, lengths[:100].mean())
    assert np.array_equal(lengths[:300], episode_lengths(method, 7, 300))


def test_the_summary_finds_only_the_differences_that_are_there(tmp_path):
    random = np.random.default_rng(0)
    lengths = {method: random.normal(60, 30, (8, 1400)) for method in METHODS}
    lengths["offline-eant"] += 40
    lengths["online-eant"][:, -100:] -= 10
    summary = summarise(lengths)
    findings = {finding.claim: finding for finding in summary.findings}
    assert findings["Online-EANT beats Offline-EANT throughout"].holds
    assert not findings["Online-EANT beats Sarsa after episode 12,200"].holds
    ours = findings["The improved method ends ahead of Sarsa(λ), ε = 0"]
    differences = (lengths["online-eant"] - lengths["sarsa"])[:, -100:].mean(axis=1)
    assert ours.holds and ours.p == pytest.approx(stats.wilcoxon(differences).pvalue)
    assert "1,301-1,400" in summary_text(summary)
    figure = learning_curves(lengths)
    figure.savefig(tmp_path / "curves.png")
    assert figure.axes[0].lines[0].get_ydata()[-1] == pytest.approx(
        np.median(lengths["sarsa"][:, -50:].mean(axis=1))
    )


def test_an_unknown_method_or_a_single_seed_is_refused():
    with pytest.raises(InputError, match="no method named"):
        episode_lengths("neat", 0)
    with pytest.raises(InputError, match="two seeds"):
        summarise({"sarsa": np.ones((1, 100))})
