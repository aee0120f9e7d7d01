import numpy as np
import pytest

from hilkit.flight.pilot import Setup
from hilkit.flight.replay import replay
from hilkit.flight.session import FlightOptions, fly
from hilkit.flight.simulated import SimulatedVehicle
from hilkit.logs.read import open_log
from hilkit.logs.table import COLUMNS
from hilkit.policy.policy import load_policy
from hilkit.sim.vehicle import TEMPEST
from tools import sample_logs

WINDY = TEMPEST.fixing(wind_u=3, wind_v=-2, latency=0.05)


def busy(pilot):
    """Gives every kind of order, and one policy that the guard must stop."""
    pilot.excite(np.array([0.01, 0.02, 0.0, 0.03]))
    yield from pilot.wait(50)
    pilot.shadow(pilot.setup.fallback, "again", carry=True)
    yield from pilot.wait(20)
    pilot.swap()
    yield from pilot.wait(50)
    baseline = load_policy("baseline").network
    pilot.shadow(baseline.with_weights(-3 * baseline.weights), "reversed")
    pilot.swap("switch", fade=0)
    yield from pilot.wait(40)
    pilot.swap("rollback", fade=2)


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    robust = load_policy("robust")
    options = FlightOptions(40.5, log=tmp_path_factory.mktemp("replay") / "flight.ulg")
    return fly(SimulatedVehicle.of(WINDY, 1), Setup(robust, robust, busy, seed=3), options)


def test_a_replay_gives_the_same_actions_and_estimates(hilkit, flight):
    assert flight.interventions > 0
    result = hilkit("replay", flight.log, "--json").json
    assert (result["reproduced"], result["steps"]) == (True, 405)
    assert result["differences"] == {"actions": 0, "wind": 0, "model": 0}
    assert result["wind_estimate"] == list(flight.wind.wind)
    assert result["swaps"] == [vars(swap) for swap in flight.swaps]


def test_a_replay_computes_what_it_reports(flight):
    log = open_log(flight.log)
    log.flown.ticks["u"][200:] += 0.5
    done = replay(log)
    assert done.reproduced is False and min(done.differences.values()) > 1e-3


def test_another_policy_is_shown_the_logged_flight(hilkit, flight):
    result = hilkit("replay", flight.log, "--policy", "baseline", "--csv", "out.csv", "--json").json
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    assert table.dtype.names[:17] == COLUMNS
    np.testing.assert_array_equal(table["collective"], open_log(flight.log).table.actions[:, 3])
    np.testing.assert_allclose(
        table["proposed_collective"], 0.23 + 0.1348 * table["w"] + 0.0513 * table["z"], atol=1e-6
    )
    assert result["wind_estimate"] == list(flight.wind.wind) and result["policy"]["rms_difference"][0] > 0.01


def test_an_exported_table_gives_the_same_wind(hilkit, flight):
    hilkit("replay", flight.log, "--csv", "out.csv")
    assert hilkit("replay", "out.csv", "--json").json["wind_estimate"] == pytest.approx(
        flight.wind.wind, abs=0.02
    )


def test_a_log_cut_short_or_with_a_damaged_start_still_replays(hilkit, flight, tmp_path):
    content = flight.log.read_bytes()
    (tmp_path / "cut.ulg").write_bytes(content[: len(content) // 2])
    assert hilkit("replay", "cut.ulg", "--json").json["reproduced"] is True
    (tmp_path / "bad.ulg").write_bytes(content.replace(b'"prior"', b'"prion"'))
    result = hilkit("replay", "bad.ulg", "--json").json
    assert result["reproduced"] is None and "settings or policies are damaged" in result["notes"][-2]


def test_an_autopilot_log_is_replayed_at_the_control_rate_about_its_own_heading(hilkit, tmp_path):
    made = sample_logs.flight()
    (tmp_path / "a.bin").write_bytes(bytes(sample_logs.dataflash(made)))
    result = hilkit("replay", "a.bin", "--policy", "baseline", "--csv", "out.csv", "--json").json
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    assert result["steps"] == 200 and len(table) == 1000 and table["time"][0] == 0
    assert abs(np.nanmean(table["proposed_rudder"])) < 0.01  # about north it would be near 0.19


def test_a_quadrotor_is_exported_but_not_flown(hilkit, tmp_path):
    (tmp_path / "a.ulg").write_bytes(bytes(sample_logs.ulog(sample_logs.flight(), mav_type=2)))
    assert hilkit("replay", "a.ulg").refused("quadrotor")
    run = hilkit("replay", "a.ulg", "--csv", "out.csv")
    assert run.status == 0 and "quadrotor" in run.out and (tmp_path / "out.csv").exists()


def test_the_log_itself_is_never_overwritten(hilkit, flight):
    assert hilkit("replay", flight.log, "--csv", flight.log).refused("the log that is being read")
