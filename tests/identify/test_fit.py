import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilkit.errors import InputError, RunError
from hilkit.identify.fit import fit
from hilkit.identify.response import predict_response
from hilkit.identify.summary import summary
from hilkit.logs.read import read_log
from hilkit.logs.table import simulated_table
from hilkit.sim.conditions import ROUGH
from hilkit.sim.vehicle import CONSTANTS, TEMPEST
from tests.identify.flights import RATE_CONSTANTS, fast_rates, flight, flights, turned, worst_error

WINDY = TEMPEST.fixing(wind_u=3.0, wind_v=-2.0)
OTHER = WINDY.fixing(p_drag=9.0, q_drag=14.0, aileron_gain=40.0, rudder_gain=55.0, u_drag=0.3, latency=0.07)


def one_log(first, second):
    """Two flights as the two segments of one table."""
    both = simulated_table(
        np.vstack([first.observations, second.observations]), np.vstack([first.actions, second.actions])
    )
    return replace(both, segments=(slice(0, len(first.time)), slice(len(first.time), len(both.time))))


def identified(result):
    return "".join(axis for axis, verdict in result.axes.items() if verdict.identified)


@pytest.mark.parametrize("kind", ["complete", "wind"])
@pytest.mark.parametrize(("name", "wind"), [("3_-2_plain", (3, -2)), ("-1.5_4_excited", (-1.5, 4))])
def test_wind_of_the_competitions_own_flights(shared, name, wind, kind):
    assert fit(read_log(shared / f"tempest/flights/wind_{name}.csv"), kind).wind == pytest.approx(
        wind, abs=0.06
    )


def test_constants_of_the_competitions_own_flight(shared):
    result = fit(read_log(shared / "tempest/flights/wind_-1.5_4_excited.csv"))
    assert identified(result) == "uvwpqr"
    assert worst_error(result.model, TEMPEST, (*RATE_CONSTANTS, "collective_gain")) < 0.01
    assert worst_error(result.model, TEMPEST, CONSTANTS[:3]) < 0.2
    assert result.model.gust_memory == pytest.approx(0.8, abs=0.02)
    assert result.model.assumed == ("side_thrust",)


def test_a_real_helicopter_flown_by_hand(shared):
    result = fit(read_log(shared / "logs/trex550_derived.csv"))
    assert identified(result) == "pq"
    assert result.axes["p"].held_out_r2 >= 0.55 and result.axes["q"].held_out_r2 >= 0.65
    assert {"r_drag", "rudder_gain", "w_drag", "collective_gain"} <= set(result.model.assumed)
    assert result.wind is None


def test_intervals_hold_the_truth_on_rough_vehicles():
    held = []
    for truth, table in flights(ROUGH, 32, 100):
        result = fit(table)
        held += [
            p.low - 1e-9 <= getattr(truth, name) <= p.high + 1e-9 for name, p in result.parameters.items()
        ]
        assert result.model.latency == pytest.approx(truth.latency, abs=0.005)
        assert worst_error(result.model, truth) < 0.06
    assert 0.9 <= np.mean(held) <= 0.99


@pytest.mark.parametrize("kind", ["sweep", "doublet"])
def test_every_excitation_serves(kind):
    assert worst_error(fit(flight(OTHER, 120, 0.04, kind=kind)).model, OTHER) < 0.05


def test_what_was_not_excited_is_assumed_and_not_invented():
    result = fit(flight(OTHER, 60, size=0, policy="baseline"))
    assert not result.axes["r"].identified and "excite" in result.axes["r"].reason
    assert not result.parameters["rudder_gain"].identified
    assert result.model.rudder_gain == TEMPEST.rudder_gain and "rudder_gain" in result.model.assumed
    assert "NOT identified" in summary(result)


def test_slow_commands_that_any_model_follows_identify_nothing():
    calm = WINDY.fixing(**{f"{axis}_gust": 0.0 for axis in "uvwpqr"})
    assert not set(identified(fit(flight(calm, 60, size=0, policy="baseline")))) & set("pqr")


def test_another_vehicles_wind_is_not_reckoned_with_the_tempests_drags():
    table = flight(OTHER, 600)
    result = fit(table)
    assert result.wind == (result.model.wind_u, result.model.wind_v)
    assert result.parameters["wind_u"].low < 3 < result.parameters["wind_u"].high
    naive = fit(table, "wind")
    assert any("differs from Tempest" in note for note in naive.notes)
    assert not naive.parameters["wind_u"].identified and naive.parameters["wind_u"].low < 3
    assert fit(table, "wind", reference=OTHER).wind == pytest.approx((3, -2), abs=0.08)


