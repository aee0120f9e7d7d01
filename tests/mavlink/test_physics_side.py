"""The airframe and the two stacks' protocols, against the recordings and the benchmark's physics."""

import contextlib
import json
import math
import socket
import struct
import time

import numpy as np
import pytest

from hilkit.mavlink.airframe import ACCELEROMETER, GYRO, ROTOR, ROTOR_ON, Airframe
from hilkit.mavlink.link import Link
from hilkit.mavlink.motion import Motion
from hilkit.mavlink.serve import ServeOptions, open_physics
from hilkit.mavlink.transports import open_transport
from hilkit.mavlink.url import parse_url
from hilkit.sim.conditions import ROUGH, draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.vehicle import TEMPEST
from hilkit.state import HOVER_ACTION, observe, to_world
from tests.mavlink.recordings import read_tlog

CALM = TEMPEST.fixing(**{f"{axis}_gust": 0 for axis in "uvwpqr"})


def test_aloft_it_is_the_benchmarks_helicopter():
    model = ROUGH.fixing(wind_u_amplitude=1, wind_u_frequency=0.3, lift_loss=0.1, lift_loss_time=1)
    airframe, fleet = Airframe(model, 5, aloft=True), Fleet(draw_episodes(model, 1, 5), np.float64)
    for action in np.random.default_rng(0).normal(HOVER_ACTION, 0.03, (15, 4)):
        airframe.command(action)
        for _ in range(10):
            airframe.step(0.01)
        fleet.step(action)
    assert airframe.motion().observe(np.zeros(3), 0.0) == pytest.approx(fleet.truth[0], abs=1e-9)


def test_it_stays_down_until_the_rotor_lifts_it_and_its_imu_tells_the_truth_through_a_landing():
    airframe, dt = Airframe(TEMPEST.fixing(wind_u=3), 1), 0.004
    airframe.command([0.3, 0.3, 0.3, 1])
    for _ in range(500):
        airframe.step(dt)
    assert airframe.grounded and not airframe.state[:9].any()

    airframe.state[ROTOR_ON], velocity, highest = 1, np.zeros(3), 0
    for step in range(2000):
        airframe.command([0, 0, 0, 0.25 if step < 800 else 0.2])
        airframe.step(dt)
        state = airframe.state
        velocity += dt * (
            to_world(state[9:13], state[ACCELEROMETER : ACCELEROMETER + 3]) + np.array([0, 0, 9.81])
        )
        assert np.abs(state[ACCELEROMETER : ACCELEROMETER + 3]).max() < 16 * 9.81
        assert airframe.grounded or state[ROTOR] > 0.8
        highest = max(highest, -state[2])
    assert highest > 0.2 and airframe.grounded and not airframe.wrecked
    assert velocity == pytest.approx(state[3:6], abs=0.02)
    assert 0 < np.abs(state[GYRO : GYRO + 3]).max() < 0.01


def test_the_compiled_observation_is_the_plain_one():
    for numbers in np.random.default_rng(0).normal(0, 2, (50, 17)):
        state, target, heading = numbers[:13], numbers[13:16], numbers[16]
        state[9:] /= np.linalg.norm(state[9:])
        expected = observe(state[:3] - target, state[3:6], state[6:9], state[9:], heading)
        assert Motion(state).observe(target, heading) == pytest.approx(expected, abs=1e-12)


def test_a_fall_wrecks_it():
    airframe = Airframe(TEMPEST, 1)
    airframe.state[2] = -3
    for _ in range(200):
        airframe.step(0.01)
    assert airframe.wrecked


@pytest.fixture
def ardupilot():
    physics, address = open_physics(ServeOptions("ardupilot", "udpin:0", model=CALM, seed=1, speed=math.inf))
    with contextlib.closing(physics), socket.socket(type=socket.SOCK_DGRAM) as stack:
        stack.connect((address.host, address.port))
        stack.settimeout(20)

        def exchange(packet):
            stack.send(packet)
            physics.advance()
            return stack.recv(1000).decode()

        exchange.physics, exchange.socket = physics, stack
        yield exchange


def packet(count, *pulses):
    return struct.pack("<HHI16H", 18458, 800, count, *pulses, *[0] * (16 - len(pulses)))


def test_ardupilots_recorded_packets_get_replies_like_those_it_accepted(ardupilot, data):
    lines = [json.loads(line) for line in (data / "autopilots" / "ardupilot_physics.jsonl").open()]
    for line in lines[:10]:
        text, accepted = ardupilot(bytes.fromhex(line["rx_hex"])), json.loads(line["tx"])
        assert text[0] == text[-1] == "\n" and " " not in text
        reply = json.loads(text)
        assert reply["timestamp"] == pytest.approx(accepted["timestamp"], abs=5e-4)
        for key in ("position", "velocity", "quaternion"):
            assert reply[key] == accepted[key]
        for key in ("gyro", "accel_body"):
            assert reply["imu"][key] == pytest.approx(accepted["imu"][key], abs=0.1)


