"""The files in flight/ that users load and copy."""

import configparser
import os
import shlex
import subprocess

import pytest

from hilkit.cli.fly import command
from hilkit.errors import InputError
from hilkit.mavlink.parameter_file import read_parameter_file
from hilkit.mavlink.rules import wrong_parameters
from hilkit.mavlink.stacks import ArduPilot, Px4
from tests.mavlink.bench import ARDUPILOT, PX4, parameters_of

STACKS = {"px4": Px4(), "ardupilot": ArduPilot()}


def faults(stack, parameters, simulated, passthrough):
    return wrong_parameters(STACKS[stack].rules(parameters, simulated, passthrough), parameters)


@pytest.mark.parametrize("stack", STACKS)
def test_each_parameter_file_meets_the_rules_that_it_is_for(stack):
    rates, passthrough = parameters_of(stack, "hil"), parameters_of(stack, "hil", "passthrough", "companion")
    assert not faults(stack, parameters_of(stack, "companion"), False, False)
    assert not faults(stack, rates, True, False) and not STACKS[stack].has_passthrough_gains(rates)
    assert not faults(stack, passthrough, True, True) and STACKS[stack].has_passthrough_gains(passthrough)
    assert "passthrough gains" in faults(stack, passthrough, False, False)[0]


def test_a_boards_outputs_are_checked_in_place_of_sitls():
    board = parameters_of("px4", "hil", "hitl") | {"PWM_MAIN_FUNC1": 0}
    assert board["SYS_HITL"] == 1 and not faults("px4", board, True, False)


def test_the_parameters_of_the_recorded_flights_pass(data):
    airframe = {f"MC_{axis}RATE_{term}": 0 for axis in ("ROLL", "PITCH") for term in "PID"}
    px4 = PX4 | airframe | read_parameter_file(data / "autopilots" / "px4_passthrough.txt")
    ardupilot = (
        ARDUPILOT
        | {"RC8_OPTION": 32}
        | read_parameter_file(data / "autopilots" / "ardupilot_passthrough.parm")
    )
    assert not faults("px4", px4, True, True) + faults("ardupilot", ardupilot, True, True)


def test_parameter_files_are_read_as_the_ground_stations_save_them(tmp_path):
    path = tmp_path / "saved.param"
    path.write_bytes(
        b"\xef\xbb\xbf#NOTE: x\r\nA_1,2\r\n\r\nb_2 \t-1e-1 # why\r\n1\t1\tC_3\t4.5\t9\r\nD 1 @READONLY"
    )
    assert read_parameter_file(path) == {"A_1": 2, "B_2": -0.1, "C_3": 4.5, "D": 1}
    for text in ("A 1\nB 0,5", "A 1\nB nan", "A 1\nB"):
        path.write_text(text)
        with pytest.raises(InputError, match="line 2"):
            read_parameter_file(path)


def test_the_service_runs_a_valid_command_and_stops_it_gently(root):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(root / "flight" / "hilkit.service")
    _, subcommand, *arguments = shlex.split(unit["Service"]["ExecStart"])
    assert subcommand == "fly" and command.make_context("fly", arguments).params["mavlink"] == "/dev/serial0"
    assert unit["Service"]["KillSignal"] == "SIGINT"


def test_the_sitl_airframe_sets_every_parameter_of_its_files(root, tmp_path):
    (tmp_path / "etc" / "init.d").mkdir(parents=True)
    (tmp_path / "etc" / "init.d" / "rc.heli_defaults").write_text('param() { echo "$2 $3"; }')
    files = [root / "flight" / name for name in ("px4-hil.params", "px4-passthrough.params")]
    environment = os.environ | {"R": f"{tmp_path}/", "HILKIT_PARAMS": ":".join(map(str, files))}
    (tmp_path / "set").write_bytes(
        subprocess.check_output(["sh", root / "flight" / "16001_hilkit"], env=environment)
    )
    assert read_parameter_file(tmp_path / "set") == read_parameter_file(files[0]) | read_parameter_file(
        files[1]
    )
