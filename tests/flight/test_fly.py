import json
import math
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from pyulog import ULog

from hilkit.flight import clock
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.rollout import rollout
from hilkit.sim.vehicle import TEMPEST
from hilkit.sim.vehicle_file import load_vehicle
from hilkit.state import CRASH_STEP_COST
from tests.flight.processes import eventually, flying, is_gone, read_until
from tests.foreign import onnx_file

FAST = ("fly", "--sim", "--speed", "max", "--json")


def ticks_of(log):
    return ULog(str(log)).get_dataset("hilkit_tick").data


def test_a_flight_is_the_kernels_episode_and_finds_the_wind(hilkit):
    run = hilkit(*FAST, "--wind", "-3,2", "--policy", "robust", "--seed", 5, "--duration", 600)
    episode = draw_episodes(TEMPEST.fixing(wind_u=-3, wind_v=2), 1, 5)
    assert (run.status, run.json["steps"], run.json["crashed"], run.json["swaps"]) == (0, 6000, False, [])
    assert run.json["return"] == pytest.approx(
        rollout(load_policy("robust").network, episode).returns[0], rel=1e-4
    )
    assert run.json["wind_estimate"] == pytest.approx([-3, 2], abs=0.1)
    assert len(ticks_of(run.json["log"])["time"]) == 6000
    assert run.json["log"] in run.err


def test_by_default_it_learns_swaps_hovers_better_and_keeps_what_it_made(hilkit):
    first, again = (hilkit(*FAST, "--wind", "3,-2", "--seed", 1).json for _ in range(2))
    assert first["log"] != again["log"]
    assert (first["return"], first["swaps"]) == (again["return"], again["swaps"])
    (swap,) = first["swaps"]
    assert swap["time"] < 30
    plain = hilkit(*FAST, "--wind", "3,-2", "--seed", 1, "--adapt", "off").json
    learned, unlearned = (-ticks_of(result["log"])["reward"][300:].sum() for result in (first, plain))
    assert learned < 0.7 * unlearned

    files = Path(first["files"])
    assert sorted(path.name for path in files.glob("*.onnx")) == ["1-robust.onnx", f"2-{swap['policy']}.onnx"]
    assert load_policy(files / f"2-{swap['policy']}.onnx").info.passed
    models = [load_vehicle(path) for path in sorted(files.glob("*.toml"))]
    assert len(models) == 2
    assert (models[-1].wind_u, models[-1].p_drag) == pytest.approx((3, 12.78), rel=0.15)


def test_a_crash_gives_status_1_and_the_benchmarks_penalty(hilkit):
    run = hilkit(*FAST, "--wind", "40,0", "--seed", 0)
    assert (run.status, run.json["crashed"]) == (1, True)
    assert run.json["return"] == pytest.approx(-CRASH_STEP_COST * (6000 - run.json["steps"]), rel=1e-4)


def test_someone_elses_graph_flies_and_is_evaluated(hilkit, tmp_path):
    gains = np.zeros((12, 4))
    gains[[1, 4, 9, 0, 3, 10, 11, 2, 5], [0, 0, 0, 1, 1, 1, 2, 3, 3]] = [
        *(-0.0367, -0.0196, -0.7475, -0.0322, -0.0185, 0.7904, -0.1969, 0.1348, 0.0513)
    ]
    body = "a = MatMul(obs, gains) b = Sin(a) action = Add(b, trim)"  # the baseline, but for the sine
    (tmp_path / "theirs.onnx").write_bytes(onnx_file(body, gains=gains, trim=np.array([0.02, 0, 0, 0.23])))
    for command, key in (
        ((*FAST, "--policy"), "return"),
        (("evaluate", "--json", "--episodes", 2), "mean_return"),
    ):
        theirs, ours = (
            hilkit(*command, name, "--seed", 2, "--wind", "1,0").json for name in ("theirs.onnx", "baseline")
        )
        assert theirs[key] == pytest.approx(ours[key], rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--wind", "3"], "U,V"),
        (["--wind", "3,nan"], "U,V"),
        (["--wind", "3,-2,1"], "U,V"),
        (["--wind", "300,0"], "wind_u"),
        (["--speed", "0"], "--speed"),
        (["--duration", "inf"], "--duration"),
        (["--vehicle", "absent.toml"], "absent.toml"),
        (["--policy", "absent.onnx"], "absent.onnx"),
        (["--policy", "."], "0 ONNX files"),
        (["--adapt", "off", "--one-shot"], "--one-shot needs"),
        (["--log", "."], "folder"),
        (["--fallback", "precise", "--latency", "200"], "precise crashes"),
        (["--mavlink", "udpin:127.0.0.1:14540"], "either --sim"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(hilkit, tmp_path, arguments, cause):
    assert hilkit("fly", "--sim", *arguments).refused(cause)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_reported_and_the_flight_goes_on(hilkit):
    run = hilkit(*FAST, "--policy", "robust", "--log", "/dev/full")
    assert (run.status, run.json["steps"]) == (0, 600)
    assert "No space left" in run.json["problems"][0]
    assert "No space left" in run.err


def test_deadlines_are_absolute_and_a_late_tick_is_counted(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(clock.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(clock.time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds + 0.001))
    paced, starts = clock.Clock(2.0), []
    for work in (0.002, 0.06, 0.002, 0.002, 0.002):
        paced.wait()
        paced.begin()
        starts.append(now[0] - 100)
        now[0] += work
        paced.end()
        paced.judge(paced.interval)
    assert starts == pytest.approx([0.0, 0.051, 0.111, 0.151, 0.201])
    assert paced.missed == 1
    assert (paced.percentile(0.5), paced.percentile(0.99)) == pytest.approx((0.002, 0.06), rel=0.02)
    assert clock.Clock(math.inf).interval == 0


def test_after_kill_9_the_log_opens_and_no_child_lives_on(tmp_path):
    with flying(tmp_path, "--log", "killed.ulg", "--duration", 600) as process:
        children = eventually(psutil.Process(process.pid).children)
        eventually(lambda: all(child.nice() == 19 for child in children))
        shown = read_until(process.stdout, lambda line: "position" in line and float(line.split()[0]) > 2)
        process.kill()
    assert ticks_of(tmp_path / "killed.ulg")["time"][-1] >= float(shown.split()[0]) - 1
    eventually(lambda: all(map(is_gone, children)))


def test_the_flight_outlives_its_learner_and_ctrl_c_keeps_the_log(tmp_path):
    with flying(tmp_path, "--wind", "3,-2", "--speed", 10, "--duration", 6000, "--json") as process:
        eventually(psutil.Process(process.pid).children)[0].kill()
        read_until(process.stderr, lambda line: "swap:" in line)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["ending"]) == (0, "interrupted")
    assert len(ticks_of(tmp_path / result["log"])["time"]) == result["steps"]


def test_a_terminal_gets_the_live_view(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "hilkit", "fly", "--sim", "--policy", "robust", "--duration", "1"]
    environment = {**os.environ, "TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(command, cwd=tmp_path, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with open(ours, errors="replace") as terminal:
            screen = read_until(terminal, lambda line: "policy" in line)
            summary = read_until(terminal, lambda line: line.startswith("Log"))
    assert "│" in screen and "robust" in screen
    assert ".ulg" in summary


def test_naming_a_fallback_does_not_make_it_the_policy(hilkit):
    assert hilkit(*FAST, "--fallback", "baseline", "--duration", 1, "--seed", 0).json["policy"] == "robust"
