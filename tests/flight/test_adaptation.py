import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hilkit.evolve.lqg import design_lqg
from hilkit.flight.inbox import Inbox, Watching
from hilkit.flight.model_based import ModelBased
from hilkit.flight.pilot import Setup
from hilkit.flight.select import SelectByTrial
from hilkit.flight.session import FlightOptions, fly
from hilkit.flight.simulated import SimulatedVehicle
from hilkit.flight.supervision import supervised
from hilkit.flight.swap import Candidate, bring_in, settled_cost
from hilkit.flight.trials import Trial, run_trials
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.conditions import ROUGH, draw_episodes
from hilkit.sim.vehicle import TEMPEST
from tests.flight.processes import eventually
from tools.hostile import hostile_network

ROBUST, PRECISE, BASELINE = map(load_policy, ("robust", "precise", "baseline"))
WINDY = TEMPEST.fixing(wind_u=3.0, wind_v=-2.0)
WILD = Policy.from_network(hostile_network("saturating", np.random.default_rng(0)), "wild")


def flown(model, strategy, steps):
    trial = Trial(draw_episodes(model, 1, 0), Setup(ROBUST, ROBUST, strategy), steps)
    trial.fly()
    return trial


def steps_of(trial, kind):
    return [step for step, each, _ in trial.crew.events if each == kind]


@pytest.mark.parametrize("complete", [True, False], ids=["complete", "wind"])
def test_learning_beats_robust_on_rough_vehicles(complete):
    episodes = draw_episodes(ROUGH, 3, 1)
    learned, plain = (
        np.array([r.costs[300:].sum() for r in run_trials(episodes, Setup(ROBUST, ROBUST, strategy), 900)])
        for strategy in (ModelBased(complete, evaluations=64), None)
    )
    assert np.median(learned / plain) < (0.8 if complete else 0.9)


def test_one_shot_evolves_once_and_incremental_goes_on_until_its_rule_is_met():
    one_shot, incremental = (flown(WINDY, ModelBased(True, more, 64), 1500) for more in (False, True))
    assert len(steps_of(one_shot, "swap") + steps_of(one_shot, "candidate")) == 1
    assert len(steps_of(incremental, "swap") + steps_of(incremental, "candidate")) > 1
    assert not one_shot.pilot.now["excite"].any() and not incremental.pilot.now["excite"].any()


@pytest.mark.parametrize(
    ("change", "name", "value"),
    [({"wind_u_step": -5.0}, "wind_u", -2.0), ({"lift_loss": 0.2}, "collective_gain", -42.15 * 0.8)],
)
def test_it_learns_again_after_a_change(change, name, value):
    trial = flown(
        WINDY.fixing(wind_step_time=40, lift_loss_time=40, **change), ModelBased(evaluations=64), 1400
    )
    assert 400 < steps_of(trial, "change")[0] < 450
    assert max(steps_of(trial, "swap") + steps_of(trial, "candidate")) > 450
    assert getattr(trial.pilot.estimator.estimate.model, name) == pytest.approx(value, rel=0.15)
    assert trial.costs[1000:].mean() < 0.02


def _offering(policy, named=False):
    def strategy(pilot):
        yield from pilot.wait(100)
        yield from bring_in(pilot, Candidate(policy, 0.01, 0.026), named)

    return strategy


def test_a_swap_does_not_jolt():
    trial = flown(WINDY, _offering(PRECISE), 500)
    (swap,) = steps_of(trial, "swap")
    changes = np.abs(np.diff(trial.pilot.recent(500).actions, axis=0))
    assert (changes[swap - 1 : swap + 5].max(axis=0) <= changes[swap + 50 :].max(axis=0)).all()
    assert trial.pilot.active.policy is PRECISE


@pytest.mark.parametrize(
    ("policy", "named", "kept"), [(BASELINE, False, ROBUST), (BASELINE, True, BASELINE), (WILD, True, ROBUST)]
)
def test_a_worse_candidate_is_rolled_back_but_a_named_one_only_for_safety(policy, named, kept):
    trial = flown(WINDY, _offering(policy, named), 500)
    assert trial.pilot.active.policy is kept
    assert len(steps_of(trial, "rollback")) == (kept is ROBUST)
    assert not trial.crashed


@pytest.mark.parametrize("how", ["trial", "model"])
def test_select_keeps_the_best_of_a_library_and_never_flies_what_would_crash(hilkit, tmp_path, how):
    for policy in (Policy.from_network(design_lqg(WINDY), "best"), BASELINE, WILD):
        policy.save(tmp_path / "library" / f"{policy.name}.onnx")
    arguments = ("--policy", "library", "--select-by", how, "--wind", "3,-2", "--seed", 0)
    result = hilkit("fly", "--sim", "--speed", "max", "--json", *arguments).json
    assert [swap["policy"] for swap in result["swaps"]] == ["baseline", "best"][how == "model" :]
    assert len(list(Path(result["files"]).glob("*.onnx"))) == 1 + len(result["swaps"])


