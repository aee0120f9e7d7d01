import numpy as np
import pytest

from hilkit.errors import InputError
from hilkit.evolve.floor import floor_cost
from hilkit.evolve.lqg import design_lqg
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes, model_of, with_model_error
from hilkit.sim.fleet import Fleet
from hilkit.sim.vehicle import TEMPEST
from tests.evolve.flying import cost_after_shadow, cost_between, runtime_disagreement

CROOKED = TEMPEST.fixing(
    aileron_offset=0.05, collective_offset=-0.1, cyclic_coupling=0.3, elevator_gain=20, gust_memory=0.5
)
ROUGH_VEHICLES = [model_of(episode) for episode in draw_episodes(ROUGH, 3, 0)]


@pytest.mark.parametrize("latency", [0, 0.04, 0.1, 0.23, 0.5])
@pytest.mark.parametrize("vehicle", [TEMPEST.fixing(wind_u=-4, wind_v=4), CROOKED])
def test_with_exact_sensors_it_flies_just_above_the_floor(vehicle, latency):
    model = vehicle.fixing(latency=latency)
    cost = cost_between(design_lqg(model), draw_episodes(model, 64, 1), 600, 4000)
    assert 0.985 < cost / floor_cost(model) < 1.04


def test_not_told_the_wind_it_learns_it_within_three_seconds():
    windy = BENCHMARK.fixing(wind_u=-5, wind_v=4)
    assert cost_between(design_lqg(BENCHMARK), draw_episodes(windy, 256, 1), 30, 130) < 1.1 * floor_cost(
        windy
    )


@pytest.mark.parametrize("vehicle", ROUGH_VEHICLES)
def test_for_a_roughly_known_vehicle_it_is_a_fifth_cheaper_than_robust(vehicle):
    fitted, episodes = with_model_error(vehicle, 0.05), draw_episodes(vehicle, 32, 1)
    robust = cost_between(load_policy("robust").network, episodes, 300, 2000)
    assert cost_between(design_lqg(fitted), episodes, 300, 2000) < 0.8 * robust
    assert cost_between(design_lqg(TEMPEST, draw_episodes(fitted, 64, 2)), episodes, 300, 2000) < 0.8 * robust


@pytest.mark.parametrize("vehicle", ROUGH_VEHICLES)
@pytest.mark.parametrize("change", [{"wind_v": 5}, {"wind_u": -5}, {"lift_loss": 0.2}])
def test_it_is_near_its_best_again_20_s_after_a_change(vehicle, change):
    before = vehicle.fixing(wind_u=0, wind_v=0)
    after = before.fixing(**change)
    step = {"wind_u_step": after.wind_u, "wind_v_step": after.wind_v, "lift_loss": after.lift_loss}
    changing = draw_episodes(before.fixing(**step, wind_step_time=10, lift_loss_time=10), 64, 1)
    best = cost_between(design_lqg(after), draw_episodes(after, 64, 1), 300, 500)
    assert cost_between(design_lqg(before), changing, 300, 500) < 1.15 * best


@pytest.mark.parametrize("vehicle", ROUGH_VEHICLES)
def test_three_seconds_in_shadow_settle_it(vehicle):
    network, pilot, episodes = (
        design_lqg(vehicle),
        load_policy("robust").network,
        draw_episodes(vehicle, 32, 1),
    )
    settled = cost_after_shadow(network, pilot, episodes, 200)
    assert cost_after_shadow(network, pilot, episodes, 30) < 1.05 * settled


def test_a_wrong_model_leaves_no_steady_offset():
    truth = TEMPEST.fixing(wind_v=2, rudder_offset=0.03, aileron_offset=-0.02, collective_gain=-38)
    calm = truth.fixing(**{f"{axis}_gust": 0 for axis in "uvwpqr"})
    fleet = Fleet(draw_episodes(calm, 1, 0))
    fleet.fly(design_lqg(TEMPEST), 3000)
    assert np.abs(fleet.truth[0, :9]).max() < 1e-3


def test_a_model_without_gusts_has_a_design():
    calm = TEMPEST.fixing(wind_u=2, **{f"{axis}_gust": 0 for axis in "uvwpqr"})
    assert cost_between(design_lqg(calm), draw_episodes(calm, 1, 0), 600, 1200) < 1.02 * floor_cost(calm)


@pytest.mark.parametrize("model", [TEMPEST, BENCHMARK, ROUGH, CROOKED.fixing(latency=0.5, rate_noise=0.05)])
def test_it_is_small_and_no_input_winds_it_up(model):
    network = design_lqg(model)
    assert len(network.weights) < 400
    assert runtime_disagreement(Policy.from_network(network, "lqg"), network) < 1e-5


def test_a_vehicle_that_cannot_hover_is_refused():
    with pytest.raises(InputError, match="lean more than 30"):
        design_lqg(TEMPEST.fixing(wind_v=15))
