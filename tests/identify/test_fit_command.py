from pathlib import Path

import pytest

from hilkit.logs.export import write_csv
from hilkit.policy.policy import load_policy
from hilkit.sim.evaluate import evaluate
from hilkit.sim.vehicle import CONSTANTS, TEMPEST
from hilkit.sim.vehicle_file import load_vehicle
from tests.identify.flights import flight, worst_error

TRUTH = TEMPEST.fixing(wind_u=-3.0, wind_v=2.0, p_drag=10.0, elevator_gain=-28.0, latency=0.05)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "flight.csv"
    write_csv(flight(TRUTH, 200), path)
    return path


def test_a_log_becomes_a_vehicle_that_flies_like_the_true_one(hilkit, log):
    run = hilkit("fit", log, "-o", "mine.toml", "--json")
    assert run.status == 0 and "Wrote mine.toml" in run.err
    assert all(
        set(run.json["parameters"][name]) == {"value", "low", "high", "identified"} for name in CONSTANTS
    )
    model = load_vehicle("mine.toml")
    assert worst_error(model, TRUTH) < 0.03
    assert set(model.assumed) == {
        name for name, found in run.json["parameters"].items() if not found["identified"]
    }
    fitted, true = (evaluate(load_policy("robust"), each, 32, 0).mean_return for each in (model, TRUTH))
    assert fitted == pytest.approx(true, rel=0.1)


@pytest.mark.parametrize("method", ["default", "regression", "one-step"])
def test_each_method_finds_the_wind(hilkit, log, method):
    run = hilkit("fit", log, "--model", "wind", "--method", method, "--window", "10,190", "--json")
    assert run.json["wind"] == pytest.approx([-3, 2], abs=0.15)
    assert run.json["method"] == method


def test_a_wind_fit_claims_no_constant(hilkit, log):
    run = hilkit("fit", log, "--model", "wind", "-o", "wind.toml", "--json")
    assert run.status == 0 and run.json["sensors"] == {}
    assert set(CONSTANTS) <= set(load_vehicle("wind.toml").assumed)


def test_bad_input_gets_one_line_and_loses_nothing(hilkit, log):
    before = log.read_bytes()
    assert hilkit("fit", "absent.ulg").refused("absent.ulg")
    assert hilkit("fit", log, log).refused("named twice")
    assert hilkit("fit", log, "-o", log).refused("the log that is being read")
    assert hilkit("fit", log, "--window", "9,3").refused("does not run forwards")
    assert hilkit("fit", log, "--window", "soon").refused("START,END")
    assert hilkit("fit", log, "--method", "reward").refused("--policy")
    assert log.read_bytes() == before


def test_a_quadrotor_is_refused_and_no_file_is_written(hilkit, shared):
    run = hilkit("fit", shared / "logs/dronekit_log171.bin", "-o", "quad.toml")
    assert run.status == 1 and "quadrotor" in run.err
    assert not Path("quad.toml").exists()
