from pathlib import Path

import numpy as np
import pytest

from hilkit.policy.baseline import baseline_network
from hilkit.policy.forward import forward
from hilkit.policy.network import Network
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes, model_of
from hilkit.sim.fleet import Fleet
from hilkit.sim.predict import parameter_vector, predict
from hilkit.sim.rollout import record, rollout
from hilkit.sim.vehicle import CONSTANTS, TEMPEST
from hilkit.state import CRASH_STEP_COST, HOVER_ACTION
from tests.sim.reference import reference_flight

TEMPEST_DATA = Path(__file__).parents[1] / "data/tempest"
CALM = {f"{axis}_gust": 0.0 for axis in "uvwpqr"}
EXACT = dict.fromkeys(("velocity_noise", "position_noise", "rate_noise", "attitude_noise"), 0.0)
EVERYTHING = ROUGH.fixing(**CALM, **EXACT, wind_step_time=0.5, lift_loss_time=0.8).varying(
    latency=(0, 0.5),
    dead_band=(0, 0.01),
    cyclic_coupling=(-0.3, 0.3),
    lift_loss=(0, 0.1),
    **{f"{action}_offset": (-0.01, 0.01) for action in ("aileron", "elevator", "rudder", "collective")},
    **{
        f"wind_{axis}_{part}": (0, 1) for axis in "uv" for part in ("amplitude", "frequency", "phase", "step")
    },
)


@pytest.mark.parametrize("path", sorted((TEMPEST_DATA / "traces").glob("*.csv")), ids=lambda path: path.stem)
def test_the_competitions_traces_are_reproduced(path):
    u, v = map(float, path.stem.split("_")[1:3])
    fleet = Fleet(draw_episodes(TEMPEST.fixing(wind_u=u, wind_v=v), 1, 0), np.float64)
    for row in np.loadtxt(path, delimiter=",", skiprows=1):
        fleet.step(row[1:5], row[5:11])
        np.testing.assert_allclose(fleet.observations[0], row[11:23], rtol=0, atol=1e-8)
        assert fleet.crashed[0] == row[24]
        # The original's crash reward has 3.1415 for π.
        assert fleet.rewards[0] == pytest.approx(row[23], rel=1e-4 if row[24] else 0, abs=1e-8)


@pytest.mark.parametrize("row", np.loadtxt(TEMPEST_DATA / "baseline_returns.csv", delimiter=",", skiprows=1))
def test_the_baseline_scores_as_in_the_competitions_simulator(row):
    u, v, episodes, _, mean, deviation = row
    outcomes = rollout(baseline_network(), draw_episodes(TEMPEST.fixing(wind_u=u, wind_v=v), 512, 1))
    assert not outcomes.crashed.any()
    assert abs(outcomes.returns.mean() - mean) < 3.5 * deviation * np.sqrt(1 / episodes + 1 / 512)
    assert outcomes.returns.std() == pytest.approx(deviation, rel=0.2)


def test_each_lane_flies_its_own_vehicle_as_the_equations_say():
    episodes = draw_episodes(EVERYTHING, 12, 3)
    actions = HOVER_ACTION + np.random.default_rng(0).normal(0, 0.03, (15, 12, 4))
    fleet, flown = Fleet(episodes, np.float64), []
    for step_actions in actions:
        fleet.step(step_actions)
        flown.append(fleet.truth)
    assert not fleet.crashed.any()
    for lane, episode in enumerate(episodes):
        expected = reference_flight(model_of(episode), actions[:, lane])
        np.testing.assert_allclose(np.array(flown)[:, lane], expected, atol=1e-8)


def test_predictions_follow_the_same_equations():
    model = model_of(draw_episodes(EVERYTHING, 1, 5)[0])
    actions = HOVER_ACTION + np.random.default_rng(0).normal(0, 0.03, (15, 4))
    actions[0] = HOVER_ACTION
    expected = np.vstack([np.zeros(12), reference_flight(model, actions[:-1])])
    for horizon in (1, 4, 100):
        np.testing.assert_allclose(
            predict(parameter_vector(model), expected, actions, 0.1, horizon), expected, atol=1e-8
        )


@pytest.mark.parametrize(
    ("name", "model"), [("baseline", BENCHMARK), ("robust", ROUGH), ("precise", BENCHMARK)]
)
def test_float32_agrees_with_float64(name, model):
    network, episodes = load_policy(name).network, draw_episodes(model, 64, 2)
    single, double = (rollout(network, episodes, dtype=dtype).returns for dtype in (np.float32, np.float64))
    np.testing.assert_allclose(single, double, rtol=1e-3)


