import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilkit.identify.online import ModelEstimator
from hilkit.identify.wind import WindEstimator
from hilkit.logs.read import read_log
from hilkit.sim.conditions import ROUGH
from hilkit.sim.vehicle import CONSTANTS, TEMPEST
from tests.identify.flights import feed, flight, flights, worst_error

NOISY_TEMPEST = ROUGH.fixing(**{name: getattr(TEMPEST, name) for name in CONSTANTS})
JUDGED = (*CONSTANTS, "wind_u", "wind_v", "latency")


def holds(model, truth):
    return [
        model.span(name)[0] - 1e-9 <= getattr(truth, name) <= model.span(name)[1] + 1e-9 for name in JUDGED
    ]


def test_wind_of_the_competitions_own_flight(shared):
    estimate = feed(WindEstimator(), read_log(shared / "tempest/flights/wind_3_-2_plain.csv")).estimate
    assert estimate.wind == pytest.approx((3, -2), abs=0.06)
    assert estimate.valid and estimate.changes == 0


def test_wind_is_close_and_honest_despite_noise_and_latency():
    scores = []
    for truth, table in flights(NOISY_TEMPEST, 16, 600, size=0):
        estimate = feed(WindEstimator(), table).estimate
        error = np.subtract(estimate.wind, (truth.wind_u, truth.wind_v))
        scores.append(error / estimate.deviation)
        assert abs(error).max() < 0.1
        assert estimate.changes == 0
        assert estimate.seconds == pytest.approx(599.9)
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.5


def test_wind_is_forgotten_only_after_a_change():
    table = flight(NOISY_TEMPEST.fixing(wind_u=-2.0, wind_v=1.0, wind_u_step=5.0, wind_step_time=60.0), 80, 0)
    estimator = WindEstimator()
    assert not estimator.estimate.valid
    assert feed(estimator, table, 0, 600).changes == 0
    assert feed(estimator, table, 600, 630).changes == 1
    assert feed(estimator, table, 630).estimate.wind == pytest.approx((3, 1), abs=0.5)
    assert estimator.changes == 1


@pytest.mark.parametrize("size", [0, 0.02])
def test_intervals_are_honest_from_the_first_tick(size):
    marks, held = (0, 1, 5, 20, 100, 600), []
    for truth, table in flights(ROUGH, 32, 60, size):
        estimator = ModelEstimator(ROUGH)
        held.append(
            [holds(feed(estimator, table, *marks[at : at + 2]).estimate.model, truth) for at in range(5)]
        )
        assert estimator.changes == 0
    assert np.mean(held, axis=(0, 2)).min() > 0.9


def test_an_excited_rough_vehicle_is_identified():
    for truth, table in flights(ROUGH.varying(latency=(0.0, 0.22)), 8, 180):
        estimator = ModelEstimator()
        assert not estimator.estimate.valid and all(estimator.estimate.wants_excitation)
        assert np.ptp(feed(estimator, table, 0, 30).estimate.model.span("latency")) <= 0.04
        estimate = feed(estimator, table, 30).estimate
        assert estimate.valid and not any(estimate.wants_excitation[:3])
        assert worst_error(estimate.model, truth) < 0.05
        assert estimate.model.latency == pytest.approx(truth.latency, abs=0.011)
        sizes = (
            "u_gust",
            "w_gust",
            "q_gust",
            "velocity_noise",
            "position_noise",
            "rate_noise",
            "attitude_noise",
        )
        assert worst_error(estimate.model, truth, sizes) < 0.3


def test_a_latency_beyond_the_priors_is_found():
    table = flight(TEMPEST.fixing(latency=0.31), 20, policy="baseline")
    assert feed(ModelEstimator(), table).estimate.model.span("latency") == pytest.approx((0.31, 0.31))


def test_a_loss_of_lift_is_noticed_and_measured():
    for truth, table in flights(ROUGH.fixing(lift_loss=0.2, lift_loss_time=40.0), 8, 60, 0.01):
        estimator = ModelEstimator()
        assert feed(estimator, table, 0, 400).changes == 0
        assert feed(estimator, table, 400, 430).changes == 1
        assert not estimator.estimate.valid_axes["w"]
        gain = feed(estimator, table, 430).estimate.model.collective_gain
        assert gain == pytest.approx(0.8 * truth.collective_gain, rel=0.06)


def test_drawn_vehicles_keep_the_force_that_was_measured():
    [(truth, table)] = flights(ROUGH.fixing(wind_u=4.0), 1, 120)
    drawn = feed(ModelEstimator(), table).draw(200, np.random.default_rng(0))
    force = drawn["u_drag"] * drawn["wind_u"]
    assert force.mean() == pytest.approx(truth.u_drag * 4, abs=0.04)
    assert force.std() / force.mean() < drawn["u_drag"].std() / drawn["u_drag"].mean() / 2


def test_gaps_and_a_lone_glitch_are_no_change():
    [(truth, table)] = flights(ROUGH, 1, 200)
    table.observations[1234, 0] += 0.5
    table.observations[777] = np.nan
    estimator = ModelEstimator()
    for start in range(0, 2000, 100):
        feed(estimator, table, start, start + 93).gap()
    assert estimator.changes == 0
    assert worst_error(estimator.estimate.model, truth) < 0.06


def test_a_copy_carries_on_alike():
    table = flight(ROUGH, 20)
    estimator = feed(ModelEstimator(), table, 0, 100)
    copy = pickle.loads(pickle.dumps(estimator))
    assert feed(copy, table, 100).estimate == feed(estimator, table, 100).estimate


@given(
    st.integers(0, 2**32), st.sampled_from([0, 1e-9, 0.01, 0.3, 3, 1e300]), st.sampled_from([0, 0.01, 1, 1e9])
)
def test_no_input_breaks_an_estimate(seed, seen, sent):
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(300, 16)) * np.repeat([seen, sent], [12, 4])
    rows[generator.random(rows.shape) < 0.002] = generator.choice([np.nan, np.inf])
    rows[100:200] = rows[100]  # a frozen sensor
    wind, model = WindEstimator(), ModelEstimator()
    for row in rows:
        wind.update(row[:12], row[12:])
        model.update(row[:12], row[12:])
    assert np.isfinite([*wind.values().values(), *model.values().values()]).all()
    assert 1 / 3 - 1e-9 <= model.estimate.model.aileron_gain / TEMPEST.aileron_gain <= 3 + 1e-9