def test_ardupilots_repeats_restarts_and_noise(ardupilot):
    ardupilot(packet(7))
    assert ardupilot(packet(8)) == ardupilot(packet(8))
    for noise in (b"", b"hello", packet(9)[:-1], b"\0" * 40):
        ardupilot.socket.send(noise)
        assert not ardupilot.physics.advance()
    wide = struct.pack("<HHI32H", 29569, 800, 9, *[1000] * 32)
    assert json.loads(ardupilot(wide))["timestamp"] == 3 / 800
    assert json.loads(ardupilot(packet(0)))["timestamp"] == 1 / 800


def test_ardupilots_swash_turns_it_the_right_way(ardupilot):
    """Roll right, nose up and yaw right, each by 0.1, mixed for H3-120."""
    ardupilot.physics.airframe.state[[2, ROTOR]] = -10, 1
    swash = [1558 + 45 * factor for factor in (0.866 + 0.5, -0.866 + 0.5, -1)]
    for count in range(400):
        reply = ardupilot(packet(count, *map(round, swash), 1550, 0, 0, 0, 1700))
    assert json.loads(reply)["imu"]["gyro"] == pytest.approx([0.2585, 0.329, 0.864], abs=0.025)


@contextlib.contextmanager
def px4(url):
    physics, address = open_physics(ServeOptions("px4", url, model=CALM, seed=1))
    stack = Link(open_transport(parse_url(str(address).replace("in:", "out:"))), 1, 1)
    with contextlib.closing(physics), contextlib.closing(stack):
        yield physics, stack


def next_sample(physics, stack, name="HIL_SENSOR"):
    for _ in range(5000):
        physics.advance()
        if samples := [frame.read() for frame in stack.receive() if frame.name == name]:
            return samples[-1]
    raise AssertionError(f"no {name}")


def test_px4_gets_sensors_like_those_it_accepted_without_having_to_reply(data):
    recorded = [message for *_, message in read_tlog(data / "autopilots" / "px4_physics.tlog")]
    with px4("tcpin:0") as (physics, stack):
        for name, fields in {
            "HIL_SENSOR": {"zacc": 0.15, "xgyro": 0.02, "xmag": 0.015, "zmag": 0.015, "abs_pressure": 0.1},
            "HIL_GPS": {"lat": 10, "lon": 10, "alt": 100, "eph": 0, "fix_type": 0, "satellites_visible": 0},
        }.items():
            ours = next_sample(physics, stack, name)
            accepted = next(message for message in recorded if message.get_type() == name)
            for field, tolerance in fields.items():
                assert getattr(ours, field) == pytest.approx(getattr(accepted, field), abs=tolerance)


def test_px4_once_replying_is_waited_for_and_its_controls_fly():
    with px4("tcpin:0") as (physics, stack):
        stamp = next_sample(physics, stack).time_usec
        physics.airframe.state[[2, ROTOR]] = -10, 1
        angles = np.radians([0, 140, 220])
        controls = [1, 0.1, *(0.23 + 0.1 * np.cos(angles) - 0.1 * np.sin(angles)), *[0] * 11]
        for _ in range(125):
            stack.send("HIL_ACTUATOR_CONTROLS", time_usec=stamp, controls=controls, mode=129)
            sample = next_sample(physics, stack)
            stamp = sample.time_usec
        assert sample[4:7] == pytest.approx([0.2585, 0.329, 0.864], abs=0.025)
        assert not physics.advance()


def test_after_a_stall_a_board_gets_one_sample_of_the_whole_gap():
    with px4("pty") as (physics, board):
        board.send("HEARTBEAT", type=4, autopilot=12, base_mode=61)
        before = next_sample(physics, board)
        time.sleep(0.1)
        physics.advance()
        board.wait(20)
        after = [frame.read() for frame in board.receive() if frame.name == "HIL_SENSOR"][-1]
        assert after.time_usec - before.time_usec >= 100_000


def test_a_board_is_fed_sensors_only_in_hitl():
    with px4("pty") as (physics, board):
        board.send("HEARTBEAT", type=4, autopilot=12, base_mode=29)
        while "SYS_HITL" not in physics.explain_silence():
            assert not physics.advance()
        for _ in range(10):
            physics.advance()
        assert {frame.name for frame in board.receive()} <= {"HEARTBEAT"}
        board.send("HEARTBEAT", type=4, autopilot=12, base_mode=61)
        assert next_sample(physics, board).zacc == pytest.approx(-9.81, abs=0.15)