def test_dropped_files_are_refused_until_one_is_whole_and_safe(tmp_path):
    (tmp_path / "old.onnx").write_bytes(BASELINE.onnx)
    drops = {
        60: ("new.onnx", PRECISE.onnx[:-200]),
        100: ("wild.onnx", WILD.onnx),
        140: ("new.onnx", PRECISE.onnx),
    }
    events = []

    def between(loop):
        events[:] = loop.crew.unread
        if loop.ticks in drops:
            name, content = drops[loop.ticks]
            (tmp_path / name).write_bytes(content)
            eventually(inbox.arrivals.qsize)

    with closing(Inbox(tmp_path)) as inbox:
        time.sleep(0.6)
        setup = Setup(ROBUST, ROBUST, Watching(inbox, None))
        summary = fly(SimulatedVehicle.of(WINDY, 0), setup, FlightOptions(25), between)
    cut, wild = (event.text for event in events if event.kind == "refused")
    assert "cut short" in cut and "crashes" in wild
    assert [swap.policy for swap in summary.swaps] == ["new"]
    assert (summary.steps, summary.interventions) == (250, 0)


def test_a_fault_in_a_strategy_ends_the_learning_but_not_the_flight():
    def faulty(pilot):
        pilot.excite(0.05)
        yield 5
        raise KeyError

    records = []
    summary = fly(
        SimulatedVehicle.of(seed=0),
        Setup(ROBUST, ROBUST, faulty),
        FlightOptions(2),
        lambda loop: records.append(loop.record),
    )
    assert summary.steps == 20
    assert [bool(record.excitation.any()) for record in records] == [False] + [True] * 5 + [False] * 14


@pytest.mark.parametrize("latency", [0.06, 0.2], ids=["ringing", "unstable"])
def test_a_learned_policy_that_goes_bad_is_retired_even_if_nothing_replaces_it(latency):
    def strategy(pilot):
        return supervised(pilot, lambda strikes: pilot.wait(10**6) if strikes else _offering(PRECISE)(pilot))

    trial = Trial(draw_episodes(WINDY, 1, 0), Setup(ROBUST, ROBUST, strategy), 1200)
    trial.fly(600)
    assert trial.pilot.active.policy is PRECISE
    trial.fleet.set("latency", latency)
    trial.fly()
    usual = settled_cost(ROBUST, draw_episodes(WINDY.fixing(latency=latency), 32, 0))
    (rollback,) = steps_of(trial, "rollback")
    assert rollback < 900 and trial.pilot.active.policy is ROBUST
    assert not trial.crashed and trial.costs[1000:].mean() < 1.5 * usual


def test_caution_buys_tolerance_of_latency_that_the_fit_did_not_show():
    episodes = draw_episodes(WINDY.fixing(latency=0.04), 32, 0)  # the edge of one margin
    bold, careful = (
        settled_cost(flown(WINDY, ModelBased(evaluations=64, caution=caution), 200).network, episodes)
        for caution in (0, 1)
    )
    assert careful < min(bold, settled_cost(ROBUST, episodes))


def test_a_change_does_not_end_the_probation_of_a_dropped_file():
    trial = Trial(draw_episodes(WINDY, 1, 0), Setup(ROBUST, ROBUST, _offering(PRECISE, named=True)), 500)
    trial.fly(150)
    trial.fleet.set("latency", 0.1)
    trial.fly()
    assert len(steps_of(trial, "rollback")) == 1
    assert (trial.pilot.active.policy, trial.pilot.standby) == (ROBUST, None)


def test_select_gives_up_a_library_that_is_worse_than_the_first_policy():
    trial = flown(WINDY, SelectByTrial((BASELINE,)), 700)
    assert len(steps_of(trial, "swap")) == len(steps_of(trial, "rollback")) == 1
    assert trial.pilot.active.policy is ROBUST


def test_files_dropped_together_each_get_their_turn(tmp_path):
    with closing(Inbox(tmp_path)) as inbox:
        for name in "ab":
            PRECISE.save(tmp_path / f"{name}.onnx")
        eventually(lambda: inbox.arrivals.qsize() == 2)
        summary = fly(
            SimulatedVehicle.of(WINDY, 0), Setup(ROBUST, ROBUST, Watching(inbox, None)), FlightOptions(12)
        )
    assert [swap.policy for swap in summary.swaps] == ["a", "b"]


def test_the_upset_of_a_wind_step_is_not_held_against_a_learned_policy():
    model = ROUGH.fixing(wind_u=0.0, wind_v=2.5, wind_v_step=-5.0, wind_step_time=50.0)
    for result in run_trials(
        draw_episodes(model, 4, 1), Setup(ROBUST, ROBUST, ModelBased(evaluations=64)), 800
    ):
        kinds = [kind for _, kind, _ in result.events]
        assert "change" in kinds and "rollback" not in kinds


def test_a_lull_before_the_first_swap_is_no_yardstick():
    trial = Trial(draw_episodes(TEMPEST, 1, 0), Setup(ROBUST, ROBUST, ModelBased(evaluations=64)), 600)
    for axis in "uvw":
        trial.fleet.set(f"{axis}_gust", 0.5 * getattr(TEMPEST, f"{axis}_gust"))
    trial.fly(70)
    for axis in "uvw":
        trial.fleet.set(f"{axis}_gust", getattr(TEMPEST, f"{axis}_gust"))
    trial.fly()
    assert steps_of(trial, "swap") and not steps_of(trial, "rollback")
