import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyulog

from hilkit.errors import InputError
from hilkit.logs import layout, spool
from hilkit.logs.flown import Event, columns
from hilkit.logs.read import open_log
from hilkit.logs.writer import FlightLog, TickRecord
from hilkit.state import ACTIONS, OBSERVATIONS

NUMBERS = np.random.default_rng(0).normal(0, 0.1, (50, 24))


def record(tick):
    observation, proposed, applied, excitation = np.split(NUMBERS[tick % 50], [12, 16, 20])
    return TickRecord(
        tick / 10, observation, proposed, applied, excitation, -1.5, truth=2 * observation, guard=3
    )


def write(path):
    with FlightLog(path, {"seed": 7, "vehicle": Path("héli.toml")}) as log:
        log.policy(0, "first", bytes(range(256)) * 40)
        for tick in range(50):
            log.tick(record(tick))
        log.estimate(4.9, "wind", {"u": 3.0, "v": -2.0})
        log.event(2.0, "swap", "now\tflying: <b>", links=12)
    return log


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_every_number_comes_back_exactly(tmp_path):
    assert write(tmp_path / "new" / "a.ulg").problem is None
    log = open_log(tmp_path / "new" / "a.ulg")
    flown = log.flown
    np.testing.assert_array_equal(log.table.observations, NUMBERS[:, :12])
    np.testing.assert_array_equal(columns(flown.ticks, ACTIONS, "proposed"), NUMBERS[:, 12:16])
    np.testing.assert_array_equal(log.table.actions, NUMBERS[:, 16:20])
    np.testing.assert_array_equal(log.table.excitation, NUMBERS[:, 20:])
    np.testing.assert_array_equal(columns(flown.truth, OBSERVATIONS), 2 * NUMBERS[:, :12])
    assert flown.settings == {"seed": 7, "vehicle": "héli.toml"}
    assert flown.events == (Event(2.0, "swap", "now flying: <b>", {"links": 12}),)
    assert flown.policies == {0: ("first", bytes(range(256)) * 40)}
    assert flown.estimates["wind"][["u", "v"]].tolist() == [(3, -2)]
    assert (log.lost_bytes, log.table.format, log.duration) == (0, "hilkit", 5.0)


def test_pyulog_reads_it(tmp_path):
    log = pyulog.ULog(str(write(tmp_path / "a.ulg").path))
    assert not log.file_corruption
    np.testing.assert_array_equal(log.get_dataset("hilkit_tick").data["w"], NUMBERS[:, 2])
    assert log.logged_messages[0].message.startswith("swap: now flying")


def test_the_first_format_still_opens(data):
    log = open_log(data / "flight_log_format_1.ulg")
    np.testing.assert_array_equal(log.table.observations, NUMBERS[:, :12])
    assert (log.lost_bytes, log.flown.settings["seed"], len(log.flown.events)) == (0, 7, 1)


def test_a_newer_format_is_refused(hilkit, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(layout, "FORMAT_VERSION", 2)
        write(tmp_path / "a.ulg")
    assert hilkit("inspect", "a.ulg").refused("version 2")


def test_ticks_reach_the_file_without_a_close(tmp_path):
    path = tmp_path / "a.ulg"
    script = (
        "import sys, pathlib, numpy\n"
        "from hilkit.logs.writer import FlightLog, TickRecord\n"
        "log, zeros = FlightLog(pathlib.Path(sys.argv[1]), {}), numpy.zeros(4)\n"
        "for tick in range(110): log.tick(TickRecord(tick / 10, numpy.zeros(12), zeros, zeros, zeros, 0))\n"
        "sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script, path], stdin=subprocess.PIPE) as process:
        eventually(lambda: path.exists() and path.stat().st_size > 100 * 265)
        process.send_signal(signal.SIGKILL)
    assert len(pyulog.ULog(str(path)).get_dataset("hilkit_tick").data["time"]) >= 80


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_reported():
    log = FlightLog(Path("/dev/full"), {})
    log.tick(record(0))
    eventually(lambda: log.problem)
    assert "No space left" in log.problem
    log.close()
    assert "lost" in log.problem


def test_a_stalled_disk_is_reported_and_memory_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_BACKLOG_BYTES", 100_000)
    monkeypatch.setattr(spool, "_SLOW", 0.05)
    os.mkfifo(tmp_path / "pipe")
    log = FlightLog(tmp_path / "pipe", {})
    for tick in range(1000):
        log.tick(record(tick))
    eventually(lambda: "the disk is slow; some of it is lost" in log.problem)
    copier = threading.Thread(
        target=lambda: (tmp_path / "a.ulg").write_bytes((tmp_path / "pipe").read_bytes())
    )
    copier.start()
    eventually(lambda: "was held up" in log.problem)
    log.close()
    copier.join()
    kept = open_log(tmp_path / "a.ulg")
    assert kept.lost_bytes == 0 and kept.size < 101_000 and len(kept.table.time) > 200


def test_a_log_that_cannot_be_made_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="folder"):
        FlightLog(tmp_path, {})


def test_a_hand_over_ends_a_segment_and_its_heading_is_put_back(tmp_path):
    with FlightLog(tmp_path / "a.ulg", {}) as log:
        log.event(2.0, "target", "east", heading=np.pi / 2)
        for tick in range(50):
            observation = np.append(NUMBERS[tick, :9], [0, 0, 0 if tick >= 20 else np.sqrt(0.5)])
            log.tick(replace(record(tick), observation=observation, in_control=tick >= 20))
    table = open_log(tmp_path / "a.ulg").table
    assert table.segments == (slice(0, 20), slice(20, 50))
    np.testing.assert_allclose(table.observations[:, 11], np.sqrt(0.5))
