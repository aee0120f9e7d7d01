import itertools
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilkit.campaign.family import FAMILIES
from hilkit.campaign.flights import Learning, episodes_of, fly_learning, fly_policy
from hilkit.campaign.pieces import Piece, Store
from hilkit.flight.adapt import Adaptation
from hilkit.flight.trials import run_trials
from hilkit.policy.policy import load_policy
from hilkit.sim.vehicle import CONSTANTS, TEMPEST

EXAMPLES = sorted((Path(__file__).parents[2] / "sim").glob("*.toml"))
SMALL = 'policies = ["baseline"]\nvehicles = ["rough"]\naircraft = 40\nseeds = [7]\n'


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_run(hilkit, inline, rows, example):
    run = hilkit("campaign", example, "--quick", "-o", "out", "--json")
    results = run.json["results"]
    assert [float(row["mean_cost"]) for row in rows("out/results.csv")] == [r["mean_cost"] for r in results]
    assert Path("out/costs.png").read_bytes().startswith(b"\x89PNG")
    assert "A quick run" in Path(run.json["page"]).read_text()
    costs = {row["flown_by"]: row["mean_cost"] for row in results}
    assert all(row["crashes"] == 0 for row in results if row["flown_by"] == "robust")
    assert costs.get("adapt complete", 0) < costs["robust"]


def test_a_study_scores_as_evaluate_does(hilkit, inline, rows, monkeypatch):
    monkeypatch.setattr("hilkit.campaign.study._PIECE_EPISODES", 16)
    Path("s.toml").write_text(SMALL + "winds = [[3, -2]]")
    (ours,) = hilkit("campaign", "s.toml", "-o", "out", "--json").json["results"]
    options = ("--conditions", "rough", "--wind", "3,-2", "--episodes", 40, "--seed", 7, "--json")
    theirs = hilkit("evaluate", "baseline", *options).json
    assert ours["mean_cost"] == pytest.approx(-theirs["mean_return"])
    assert ours["floor_cost"] == pytest.approx(theirs["floor_cost"])
    assert ours["crashed_share_bound"] == pytest.approx(theirs["crash_rate_bound"])
    worst = rows("out/aircraft.csv")[0]
    aircraft = FAMILIES["rough"].fixing(wind_u=3, wind_v=-2).draw(7, int(worst["aircraft"]), 1)
    assert float(worst["p_drag"]) == aircraft["p_drag"][0]
    assert float(worst["mean_cost"]) == pytest.approx(
        fly_policy(load_policy("baseline"), aircraft, 1)["costs"].item()
    )


def test_only_what_changed_or_was_damaged_is_done_again(hilkit, inline, tables):
    def counts():
        result = hilkit("campaign", "s.toml", "-o", "out", "--json").json
        return result["pieces_computed"], result["pieces_reused"]

    Path("s.toml").write_text(SMALL)
    assert counts() == (2, 0)
    before, (piece,) = tables("out"), Path("out/pieces").glob("flying*")
    piece.write_bytes(piece.read_bytes()[:200])
    assert (counts(), tables("out")) == ((1, 1), before)
    Path("s.toml").write_text(SMALL.replace('"baseline"', '"baseline", "mine.onnx"'))
    for name in ("robust", "precise"):
        load_policy(name).save("mine.onnx")
        assert counts() == (1, 2)


def test_results_of_other_code_or_of_an_earlier_study_do_not_linger(hilkit, inline, monkeypatch):
    Path("s.toml").write_text(SMALL + "episodes = 2")
    assert hilkit("campaign", "s.toml", "-o", "out").status == 0
    monkeypatch.setattr("hilkit.campaign.pieces.source_digest", lambda: "edited")
    assert hilkit("campaign", "s.toml", "-o", "out", "--json").json["pieces_reused"] == 0
    assert len(list(Path("out").glob("episodes.*"))) == 2
    Path("s.toml").write_text(SMALL)
    assert hilkit("campaign", "s.toml", "-o", "out").status == 0
    assert not list(Path("out").glob("episodes.*"))


@pytest.fixture
def stored(tmp_path):
    """A store, its one piece, and that piece's file."""
    store, piece = Store(tmp_path, "stored"), Piece("flying", 0, fly_policy, ())
    store.save(piece, {"costs": np.arange(6000.0), "cpu_seconds": np.array(1.0)})
    return store, piece, next(tmp_path.glob("pieces/*"))


def test_a_piece_with_a_flipped_bit_is_right_or_missing(stored):
    store, piece, path = stored
    content, right = path.read_bytes(), store.load(piece)
    for place, bit in itertools.product(range(-400, 200), (1, 4)):
        damaged = bytearray(content)
        damaged[place] ^= bit
        path.write_bytes(damaged)
        np.testing.assert_equal(store.load(piece) or right, right)