@pytest.mark.parametrize("heading", [np.pi / 2, np.pi, -2.0])
def test_any_heading_gives_the_same_vehicle_and_turns_the_wind(heading):
    table = flight(WINDY, 200)
    north, other = fit(table), fit(turned(table, heading))
    assert worst_error(other.model, north.model, CONSTANTS[:10]) < 0.02
    assert complex(*other.wind) == pytest.approx(complex(*north.wind) * np.exp(1j * heading), abs=0.01)


@pytest.mark.parametrize("period", [0.01, 0.02, 0.05])
def test_faster_logs_of_rates_alone(period):
    result = fit(fast_rates(OTHER, period))
    assert identified(result) == "pqr" and "the log has no u" in result.axes["w"].reason
    assert worst_error(result.model, OTHER) < 0.03
    assert result.model.latency == pytest.approx(0.07, abs=0.003)


def test_turning_round_tells_side_thrust_from_wind():
    truth = WINDY.fixing(side_thrust=-0.9)
    parts = flight(truth, 300), turned(flight(truth.fixing(wind_u=-3.0, wind_v=2.0), 300, seed=1), np.pi)
    found = fit(one_log(*parts)).parameters["side_thrust"]
    assert found.identified and found.value == pytest.approx(-0.9, abs=0.03)


def test_a_flight_past_the_limit_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr("hilkit.identify.fit.MAX_SECONDS", 30.0)
    result = fit(flight(OTHER, 60))
    assert result.seconds == pytest.approx(30) and "last 50%" in result.notes[0]


def test_vibration_does_not_spoil_a_fit():
    table = fast_rates(OTHER, 0.01)
    table.observations[:, 6:9] += 0.3 * np.sin(2 * np.pi * 33 * table.time)[:, None]
    result = fit(table)
    assert worst_error(result.model, OTHER) < 0.05
    assert min(result.axes[axis].held_out_r2 for axis in "pqr") > 0.95


def test_commands_that_were_logged_late_are_put_back():
    table = fast_rates(OTHER.fixing(latency=0.0), 0.02)
    result = fit(replace(table, actions=np.roll(table.actions, 1, axis=0)))
    assert worst_error(result.model, OTHER) < 0.03
    assert result.model.latency == 0


def test_a_reversed_servo_is_fitted_and_named():
    table = flight(OTHER, 60)
    result = fit(replace(table, actions=table.actions * [-1, 1, 1, 1]))
    assert result.model.aileron_gain == pytest.approx(-40, rel=0.03)
    assert "opposite sign" in result.axes["p"].reason
    assert any("other sign of aileron_gain" in note for note in result.notes)


def test_pooled_logs_share_a_vehicle_and_keep_their_winds():
    first, second = flight(OTHER.fixing(wind_u=-4.0), 200, seed=1), flight(OTHER, 200, seed=2)
    alone, pooled = fit(second).parameters["q_drag"], fit([first, second])
    assert pooled.parameters["q_drag"].high - pooled.parameters["q_drag"].low < 0.8 * (alone.high - alone.low)
    forces = [pooled.model.u_drag * wind[0] for wind in pooled.winds]
    assert forces == pytest.approx([-1.2, 0.9], abs=0.03)
    assert any("different winds" in note for note in pooled.notes)
    assert not any("different winds" in note for note in fit([flight(OTHER, 200, seed=1), second]).notes)
    assert not any("disagree" in note for note in pooled.notes)


@pytest.mark.parametrize(("name", "value"), [("rudder_gain", 70.0), ("latency", 0.19)])
def test_pooled_logs_of_a_changed_vehicle_say_so(name, value):
    result = fit([flight(OTHER, 60), flight(OTHER.fixing(**{name: value}), 60, seed=1)])
    assert any(f"disagree on {name}," in note for note in result.notes)
    for low, high in [(result.parameters[name].low, result.parameters[name].high), result.model.span(name)]:
        assert low <= getattr(OTHER, name) * 1.01 and value * 0.99 <= high


def test_logs_at_different_rates_pool():
    assert worst_error(fit([fast_rates(OTHER, 0.02), flight(OTHER, 60)]).model, OTHER) < 0.05


