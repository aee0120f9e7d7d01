from pathlib import Path

import numpy as np
import pytest

from hilkit.campaign import koppejan_tables
from hilkit.campaign.flights import fly_weights
from hilkit.campaign.genetic import evolve_runs
from hilkit.campaign.koppejan import DEFAULT, MLP, MODEL_FREE, Size, run_koppejan
from hilkit.campaign.pieces import Store
from hilkit.campaign.run import Campaign
from hilkit.campaign.runner import Runner
from hilkit.evolve.networks import expert_network
from hilkit.evolve.steady_state import Settings, SteadyState
from hilkit.report.campaign import write_report
from hilkit.sim.conditions import BENCHMARK, draw_episodes
from hilkit.sim.rollout import rollout

SHORT = Settings(population=12, plateau=25)
TINY = Size(2, 3, 3, 12, SHORT, rounds=3, generations=2, evaluations=64)


def test_short_flights_leave_the_genetic_algorithm_as_it_is():
    network, episode, generator = expert_network(), draw_episodes(BENCHMARK, 1, 0), np.random.default_rng([4])
    ours = evolve_runs(network, episode, SHORT, [4])

    def whole_episode(candidates, runs):
        episode["seed"] = generator.integers(2**53, size=1)
        return -rollout(network, episode, weights=candidates).returns

    plain = SteadyState(network.weights, 1, generator, SHORT)
    plain.minimise(whole_episode)
    assert (ours["evaluations"], ours["fitness"]) == (plain.evaluations, plain.champion_costs)
    assert ours["curve"][0, -1] == plain.champion_costs[0]


def test_runs_out_of_step_each_score_their_own_children_in_their_own_wind():
    network, vehicles = expert_network(), draw_episodes(BENCHMARK, 40, 1)
    for name in ("u_gust", "v_gust", "w_gust", "p_gust", "q_gust", "r_gust"):
        vehicles[name] = 0
    runs = evolve_runs(network, vehicles, SHORT, [0])
    assert runs["fitness"] == pytest.approx(
        -rollout(network, vehicles, weights=runs["weights"]).returns, rel=1e-4
    )
    assert runs["evaluations"].min() > SHORT.plateau


@pytest.fixture(scope="module")
def paper(tmp_path_factory, inline_workers):
    folder, shares = tmp_path_factory.mktemp("koppejan"), []
    runner = Runner(Store(folder, "tiny"), inline_workers, lambda share, detail: shares.append(share))
    found = run_koppejan(runner, TINY)
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)
    return Campaign("tiny", folder, True, found, runner.computed, 0, 1.0, runner.cpu_seconds)


def test_model_free_tries_each_specialist_and_keeps_the_best(paper):
    found = paper.results
    runs = found.evolution[MLP]
    best = [runs["weights"][first + runs["fitness"][first : first + 3].argmin()] for first in (0, 3)]
    each = [fly_weights(expert_network(), np.tile(row, (3, 1)), found.test, 12)["costs"] for row in best]
    for wind, costs in enumerate(found.strategies[MODEL_FREE]["costs"]):
        trials = [each[0][wind, 0], each[1][wind, 1]]
        assert costs == pytest.approx([*trials, *each[np.argmin(trials)][wind, 2:]])


@pytest.mark.parametrize("kind", ["complete", "wind"])
def test_incremental_learning_starts_as_one_shot_learning_does(paper, kind):
    found = paper.results
    once, again = (found.strategies[f"{name}, {kind} model"] for name in ("one-shot", "incremental"))
    assert (once["costs"][:, 1:6] == found.fits[kind, "regression"]["costs"]).all()
    assert (once["costs"][:, :2] == again["costs"][:, :2]).all()
    kept_its_first = (once["costs"] == again["costs"]).all(axis=1)
    assert (kept_its_first == (again["in_loop"] == 2)).all()
    assert again["costs"].min() > 0 and again["in_loop"].max() <= 1 + TINY.rounds


def test_the_papers_tables_stand_beside_ours(paper, rows):
    facts, found = write_report(paper).facts, paper.results
    assert [row["paper_own"] for row in rows(paper.folder / "table4.csv")][:2] == ["496.22", "132.6"]
    regression = facts["table5"][5]
    assert (regression["method"], regression["paper_mean"]) == ("LR", 141.01)
    assert regression["wind_error"] < 0.1
    losses = {row["strategy"]: row["loss"] for row in facts["figure4"] if "loss" in row}
    last = rows(paper.folder / "figure4_curves.csv")[-1]
    assert losses[DEFAULT] == pytest.approx(float(last[DEFAULT]) - float(last[koppejan_tables.FLOOR]))
    assert facts["loss_ratio"] == pytest.approx(losses.pop(DEFAULT) / min(losses.values()))
    assert found.strategies[DEFAULT]["costs"].mean() < 1.1 * found.test_floor.mean()
    assert {path.name for path in paper.folder.glob("*.png")} == {"figure2.png", "figure4.png"}


def test_the_envelope_shows_what_latency_does_to_the_precise_policy(hilkit, inline, rows):
    run = hilkit("campaign", "envelope", "--policy", "precise", "--quick", "-o", "out", "--json")
    assert [row["condition"] for row in run.json["results"]][2:] == ["sinusoidal wind", "the 30% family"]
    cells = {(row["map"], float(row["x"]), float(row["y"])): row for row in rows("out/maps.csv")}
    assert (cells["latency", 0, 5]["crashes"], cells["latency", 0.4, 5]["crashes"]) == ("0", "32")
    alone = hilkit("evaluate", "precise", "--wind", "4,-2", "--episodes", 32, "--json").json
    assert float(cells["wind", -2, 4]["mean_cost"]) == pytest.approx(-alone["mean_return"])
    assert len(list(Path("out").glob("*.png"))) == 5


def test_mountain_car_runs_as_a_campaign(hilkit, inline, rows, monkeypatch):
    monkeypatch.setattr("hilkit.campaign.run._QUICK_CAR_SEEDS", 2)
    run = hilkit("campaign", "mountain-car", "--quick", "-o", "car", "--json")
    assert (run.json["seeds"], run.json["pieces_computed"]) == (2, 14)
    assert all(
        45 < float(row["mean_steps"]) < 150 for row in rows("car/results.csv") if row["stage"] == "last"
    )
    assert Path("car/curves.png").exists()
