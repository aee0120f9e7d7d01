import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hilkit.evolve.lqg import lqg_prototype
from hilkit.evolve.networks import expert_network, linear_network, single_layer_network
from hilkit.evolve.objective import Objective
from hilkit.evolve.plan import Plan
from hilkit.evolve.run import evolve
from hilkit.policy.baseline import baseline_network
from hilkit.policy.forward import forward
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes
from hilkit.sim.rollout import rollout
from hilkit.sim.vehicle import TEMPEST
from tests.evolve.flying import runtime_disagreement

WINDY = TEMPEST.fixing(wind_u=3, wind_v=-2)
BRIEF = Plan(
    evaluations=640, population=8, episodes=4, steps=60, runs=4, validation_episodes=4, final_episodes=0
)
QUICK = ("--evaluations", 320, "--steps", 100, "--final-episodes", 32)


@pytest.mark.parametrize(
    ("build", "weights"), [(single_layer_network, 40), (expert_network, 33), (linear_network, 20)]
)
def test_prototypes_act_as_the_baseline_or_do_nothing(build, weights):
    inputs = np.random.default_rng(0).normal(size=(20, 16))
    assert len(build().weights) == weights
    assert forward(build(True), inputs)[0] == pytest.approx(forward(baseline_network(), inputs)[0], abs=1e-6)
    assert not build(False).weights.any()


def test_short_episodes_estimate_the_cost_of_full_ones():
    network, episodes = load_policy("precise").network, draw_episodes(BENCHMARK, 256, 0)
    short = Objective(BENCHMARK, 600).episode_costs(network, episodes, None)
    assert short.mean() == pytest.approx(-rollout(network, episodes).returns.mean(), rel=0.01)


def test_from_the_baseline_cma_comes_within_three_percent_of_the_floor():
    evolution = evolve(WINDY, Plan(start="baseline", final_episodes=128))
    assert 76.5 < -evolution.score.mean_return < 1.03 * 76.6
    assert evolution.policy().info.passed[0].conditions == "Tempest, wind 3,-2"


def test_rare_crashes_are_bred_out():
    corners = Objective(ROUGH).extreme(2048, np.random.default_rng(9))
    start = lqg_prototype(ROUGH, caution=2)
    evolved = evolve(ROUGH, Plan(start=start, evaluations=2400, steps=300, final_episodes=0)).network
    before, after = (
        rollout(network, corners, steps=300).crashed.sum() for network in (start.network, evolved)
    )
    assert before > 50 and after <= before / 25


def test_the_papers_ga_improves_on_the_baseline():
    evolution = evolve(WINDY, Plan("steady-state", evaluations=500, steps=300, final_episodes=0))
    assert evolution.curve[-1].best > evolution.curve[0].best / 5


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"network": "recurrent", "hidden": 3},
        {"network": "dense", "start": "baseline"},
        {"method": "steady-state", "evaluations": 300},
        {"method": "steady-state", "network": "single-layer", "start": "zero", "evaluations": 300},
        {"method": "eant", "start": "baseline", "evaluations": 240},
    ],
)
def test_a_stopped_run_resumes_exactly_and_flies_the_same_in_onnxruntime(changes, tmp_path):
    plan, checkpoint = replace(BRIEF, **changes), tmp_path / "run.json"
    whole = evolve(ROUGH, plan, threads=1)
    stopped = evolve(ROUGH, plan, checkpoint=checkpoint, watch=lambda now: now.share > 0.4)
    resumed = evolve(ROUGH, plan, checkpoint=checkpoint, threads=3)
    assert not stopped.finished and resumed.finished and resumed.resumed_at
    assert resumed.curve == whole.curve
    assert resumed.policy().onnx == whole.policy().onnx
    assert runtime_disagreement(whole.policy(), whole.network) < 1e-5


def test_threads_do_not_change_the_result():
    plan = Plan(start="baseline", evaluations=320, episodes=9, steps=200, final_episodes=0)
    assert evolve(ROUGH, plan, threads=1).curve == evolve(ROUGH, plan, threads=3).curve


def test_vehicles_take_the_place_of_the_models_ranges():
    vehicles = draw_episodes(WINDY.fixing(latency=0.2), 40, 0)
    evolution = evolve(TEMPEST, replace(BRIEF, final_episodes=32), vehicles=vehicles)
    assert 170 < evolution.floor < -evolution.score.mean_return < 1.1 * evolution.floor


@pytest.mark.parametrize(("model", "latency"), [(TEMPEST, 0.2), (ROUGH, 0.03)])
def test_the_file_claims_only_the_latencies_that_were_flown(model, latency, tmp_path):
    vehicles = draw_episodes(WINDY.fixing(latency=latency), 40, 0)
    evolution = evolve(model, replace(BRIEF, evaluations=8, final_episodes=32), vehicles=vehicles)
    evolution.policy().save(tmp_path / "p.onnx")
    (test,) = load_policy(tmp_path / "p.onnx").info.passed
    assert test.min_latency == test.max_latency == latency and test.conditions.endswith("wind 3,-2")


