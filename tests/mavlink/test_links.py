import contextlib
import os
import socket
import threading
import time

import pytest

from hilkit.errors import InputError
from hilkit.mavlink.link import Link
from hilkit.mavlink.tlog import TlogWriter
from hilkit.mavlink.transports import open_transport
from hilkit.mavlink.url import Address, parse_url
from tests.mavlink.recordings import read_tlog
from tests.mavlink.relay import serial_cable

LOCAL = "127.0.0.1"


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("udp:127.0.0.1:14550", Address("udpin", LOCAL, 14550)),
        ("127.0.0.1:14550", Address("udpin", LOCAL, 14550)),
        ("udp://:14540", Address("udpin", LOCAL, 14540)),
        ("udp://0.0.0.0:14540", Address("udpin", "0.0.0.0", 14540)),
        ("udp://10.0.0.2:14540", Address("udpout", "10.0.0.2", 14540)),
        (" UDPIN://[::1]:5/ ", Address("udpin", "::1", 5)),
        ("udpout:drone.local:14550", Address("udpout", "drone.local", 14550)),
        ("udpbcast:10.0.0.255:14550", Address("udpout", "10.0.0.255", 14550, broadcast=True)),
        ("tcp:localhost:5760", Address("tcpout", "localhost", 5760)),
        ("tcpout://localhost:5760", Address("tcpout", "localhost", 5760)),
        ("tcpin:5760", Address("tcpin", LOCAL, 5760)),
        ("/dev/ttyACM0", Address("serial", "/dev/ttyACM0")),
        ("/dev/ttyUSB0,921600", Address("serial", "/dev/ttyUSB0", baud=921600)),
        ("serial:///dev/ttyS1:115200", Address("serial", "/dev/ttyS1", baud=115200)),
        (
            "serial_flowcontrol:///dev/ttyS1:9600",
            Address("serial", "/dev/ttyS1", baud=9600, flow_control=True),
        ),
        (
            "/dev/serial/by-path/pci-0000:00:14.0-usb-0:1",
            Address("serial", "/dev/serial/by-path/pci-0000:00:14.0-usb-0:1"),
        ),
    ],
)
def test_urls_mean_what_they_do_to_pymavlink_and_mavsdk(url, address):
    assert parse_url(url) == address


@pytest.mark.parametrize(
    "url", ["", "14550", "udp:host", "udpout:host:0", "tcp:a:70000", "http://a:80", "x.elf"]
)
def test_other_text_is_refused(url):
    with pytest.raises(InputError):
        parse_url(url)


@pytest.fixture
def link():
    with contextlib.ExitStack() as opened:

        def make(url, system=1, **options):
            made = Link(open_transport(parse_url(url, serving=url == "pty")), system, 1, **options)
            return opened.enter_context(contextlib.closing(made))

        yield make