def test_a_stored_piece_is_never_unpickled(stored, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    store, piece, path = stored
    np.savez(path, costs=np.array([Trap()]), cpu_seconds=1.0)
    assert store.load(piece) is None
    path.write_bytes(pickle.dumps(Trap()))
    assert store.load(piece) is None
    assert not (tmp_path / "sprung").exists()


# The command signals itself, since from outside it could finish before the test had looked.
STOPPING = """
import os, signal, sys
from hilkit.campaign.pieces import Store
from hilkit.cli.main import main

def save(store, piece, result, save=Store.save, saved=[]):
    saved.append(save(store, piece, result))
    if len(saved) == 3:
        os.kill(os.getpid(), int(sys.argv[1]))

signal.signal(signal.SIGINT, signal.default_int_handler)
Store.save = save
main("campaign s.toml -o out --threads 2".split())
"""


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_campaign_goes_on_where_it_was(hilkit, inline, tables, stop, status):
    Path("s.toml").write_text('policies = ["baseline"]\naircraft = 32\nseeds = 9')
    # The workers share the captured pipe, so this returns only once they have ended too.
    command = [sys.executable, "-c", STOPPING, str(int(stop))]
    stopped = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert stopped.returncode == status
    assert "Traceback" not in stopped.stderr
    resumed = hilkit("campaign", "s.toml", "-o", "out", "--json").json
    assert (resumed["pieces_reused"], resumed["pieces_computed"]) == (3, 7)
    hilkit("campaign", "s.toml", "-o", "whole")
    assert tables("out") == tables("whole")


def test_a_folder_that_is_not_the_campaigns_own_is_left_alone(hilkit, data):
    Path("s.toml").write_text(SMALL)
    assert hilkit("campaign", "s.toml", "-o", ".").refused("holds files but no campaign")
    assert hilkit("campaign", "s.toml", "-o", "s.toml").refused("not a writable folder")
    shutil.copytree(data / "campaign", "out")
    assert hilkit("campaign", "s.toml", "-o", "out").refused("holds the campaign 'stored'")
    Path("out/campaign.json").write_text('{"format": 2, "name": "s"}')
    assert hilkit("campaign", "s.toml", "-o", "out").refused("format 2")


def test_a_stored_folder_of_format_1_opens(data):
    piece = Piece("flying", 0, fly_policy, ())
    piece.__dict__["key"] = "flying-sample"
    assert Store(data / "campaign", "stored").load(piece)["costs"].tolist() == [[80.0, 90.0]]


def test_names_stay_text(hilkit, inline, rows):
    load_policy("baseline").save("=1+$x<b>.onnx")
    Path("s.toml").write_text('name = "<script>"\npolicies = ["=1+$x<b>.onnx"]\naircraft = 1')
    assert hilkit("campaign", "s.toml", "-o", "out").status == 0
    assert rows("out/results.csv")[0]["flown_by"] == "'=1+$x<b>"
    page = Path("out/index.html").read_text()
    assert "<script>" not in page and "<b>" not in page


def test_a_study_in_which_all_crash_still_has_its_page(hilkit, inline):
    Path("s.toml").write_text('policies = ["baseline"]\nwinds = [[50, 50]]\naircraft = 2\nepisodes = 2')
    (row,) = hilkit("campaign", "s.toml", "-o", "out", "--json").json["results"]
    assert (row["crashes"], row["crashed_aircraft"], row["survivors_median"]) == (4, 2, None)


def learning(name):
    return Learning(Adaptation(name), load_policy("robust"), load_policy("robust"))


def test_a_strategy_flies_as_in_a_trial_and_then_in_the_kernel():
    aircraft = FAMILIES["benchmark"].draw(3, 0, 1)
    flown = fly_learning(learning("complete"), aircraft, 6)
    (trial,) = run_trials(aircraft, learning("complete").setup(int(aircraft["seed"][0])))
    assert flown["costs"][0, 0] == pytest.approx(trial.costs.sum())
    assert 2 <= flown["in_loop"][0] < 6
    # The episodes in the loop begin at rest too, so they cost what the kernel says of the same gusts.
    assert flown["costs"][0, 1:] == pytest.approx(
        fly_policy(trial.network, aircraft, 6, 1)["costs"][0], rel=0.01
    )
    assert flown["wind"][0] == pytest.approx([aircraft["wind_u"][0], aircraft["wind_v"][0]], abs=0.1)


def test_a_crash_in_the_loop_is_charged_as_in_the_kernel():
    aircraft = FAMILIES["tempest"].fixing(lift_loss=0.9, lift_loss_time=5).draw(0, 0, 1)
    flown = fly_learning(learning("off"), aircraft, 3)
    assert flown["crashed"].all() and flown["in_loop"] == 3
    assert flown["costs"] == pytest.approx(fly_policy(load_policy("robust"), aircraft, 3)["costs"], rel=1e-3)


@given(st.sampled_from(list(FAMILIES)), st.integers(0, 2**63 - 1), st.integers(0, 50), st.integers(1, 9))
def test_any_stretch_of_aircraft_can_be_drawn_alone(name, seed, first, count):
    family = FAMILIES[name]
    assert (family.draw(seed, first, count) == family.draw(seed, 0, first + count)[first:]).all()
    episodes = episodes_of(family.draw(seed, 0, 3), count + first)
    assert len(set(episodes["seed"].flat)) == episodes.size
    assert (episodes[:, :count] == episodes_of(episodes[:, 0], count)).all()


def test_the_later_variants_are_the_authors():
    family, waves = (FAMILIES[name].draw(0, 0, 20_000) for name in ("family", "sinusoidal"))
    shares = np.array([family[name] / getattr(TEMPEST, name) for name in CONSTANTS])
    assert np.cov(shares) == pytest.approx(0.3**2 * np.eye(11), abs=0.004)
    for axis in ("wind_u", "wind_v"):
        c, m = waves[axis] / 5, (waves[axis] + waves[f"{axis}_amplitude"]) / 5
        drawn = np.array([c, m, waves[f"{axis}_frequency"] / 10, waves[f"{axis}_phase"]])
        assert drawn.min() >= 0 and drawn.max() <= 1
        assert np.cov(drawn) == pytest.approx(np.eye(4) / 12, abs=0.003)
