"""The reference firmware in QEMU, against the simulator on its UART."""

import json
import math
import os
import select
import subprocess
import sys

import pytest
from pymavlink.dialects.v20 import common as mavlink

from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.rollout import rollout
from hilkit.sim.vehicle import TEMPEST


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return tmp_path_factory.mktemp("firmware")


@pytest.fixture
def make(need, root, build):
    for program in ("make", "arm-none-eabi-gcc", "qemu-system-arm"):
        need(program)
    # Unlike subprocess's own time-out, this one also ends what make started.
    command = ["timeout", "900", "make", "-s", "--no-print-directory", "-C", root / "firmware_export"]
    return lambda *more: subprocess.check_output(
        [*command, f"BUILD={build}", f"PYTHON={sys.executable}", *more]
    )


def test_the_emulated_microcontroller_hovers_as_the_policy_does_in_process(make):
    seconds = int(os.environ.get("HILKIT_FIRMWARE_SECONDS", 60))
    flown = json.loads(make("fly", f"DURATION={seconds}", "SEED=4", "SIM_OPTIONS=--latency 50 --json"))

    episodes = draw_episodes(TEMPEST.fixing(wind_u=3.0, wind_v=-2.0, latency=0.05), 1, 4)
    expected = rollout(load_policy("robust").network, episodes, steps=10 * seconds).returns[0]
    print(f"return in QEMU {flown['return']:.4f}, in process {expected:.4f}")
    assert (flown["steps"], flown["crashed"]) == (10 * seconds, False)
    assert flown["return"] == pytest.approx(expected, rel=1e-3)


def test_it_commands_only_the_simulator_once_a_state_and_never_after_a_bad_one(make, build):
    make("firmware")
    qemu = [
        "timeout",
        "120",
        "qemu-system-arm",
        "-machine",
        "netduinoplus2",
        "-display",
        "none",
        "-monitor",
        "none",
    ]
    command = [*qemu, "-serial", "stdio", "-kernel", build / "firmware.elf"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as board:
        simulator, other = (mavlink.MAVLink(board.stdin, system, 1) for system in (1, 2))

        def send_state(vehicle, stamp, north=0.0):
            vehicle.local_position_ned_send(stamp, north, 0, 0, 0, 0, 0)
            vehicle.attitude_quaternion_send(stamp, 1, 0, 0, 0, 0, 0, 0)

        try:
            while not select.select([board.stdout], [], [], 0.2)[0]:  # what comes before it boots is lost
                send_state(other, 100)
                simulator.named_value_int_send(0, b"HILKIT", 2)
                simulator.heartbeat_send(4, 0, 0, 0, 4)
            send_state(other, 200)
            for stamp, north in (300, 0), (300, 0), (320, 0), (400, 1), (500, math.nan), (600, 0):
                send_state(simulator, stamp, north)
            simulator.heartbeat_send(4, 0, 0, 0, 4)
            heard = []
            while not heard or getattr(heard[-1], "system_status", None) != mavlink.MAV_STATE_CRITICAL:
                received = board.stdout.read(1)
                assert received, "the firmware never reported that it had let go"
                heard += simulator.parse_buffer(received) or []
        finally:
            board.terminate()
    commands = [message for message in heard if message.get_type() != "HEARTBEAT"]
    assert [(message.target_system, message.time_usec // 1000) for message in commands] == [
        (1, 300),
        (1, 300),
        (1, 400),
    ]
    assert commands[0].controls == commands[1].controls != commands[2].controls