def test_a_long_final_score_can_be_stopped_and_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr("hilkit.evolve.run._FINAL_BATCH", 32)
    plan, checkpoint, answers = replace(BRIEF, evaluations=8, final_episodes=100), tmp_path / "c", [1, 0, 0]
    stopped = evolve(WINDY, plan, checkpoint=checkpoint, watch=lambda now: answers.pop())
    assert not stopped.finished and stopped.score.episodes == stopped.passed[0].episodes == 64
    assert evolve(WINDY, plan, checkpoint=checkpoint).policy().onnx == evolve(WINDY, plan).policy().onnx


def test_the_command_saves_a_scored_policy_and_its_curve(hilkit):
    Path("p.png").write_text("mine")
    run = hilkit("evolve", "--wind", "3,-2", *QUICK, "-o", "p.onnx", "--json")
    assert run.status == 0 and run.json["crashes"] == 0
    assert -run.json["mean_return"] < 1.03 * run.json["floor_cost"]
    assert "tested with 0 ms of latency" in run.err
    assert load_policy("p.onnx").info.passed[0].mean_return == run.json["mean_return"]
    assert sorted(path.name for path in Path().iterdir()) == ["p-2.png", "p.onnx", "p.png"]
    assert Path("p.png").read_text() == "mine" and Path("p-2.png").read_bytes().startswith(b"\x89PNG")


def test_a_policy_that_crashes_is_marked_and_fails_the_command(hilkit):
    doomed = ("--start", "precise", "--latency", 300, *QUICK, "--evaluations", 1)
    run = hilkit("evolve", *doomed, "--no-plot", "-o", "p.onnx")
    assert run.status == 1 and "do not fly it" in run.err
    assert not load_policy("p.onnx").info.passed


# The command signals itself in mid-search, so no load on the machine can make the signal late.
SIGNALLED = """
import os, sys
import hilkit.cli.main, hilkit.evolve.run as run

number, advance = int(sys.argv.pop(1)), run._Run.advance
run._CHECKPOINT_PERIOD = 0

def signalled(self):
    advance(self)
    if self.search.evaluations == 640:
        os.kill(os.getpid(), number)

run._Run.advance = signalled
hilkit.cli.main.main()
"""


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_the_same_command_goes_on_after_a_signal(hilkit, number, status):
    command = ["evolve", "--start", "baseline", "--wind", "1,1", *QUICK, "--evaluations", 1600, "--no-plot"]
    process = subprocess.run(
        [sys.executable, "-c", SIGNALLED, *map(str, [int(number), *command]), "-o", "p.onnx"]
    )
    assert process.returncode == status
    assert Path("p.onnx").exists() == (number == signal.SIGINT)
    resumed = hilkit(*command, "-o", "p.onnx", "--json").json
    hilkit(*command, "-o", "whole.onnx", "--seed", resumed["seed"])
    assert 0 < resumed["resumed_at"] < resumed["evaluations"]
    assert Path("p.onnx").read_bytes() == Path("whole.onnx").read_bytes()


STORED = ("evolve", "--start", "baseline", "--wind", "3,-2", "--evaluations", 640, "--population", 8)
STORED += ("--episodes", 4, "--steps", 100, "--final-episodes", 0, "--no-plot", "-o", "p.onnx")


@pytest.fixture
def stored(hilkit, data):
    return Path(shutil.copy(data / "checkpoint-1.json", "p.checkpoint.json"))


def test_the_stored_checkpoint_resumes(hilkit, stored):
    result = hilkit(*STORED, "--json").json
    assert result["resumed_at"] == 320 and result["curve"][-1]["best"] > result["curve"][0]["best"] / 10


def test_the_checkpoint_of_another_run_is_refused_and_kept(hilkit, stored):
    content = stored.read_bytes()
    assert hilkit(*STORED, "--wind", "1,1").refused("wind_u")
    assert hilkit(*STORED, "--method", "eant").refused("method")
    assert stored.read_bytes() == content


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda saved: saved.update(version=2), "upgrade hilkit"),
        (lambda saved: saved.clear(), "not a checkpoint"),
        (lambda saved: saved["search"].update(mean=[1, 2]), "damaged"),
        (lambda saved: saved["search"].update(step=float("nan")), "damaged"),
        (lambda saved: saved["champion"].update(outputs=[10**6] * 4), "damaged"),
        (lambda saved: saved.update(curve=[]), "damaged"),
    ],
)
def test_a_damaged_checkpoint_is_refused(hilkit, stored, damage, cause):
    saved = json.loads(stored.read_text())
    damage(saved)
    stored.write_text(json.dumps(saved))
    assert hilkit(*STORED).refused(cause)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--network", "expert", "--start", "lqg"), "only from baseline or zero"),
        (("--population", 1), "population is 1"),
        (("--start", "nothing"), "nothing"),
        (("--wind", "0,20"), "cannot hover"),
        (("--wind", "0,20", "--start", "baseline"), "cannot hover"),
        (("--network", "recurrent", "--hidden", 60), "weights to evolve"),
        (("--plot", "curve.doc"), "must end in"),
        (("--checkpoint", "p.onnx"), "different files"),
        (("--start", "p.onnx"), "different files"),
        (("--hidden", 16), "needs --network"),
        (("--runs", 4), "needs --method"),
        (("--population", 1024, "--episodes", 1024), "too many"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(hilkit, arguments, cause):
    assert hilkit("evolve", "-o", "p.onnx", *arguments).refused(cause)
    assert not list(Path().iterdir())