def test_a_seed_gives_the_same_result_on_any_number_of_threads_and_in_any_lane():
    network, episodes = load_policy("robust").network, draw_episodes(ROUGH, 200, 4)
    one = rollout(network, episodes, steps=250, threads=1).returns
    for threads in (2, 5):
        assert (rollout(network, episodes, steps=250, threads=threads).returns == one).all()
    assert (rollout(network, episodes[::-1], steps=250).returns == one[::-1]).all()
    repeated = rollout(network, np.tile(episodes[:32], 3), steps=250, threads=1).returns
    assert (repeated == np.tile(one[:32], 3)).all()


def test_each_lane_flies_its_own_weights():
    network, episodes = baseline_network(), draw_episodes(BENCHMARK, 40, 5)
    weights = network.weights * np.random.default_rng(0).uniform(0.9, 1.1, (40, len(network.weights)))
    together = rollout(network, episodes, weights=weights, steps=200).returns
    alone = [
        rollout(network.with_weights(w), episodes[i : i + 1], steps=200).returns[0]
        for i, w in enumerate(weights)
    ]
    np.testing.assert_allclose(together, alone, rtol=1e-6)


def test_flying_in_parts_or_step_by_step_is_the_same_flight():
    network, episodes = load_policy("robust").network, draw_episodes(ROUGH, 3, 6)
    fleet = Fleet(episodes, np.float64)
    for steps in (1, 130, 69):
        fleet.fly(network, steps)
    assert (fleet.returns == rollout(network, episodes, steps=200, dtype=np.float64).returns).all()
    np.testing.assert_allclose(record(network, episodes, 200).outcomes.returns, fleet.returns, rtol=1e-4)


def test_sensors_add_the_stated_noise_and_the_reward_is_on_the_truth():
    fleet = Fleet(draw_episodes(ROUGH, 4096, 7))
    fleet.step(np.tile(HOVER_ACTION, (4096, 1)))
    noise = (fleet.observations - fleet.truth).std(axis=0)
    np.testing.assert_allclose(noise, np.repeat([0.03, 0.03, 0.01, 0.0025], 3), rtol=0.05)
    np.testing.assert_allclose(fleet.rewards, -np.square(fleet.truth).sum(axis=1), rtol=1e-5)


def test_rough_episodes_are_drawn_as_defined():
    episodes = draw_episodes(ROUGH, 5000, 8)
    assert set(np.round(episodes["latency"] * 1000)) == set(range(0, 201, 10))
    for name in CONSTANTS:
        shares = episodes[name] / getattr(TEMPEST, name)
        assert (shares.min(), shares.max()) == pytest.approx((0.8, 1.2), abs=0.002)
    assert (draw_episodes(ROUGH, 10, 8) == episodes[:10]).all()


def test_a_nan_command_is_a_crash_and_leaves_its_neighbours_alone():
    fleet = Fleet(draw_episodes(TEMPEST.fixing(latency=0.2), 2, 0), np.float64)
    fleet.step([[0, np.nan, 0, 0.23], HOVER_ACTION])
    fleet.step([HOVER_ACTION, HOVER_ACTION])
    assert fleet.crashed.tolist() == [True, False]
    assert fleet.steps.tolist() == [1, 2]
    assert fleet.returns[0] == -5999 * CRASH_STEP_COST


@pytest.mark.parametrize("latency", [0.0, 0.05])
def test_leaving_the_height_limit_is_a_crash(latency):
    fleet = Fleet(draw_episodes(TEMPEST.fixing(**CALM, side_thrust=0.0, latency=latency), 1, 0), np.float64)
    heights = []
    while not fleet.crashed[0]:
        fleet.step([0, 0, 0, 0.26])
        heights.append(-fleet.truth[0, 5])
    assert heights[-2] <= 20 < heights[-1]


def test_a_restarted_lane_forgets_the_policys_state():
    network, episodes = load_policy("robust").network, draw_episodes(BENCHMARK, 2, 9)
    fleet = Fleet(episodes)
    fleet.fly(network, 50)
    first = fleet.returns[1]
    fleet.restart([1], episodes[1:])
    fleet.fly(network, 50)
    assert fleet.returns[1] == first


def test_arrays_of_the_wrong_shape_never_reach_compiled_code():
    network = baseline_network()
    with pytest.raises(ValueError, match="actions"):
        predict(parameter_vector(TEMPEST), np.zeros((50, 12)), np.zeros((5, 4)), 0.1, 1)
    with pytest.raises(ValueError, match="links"):
        Network(network.topology, network.weights[:3])
    with pytest.raises(ValueError, match="inputs"):
        forward(network, np.zeros((4, 12)))
