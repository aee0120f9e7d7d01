"""`hilkit sim --serve mavlink` in a second process, flown by hilkit and by MAVSDK."""

import contextlib
import json
import math
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from mavsdk import ComponentType, Configuration, Mavsdk
from mavsdk.plugins import telemetry_server as served
from mavsdk.plugins.offboard import AttitudeRate, Offboard
from mavsdk.plugins.telemetry import Telemetry

from hilkit.cli.stopping import signals_handled_by
from hilkit.flight.vehicle import Ending
from hilkit.logs.read import open_log
from hilkit.mavlink.connect import open_vehicle
from hilkit.mavlink.discovery import Operator
from hilkit.mavlink.link import Link
from hilkit.mavlink.options import LinkOptions
from hilkit.mavlink.serve import ServeOptions, open_physics
from hilkit.mavlink.signing import read_key
from hilkit.mavlink.transports import open_transport
from hilkit.mavlink.url import parse_url
from hilkit.policy.info import Passed, PolicyInfo
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.rollout import rollout
from tests.mavlink.bench import WINDY, is_harmless
from tests.mavlink.recordings import read_tlog

ROBUST = load_policy("robust")


@contextlib.contextmanager
def server(url, *options):
    """Yields the process, and the URL at which a client reaches it."""
    command = [sys.executable, "-m", "hilkit", "sim", "--serve", "mavlink", "--at", url, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *map(str, options)], **pipes) as process:
        try:
            serving = next(line for line in process.stderr if line.startswith("Serving"))
            yield process, serving.split()[-1].replace("in:", "out:")
        finally:
            process.kill()


@contextlib.contextmanager
def in_thread(**options):
    """Yields a plain vehicle that is being served, and its client's URL."""
    vehicle, address = open_physics(ServeOptions(url="udpin:0", seed=1, **options))
    stop = threading.Event()

    def serve():
        while not (stop.is_set() or vehicle.crashed):
            vehicle.advance()
        vehicle.close()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield vehicle, str(address).replace("in:", "out:")
    finally:
        stop.set()
        thread.join()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("url", "commands"), [("udpin:0", "passthrough"), ("tcp:0", "rates"), ("pty", "rates")]
)
def test_in_lockstep_the_flight_is_the_simulators_own(hilkit, url, commands):
    with server(url, "--wind", "3,-2", "--seed", 7, "--speed", "max") as (process, client):
        run = hilkit(
            "fly", "--mavlink", client, "--commands", commands, "--duration", 20, "--speed", "max", "--json"
        )
        process.send_signal(signal.SIGINT)
        served = json.loads(process.communicate(timeout=60)[0])
    expected = rollout(ROBUST.network, draw_episodes(WINDY, 1, 7), steps=200).returns[0]
    for result in (run.json, served):
        assert (result["steps"], result["crashed"]) == (200, False)
        assert result["return"] == pytest.approx(expected, rel=1e-3)
    assert run.status == process.returncode == 0
    raw = read_tlog(Path(run.json["log"]).with_suffix(".tlog"))
    assert [m for *_, m in raw if m.get_type().startswith("SET_")][-1].type_mask == 7  # the level hold


def test_running_freely_with_signing_it_hovers_and_holds_by_itself_afterwards(hilkit, tmp_path):
    (tmp_path / "key").write_text("a passphrase")
    with in_thread(model=WINDY, speed=2, key=read_key(tmp_path / "key")) as (vehicle, url):
        time.sleep(0.2)
        assert not vehicle.airframe.state[:12].any()  # it has waited, unmoved by the wind
        run = hilkit("fly", "--mavlink", url, "--signing-key", "key", "--duration", 4, "--json")
        assert (run.status, run.json["steps"], run.json["crashed"]) == (0, 40, False)
        left_at = vehicle.airframe.time
        eventually(lambda: vehicle.airframe.time > left_at + 2)
        assert "Holding position" in vehicle.news[-1]
        assert math.hypot(*vehicle.airframe.state[:3]) < 4


def test_in_lockstep_lost_frames_change_nothing(hilkit):
    with in_thread(model=WINDY, lockstep=True, speed=math.inf) as (vehicle, url):
        transport, chance = vehicle.link.transport, random.Random(0)
        read, write = transport.read, transport.write
        transport.read = lambda: [piece for piece in read() if chance.random() > 0.2]
        transport.write = lambda *piece: chance.random() > 0.2 and write(*piece)
        run = hilkit("fly", "--mavlink", url, "--duration", 2, "--json")
    expected = rollout(ROBUST.network, draw_episodes(WINDY, 1, 1), steps=20).returns[0]
    assert run.json["return"] == pytest.approx(expected, rel=1e-3)


def test_a_policy_that_counts_on_a_delay_is_not_flown_without_it(hilkit):
    info = PolicyInfo(passed=(Passed("slow", 0.1, 1000, -300, min_latency=0.1),))
    Policy.from_network(ROBUST.network, "slow", info).save(Path("slow.onnx"))
    with in_thread(speed=math.inf) as (vehicle, url):
        run = hilkit("fly", "--mavlink", url, "--policy", "slow.onnx", "--json")
        assert vehicle.airframe.time == 0
    assert run.status == 1 and "checked for no less than 100 ms" in run.json["ending"]