def test_a_change_of_wind_is_noticed_and_a_window_avoids_it():
    table = flight(WINDY.fixing(wind_u_step=-4.0, wind_step_time=100.0), 300)
    assert any(
        re.search("forward trim shifts at about (9[6-9]|10[0-4]) s", note) for note in fit(table).notes
    )
    result = fit(table, "wind", windows=[(105, 200), (150, 300)])
    assert result.wind == pytest.approx((-1, -2), abs=0.15)
    assert result.seconds == pytest.approx(195, abs=0.2)
    with pytest.raises(InputError, match=r"airborne from 0\.0 s to 299\.9 s"):
        fit(table, windows=[(400, 500)])


@pytest.mark.parametrize(
    ("change", "gust"),
    [
        ({"wind_v_step": 3.0, "wind_step_time": 60.0}, "v_gust"),
        ({"lift_loss": 0.2, "lift_loss_time": 60.0}, "w_gust"),
    ],
)
def test_a_change_on_one_axis_is_not_taken_for_gusts(change, gust):
    model = fit(flight(WINDY.fixing(**change), 120)).model
    assert gust in model.assumed
    assert model.gust_memory == pytest.approx(0.8, abs=0.03)
    assert worst_error(model, WINDY, ("u_gust", "p_gust", "q_gust", "r_gust")) < 0.2


def test_a_slow_autopilot_log_of_the_tempest_is_not_too_sure(shared):
    found = fit(read_log(shared / "autopilots/ap_ff_hover/00000001.BIN")).parameters
    assert all(found[name].low < getattr(TEMPEST, name) < found[name].high for name in CONSTANTS)


def test_a_log_that_misses_commands_identifies_no_gain_and_no_latency():
    table = flight(OTHER, 120)
    result = fit(simulated_table(table.observations[::2], table.actions[::2], 0.2))
    assert all("5 Hz is too slow" in result.axes[axis].reason for axis in "wpqr")
    assert "latency" in result.model.assumed and result.model.span("latency") == (0, 0.2)


@pytest.mark.parametrize("frequency", [0.02, 0.1])
def test_an_unsteady_wind_is_not_taken_for_drag(frequency):
    result = fit(flight(WINDY.fixing(wind_u_amplitude=2.0, wind_u_frequency=frequency), 200))
    assert not result.parameters["u_drag"].identified
    assert result.wind == pytest.approx((3, -2), abs=0.2)
    assert any("wanders" in note for note in result.notes)


def test_a_glitch_is_left_out():
    table = flight(OTHER, 100)
    table.observations[500, [0, 6, 7, 8]] += 3
    result = fit(table)
    assert worst_error(result.model, OTHER) < 0.02
    assert any("left out" in note for note in result.notes)


def test_nothing_is_fitted_across_a_gap():
    first, second = flight(OTHER, 60, seed=1), flight(OTHER, 60, seed=2)
    result = fit(one_log(first, second))
    assert worst_error(result.model, fit([first, second]).model) < 1e-3


def test_the_true_model_predicts_its_flight():
    table = flight(OTHER, 60, 0.04)
    assert min(predict_response(table, OTHER).r_squared[axis] for axis in "pqr") > 0.9
    assert predict_response(table, OTHER.fixing(latency=0.2)).r_squared["p"] < 0.5


def test_refusals_name_their_cause():
    table = flight(WINDY, 20)
    with pytest.raises(RunError, match="quadrotor"):
        fit(replace(table, vehicle="quadrotor"))
    with pytest.raises(RunError, match="never changes"):
        fit(replace(table, observations=np.zeros_like(table.observations)))
    with pytest.raises(RunError, match="cannot fit the wind"):
        fit(fast_rates(OTHER, 0.02), "wind")


@given(st.integers(0, 2**32), st.sampled_from([0.004, 0.033, 0.1, 0.2]), st.sampled_from([1e-6, 0.1, 50]))
def test_noise_identifies_no_gain(seed, period, size):
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(round(generator.uniform(6, 20) / period), 16)) * size
    rows[:, 9:12] = rows[:, 9:12].clip(-0.5, 0.5)
    try:
        result = fit(simulated_table(rows[:, :12], rows[:, 12:].clip(-1, 1), period))
    except RunError:
        return
    assert not set(identified(result)) & set("wpqr")
    assert all(found.low <= found.value <= found.high for found in result.parameters.values())
    assert "NOT identified" in summary(result)
