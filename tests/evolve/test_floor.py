import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

from hilkit.errors import InputError
from hilkit.evolve.floor import floor_cost, floor_costs, mean_floor
from hilkit.evolve.linear import linearise, regulator_model, riccati
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes, model_of
from hilkit.sim.predict import parameter_vector, predict
from hilkit.sim.vehicle import TEMPEST
from tools.least_excess import start_up


def test_floor_matches_the_reference_in_100_winds(data):
    north, east, expected = np.loadtxt(data / "tempest/floor.csv", delimiter=",", skiprows=1).T
    episodes = draw_episodes(TEMPEST, len(north), 0)
    episodes["wind_u"], episodes["wind_v"] = north, east
    assert floor_costs(episodes) == pytest.approx(expected, rel=3e-4)
    assert floor_cost(TEMPEST.fixing(wind_u=3, wind_v=-2)) == pytest.approx(76.6, abs=0.05)


@pytest.mark.parametrize(("model", "error"), [(BENCHMARK, 0.001), (ROUGH, 0.01)])
def test_the_mean_of_many_floors_is_estimated_closely(model, error):
    episodes = draw_episodes(model, 600, 1)
    assert mean_floor(episodes) == pytest.approx(floor_costs(episodes).mean(), rel=error)


def test_no_floor_where_conditions_change_or_hover_is_impossible():
    for change in ({"wind_u_amplitude": 1}, {"lift_loss": 0.1}, {"wind_v": 20}, {"rudder_gain": 0}):
        assert mean_floor(draw_episodes(TEMPEST.fixing(**change), 2, 0)) is None
    with pytest.raises(InputError, match="beyond ±1"):
        floor_cost(TEMPEST.fixing(collective_gain=-5))


@pytest.mark.parametrize("seed", range(4))
def test_the_linear_model_predicts_small_motions_of_the_physics(seed):
    episode = draw_episodes(ROUGH.varying(latency=(0, 0.5), cyclic_coupling=(-0.3, 0.3)), 1, seed)
    linear = linearise(episode)
    nudges = np.random.default_rng(seed).normal(0, 1e-5, (20, 4))
    nudges[0] = 0  # the first action is also taken to have been in transit
    observations = np.tile(linear.trim[0, :12], (20, 1))
    flown = predict(
        parameter_vector(model_of(episode[0])), observations, linear.trim[0, 12:] + nudges, 0.1, 20
    )
    transition, control, _ = (matrix[0] for matrix in regulator_model(linear))
    state = np.zeros(len(transition))
    for nudge in nudges[:-1]:
        state = transition @ state + control @ nudge
    motion = flown[-1] - observations[-1]
    assert np.abs(state[:12] - motion).max() < 2e-3 * np.abs(motion).max()


def test_the_least_start_up_agrees_with_the_regulators_in_light_wind():
    winds = np.array([[1.0, -2.0], [-2.0, -0.5]])
    episodes = draw_episodes(TEMPEST, 2, 0)
    episodes["wind_u"], episodes["wind_v"] = winds.T
    linear = linearise(episodes)
    transition, control, _ = regulator_model(linear)
    weights = np.diag([1.0] * 12 + [0] * 6)
    ahead = riccati(transition, control, weights, 1e-7 * np.eye(4))[0] - weights
    level = -linear.trim[:, :12]
    expected = np.einsum("ni,nij,nj", level, ahead[:, :12, :12], level) / len(winds)
    assert start_up(winds, told=True) == pytest.approx(expected, rel=0.06)
    assert start_up(winds[:1], told=False) == pytest.approx(start_up(winds[:1], told=True))
    assert start_up(winds, told=False) > 1.1 * expected


def test_riccati_agrees_with_scipy():
    transition, control, _ = regulator_model(linearise(draw_episodes(ROUGH, 3, 0)))
    costs = np.eye(transition.shape[-1]), 0.01 * np.eye(4)
    for ours, a, b in zip(riccati(transition, control, *costs)[0], transition, control, strict=True):
        assert ours == pytest.approx(solve_discrete_are(a, b, *costs), rel=1e-6, abs=1e-6)