def hears(listener, speaker, *others, patience=20):
    """Whether a heartbeat gets through."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        speaker.send("HEARTBEAT")
        for other in (speaker, *others):
            other.receive()
        listener.wait(0.01)
        if any(frame.system == speaker.encoder.system for frame in listener.receive()):
            return True
    return False


def reaching(server):
    return str(server.transport.address).replace("in:", "out:")


@pytest.mark.parametrize("url", ["udpin:0", "tcpin:0", "pty"])
def test_frames_pass_both_ways_and_a_new_client_is_served(link, url):
    server = link(url)
    for system in (2, 3):
        client = link(reaching(server), system)
        assert hears(server, client) and hears(client, server)
        client.close()


def test_a_tcp_client_waits_for_its_server_and_reconnects(link):
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind((LOCAL, 0))
        port = reserved.getsockname()[1]
        client = link(f"tcp:{LOCAL}:{port}", 2)
        while not client.transport.trouble:
            client.receive()
        assert "connection refused" in client.explain_silence()
        for _ in range(2):
            server = link(f"tcpin:{port}")
            assert hears(client, server)
            server.close()


def test_an_unplugged_serial_port_is_opened_again(link, tmp_path):
    device, client = tmp_path / "tty", None
    for _ in range(2):
        with serial_cable() as (near, far):
            device.symlink_to(near)
            client, board = client or link(str(device), 2), link(far)
            assert hears(client, board) and hears(board, client)
            device.unlink()
        assert not hears(client, board, patience=0.1)


def test_a_full_line_drops_whole_frames_and_never_blocks(link):
    server = link("pty")
    client = link(reaching(server), 2)
    for number in range(20_000):
        server.send("HEARTBEAT", custom_mode=number)
    client.wait(5)
    assert 0 < len(client.receive()) < 20_000
    assert hears(client, server)


def test_a_signed_link_takes_only_its_own_key_and_says_so(link):
    server = link("udpin:0", key=b"k" * 32)
    for key in (None, b"x" * 32):
        assert not hears(server, link(reaching(server), 2, key=key), patience=0.1)
    assert "not signed with this key" in server.explain_silence()
    assert hears(server, link(reaching(server), 2, key=b"k" * 32))


def test_a_ground_station_shares_the_link_and_the_record_keeps_no_key(link, tmp_path):
    station = link("udpin:0", 255)
    companion = link("udpin:0", 245, forward=open_transport(parse_url(reaching(station))))
    companion.tlog = TlogWriter(tmp_path / "raw.tlog", time.monotonic)
    vehicle = link(reaching(companion))
    assert hears(station, vehicle, companion)
    station.send("SETUP_SIGNING", secret_key=[7] * 32)
    assert hears(vehicle, station, companion)
    companion.close()
    recorded = {
        (message.get_srcSystem(), message.get_type()) for *_, message in read_tlog(tmp_path / "raw.tlog")
    }
    assert recorded == {(1, "HEARTBEAT"), (255, "HEARTBEAT")}


def test_the_wrong_baud_rate_is_suggested(link):
    with serial_cable() as (near, far):
        client, line = link(near), os.open(far, os.O_WRONLY)
        os.write(line, b"\x00\xf8\x80" * 50)
        os.close(line)
        client.wait(20)
        assert not client.receive()
        assert "is 57600 baud right?" in client.explain_silence()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fly", "--mavlink", "nonsense"], "is not a link"),
        (["fly", "--mavlink", "./absent"], "no such file"),
        (["fly", "--mavlink", "./file"], "not a serial port"),
        (["fly", "--mavlink", "./file,9600", "--baud", 57600], "says 9600 baud"),
        (["fly", "--sim", "--baud", 57600], "--baud needs --mavlink"),
        (["fly", "--mavlink", "udpin:0", "--at", "udpin:0"], "--at needs --hil"),
        (["fly", "--mavlink", "udpin:0", "--signing-key", "absent"], "cannot read the signing key"),
        (["sim", "--serve", "px4", "--at", "./file,115200"], "too slow for HITL"),
        (["sim", "--serve", "px4", "--at", "pty", "--speed", 2], "real time"),
        (["sim", "--serve", "ardupilot", "--at", "tcp:0"], "over UDP"),
        (["sim", "--serve", "ardupilot", "--at", "udpin:0", "--parameters", "file"], "line 1 of file"),
    ],
)
def test_bad_input_gets_one_line(hilkit, tmp_path, arguments, cause):
    (tmp_path / "file").write_text("some words here")
    assert hilkit(*arguments).refused(cause)


def test_hil_says_so_if_the_vehicle_on_its_link_is_not_the_one_at_its_physics(hilkit, link):
    aircraft, stop, heard = link("udpin:0"), threading.Event(), set()

    def beat():
        while not stop.wait(0.05):
            heard.update(frame.name for frame in aircraft.receive())
            aircraft.send("HEARTBEAT", type=4, autopilot=12, base_mode=32)

    thread = threading.Thread(target=beat)
    thread.start()
    run = hilkit("fly", "--hil", "px4", "--at", "tcpin:0", "--mavlink", reaching(aircraft))
    stop.set()
    thread.join()
    assert run.status == 1 and "PX4 is not connected to the physics" in run.err
    assert heard == {"HEARTBEAT"}


def test_a_busy_port_and_a_silent_one_are_explained(hilkit, link, tmp_path):
    assert hilkit("fly", "--mavlink", link("udpin:0").transport.address).refused("there, write udpout:")
    run = hilkit("fly", "--mavlink", "udpin:0", "--timeout", 0.2)
    assert run.status == 1 and "no HEARTBEAT" in run.err and "nothing sends to this port" in run.err
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