def test_a_crash_is_status_1(hilkit):
    with in_thread(model=WINDY.fixing(aileron_gain=-33), speed=math.inf) as (_, url):
        run = hilkit("fly", "--mavlink", url, "--duration", 60, "--json")
    assert run.status == 1 and run.json["crashed"] and run.json["return"] < -1e6


def test_the_keeper_thread_releases_control_while_the_loop_sleeps():
    with in_thread() as (vehicle, url):
        companion = open_vehicle(LinkOptions(url), policies=[ROBUST])
        try:
            while not companion.flying:
                companion.wait()
                assert not isinstance(companion.observe(), Ending)
            eventually(lambda: not companion.flying)
            eventually(lambda: any("left OFFBOARD" in text for text in vehicle.news))
        finally:
            companion.close()


@pytest.mark.parametrize("key", [signal.SIGTSTP, signal.SIGQUIT])
def test_the_suspend_and_quit_keys_release_control(hilkit, key):
    with in_thread(speed=math.inf) as (vehicle, url):

        def press():
            eventually(lambda: vehicle.steps)
            signal.raise_signal(key)

        with signals_handled_by(lambda *_: None, key):  # so that a failure does not stop the tests
            threading.Thread(target=press).start()
            run = hilkit("fly", "--mavlink", url, "--duration", 600, "--json")
        assert run.json["ending"] == "interrupted"
        eventually(lambda: "left OFFBOARD" in vehicle.news[-1])


def test_a_simulator_that_stops_or_dies_ends_the_flight(hilkit):
    with server("tcp:0", "--speed", "max", "--duration", 1) as (_, url):
        run = hilkit("fly", "--mavlink", url, "--json")
    assert (run.status, run.json["steps"] in (10, 11), run.json["ending"]) == (
        0,
        True,
        "the simulator has stopped",
    )
    with server("tcp:0") as (process, url):
        companion = open_vehicle(LinkOptions(url), policies=[ROBUST])
        companion._remote.operator = Operator(patience=0.5)  # only now, since starting may be slow
        process.kill()
        while not isinstance(ending := (companion.wait(), companion.observe())[1], Ending):
            pass
        companion.close()
    assert ending.failed


def test_a_mavlink_1_client_is_answered_in_kind_and_other_vehicles_setpoints_are_ignored():
    with (
        in_thread() as (vehicle, url),
        contextlib.closing(Link(open_transport(parse_url(url)), 9, 1)) as client,
    ):
        client.encoder.version = 1
        client.send("SET_ATTITUDE_TARGET", target_system=2, type_mask=128, thrust=1.0)
        client.send("TIMESYNC", ts1=5)
        eventually(lambda: any(frame.name == "TIMESYNC" and frame.version == 1 for frame in client.receive()))
        assert vehicle.airframe.time == 0


def test_mavsdk_flies_the_plain_vehicle():
    configuration = Configuration.create_with_component_type(ComponentType.COMPANION_COMPUTER)
    configuration.system_id = 200
    with in_thread() as (vehicle, url), Mavsdk(configuration) as sdk:
        sdk.add_any_connection(url.replace("out:", "out://"))
        system = sdk.first_autopilot(60)
        telemetry, offboard = Telemetry(system), Offboard(system)
        eventually(telemetry.armed)
        offboard.set_attitude_rate(AttitudeRate(0, 0, 5, 0.63))
        offboard.start()
        eventually(lambda: telemetry.position_velocity_ned().position.down_m < -0.3)
        eventually(lambda: telemetry.attitude_euler().yaw_deg > 1)
        offboard.stop()
        eventually(lambda: "Holding position" in vehicle.news[-1])


def test_hilkit_logs_a_mavsdk_vehicle_and_commands_nothing(hilkit):
    configuration = Configuration.create_with_component_type(ComponentType.AUTOPILOT)
    began = time.monotonic()
    with Mavsdk(configuration) as sdk, socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port, stop = reserved.getsockname()[1], threading.Event()
        sdk.add_any_connection(f"tcpin://127.0.0.1:{port}")
        telemetry = served.TelemetryServer(sdk.server_component())

        def publish():
            while not stop.wait(0.02):
                place = served.PositionVelocityNed(
                    served.PositionNed(4, 5, -6), served.VelocityNed(0.2, 0, 0)
                )
                telemetry.publish_position_velocity_ned(place)
                telemetry.publish_attitude(
                    served.EulerAngle(0, 0, 90, round((time.monotonic() - began) * 1e6)),
                    served.AngularVelocityBody(0.01, 0, 0),
                )

        thread = threading.Thread(target=publish)
        thread.start()
        try:
            run = hilkit(
                "fly", "--mavlink", f"tcp://127.0.0.1:{port}", "--system", 1, "--duration", 4, "--json"
            )
        finally:
            stop.set()
            thread.join()
    assert (run.status, run.json["steps"]) == (0, 0)
    assert "no --vehicle file" in run.err and "not the PX4 or ArduPilot" in run.err
    last = open_log(Path(run.json["log"])).flown.ticks[-1]
    assert [last[name] for name in ("u", "v", "p", "qz")] == pytest.approx([0, -0.2, 0.01, 0.7071], abs=1e-3)
    sent = [m for *_, m in read_tlog(Path(run.json["log"]).with_suffix(".tlog")) if m.get_srcSystem() == 245]
    assert sent and all(map(is_harmless, sent))
