"""Flights through the user's own SITL builds. `pytest -s` prints the figures."""

import functools
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from hilkit.logs.flown import columns
from hilkit.logs.read import open_log
from hilkit.sim.vehicle import TEMPEST
from hilkit.sim.vehicle_file import save_vehicle
from hilkit.state import OBSERVATIONS
from tests.mavlink.relay import serial_cable
from tests.mavlink.sitl import Sandbox

STACKS = ["px4", "ardupilot"]
FILES = {
    "px4": ["px4-hil.params", "px4-passthrough.params"],
    "ardupilot": ["ardupilot-hil.parm", "ardupilot-passthrough.parm"],
}
RATE_CONSTANTS = ("p_drag", "q_drag", "r_drag", "aileron_gain", "elevator_gain", "rudder_gain")


def flown(sandbox, *options):
    """The result of a flight that landed, with its true observations under `truth`."""
    run = sandbox.hilkit("fly", "--wind", "3,-2", "--seed", 1, "--log", "flight.ulg", "--json", *options)
    assert run.returncode == 0, run.stderr
    assert "Landed and disarmed" in run.stderr
    assert "Released control" not in run.stderr
    truth = columns(open_log(sandbox.folder / "flight.ulg").flown.truth, OBSERVATIONS)
    return json.loads(run.stdout) | {"truth": truth, "folder": sandbox.folder, "said": run.stderr}


def judge(name, flight):
    truth = flight["truth"]
    rms, cost = (
        np.sqrt(np.square(truth[:, 3:6]).sum(axis=1).mean()),
        -flight["return"] * 6000 / flight["steps"],
    )
    print(f"\n{name}: {rms:.3f} m RMS, cost {cost:.0f}, tick p99 {flight['tick_ms_p99']:.2f} ms")
    assert not flight["crashed"]
    assert rms <= 0.2
    assert cost <= 300


@pytest.fixture(scope="module")
def fly(tmp_path_factory):
    @functools.cache
    def run(stack, commands, *options):
        with Sandbox(tmp_path_factory.mktemp(stack)) as sandbox:
            getattr(sandbox, stack)(*FILES[stack][: 2 if commands == "passthrough" else 1])
            return flown(sandbox, "--hil", stack, "--speed", "max", *options)

    return run


@pytest.mark.parametrize("commands", ["passthrough", "rates"])
@pytest.mark.parametrize("stack", STACKS)
def test_takes_off_hovers_ten_minutes_and_lands(fly, stack, commands):
    flight = fly(stack, commands, "--duration", 600)
    assert flight["steps"] == 6000
    assert f"sending {commands}" in flight["said"]
    judge(f"{stack}, {commands}", flight)


@pytest.mark.parametrize("commands", ["passthrough", "rates"])
@pytest.mark.parametrize("stack", STACKS)
def test_adaptation_swaps_in_a_better_policy(fly, stack, commands):
    adapted = fly(stack, commands, "--duration", 300, "--adapt", "complete")
    fixed = fly(stack, commands, "--duration", 600)  # in the same gusts
    before, after = (4 * np.square(flight["truth"][1500:3000]).sum() for flight in (fixed, adapted))
    print(
        f"\n{stack}, {commands}: from 150 to 300 s it costs {after:.0f} against {before:.0f}",
        adapted["swaps"],
    )
    assert adapted["swaps"]
    assert after < 0.95 * before


@pytest.mark.parametrize("stack", STACKS)
def test_the_stacks_own_log_gives_the_rate_constants(fly, hilkit, stack):
    folder = fly(stack, "passthrough", "--duration", 180, "--excite", "noise")["folder"]
    own = max(
        (folder / stack).rglob("*.ulg" if stack == "px4" else "*.BIN"), key=lambda log: log.stat().st_size
    )
    errors = {}
    for log in (own, folder / "flight.tlog"):
        fitted = hilkit("fit", log, "--model", "complete", "--json").json["parameters"]
        errors[log.name] = max(
            abs(fitted[name]["value"] / getattr(TEMPEST, name) - 1) for name in RATE_CONSTANTS
        )
    print(f"\n{stack}: the worst rate constant is off by", errors)
    assert errors[own.name] < 0.15
    assert errors["flight.tlog"] < 0.25  # at 50 Hz, and the servos not in step with the state


def test_px4_hitl_flies_over_a_pty(tmp_path):
    with Sandbox(tmp_path) as sandbox, serial_cable() as (board, computer):
        sandbox.px4(*FILES["px4"], "px4-hitl.params", hitl_device=board)
        judge("px4, HITL", flown(sandbox, "--hil", "px4", "--mavlink", computer, "--duration", 60))


@pytest.mark.parametrize("stack", STACKS)
def test_wrong_parameters_are_listed_and_nothing_is_armed(tmp_path, stack):
    with Sandbox(tmp_path) as sandbox:
        getattr(sandbox, stack)(*FILES[stack])
        run = sandbox.hilkit("fly", "--hil", stack, "--commands", "rates", "--speed", "max")
    assert run.returncode == 2
    assert ("MC_ROLLRATE_P is 0" if stack == "px4" else "ATC_RAT_RLL_P is 0") in run.stderr
    assert "Arming" not in run.stderr


@pytest.mark.parametrize("stack", STACKS)
def test_a_pilot_hands_over_and_takes_back(tmp_path, stack):
    """The physics is another process, so hilkit must treat the stack as a real aircraft."""
    save_vehicle(TEMPEST, tmp_path / "tempest.toml")
    with Sandbox(tmp_path) as sandbox:
        sandbox.start("physics", [sys.executable, "-m", "hilkit", "sim", "--serve", stack, "--speed", 2])
        getattr(sandbox, stack)(
            FILES[stack][0], {"px4": "px4-companion.params"}.get(stack, "ardupilot-companion.parm")
        )
        run = sandbox.python(Path(__file__).with_name("safety_pilot.py"), stack, "tempest.toml")
    assert run.returncode == 0, run.stderr
    seen = json.loads(run.stdout.splitlines()[-1])
    print(f"\n{stack}:", json.dumps(seen, indent=1))
    assert not (seen["armed by hilkit"] or seen["took over unasked"] or seen["took over after the restart"])
    assert (seen["first"].count("Took over"), seen["second"].count("Took over")) == (2, 1)
    assert "the mode was switched away" in seen["first"]
    assert seen["left the mode after the kill"] == (stack == "px4")
    assert max(seen["drift"], seen["drift after the exit"]) < 1.5
    assert seen["drift after the kill"] < 3
