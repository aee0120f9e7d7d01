import math
from dataclasses import replace

import numpy as np
import pytest

from hilkit.flight.guard import Reason
from hilkit.flight.model_based import ModelBased
from hilkit.flight.pilot import Setup
from hilkit.flight.session import FlightOptions, fly
from hilkit.flight.simulated import SimulatedVehicle
from hilkit.flight.trials import Trial, run_trials
from hilkit.flight.vehicle import Reading
from hilkit.logs.read import open_log
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes
from hilkit.sim.rollout import rollout
from hilkit.sim.vehicle import TEMPEST
from tests.foreign import onnx_file
from tools.hostile import KINDS, hostile_network

ROBUST, PRECISE = load_policy("robust"), load_policy("precise")

# Each holds the hover trim until its state has counted to five, and then goes wrong.
_COUNTING = "(float[1,12] obs, float[1,1] state) => (float[1,4] action, float[1,1] next_state)"
_FAULTS = {
    Reason.NOT_FINITE: "left = Sub(five, state) root = Sqrt(left) z = Mul(root, zero) action = Add(trim, z)",
    Reason.EXCEPTION: "s = Squeeze(state) i = Cast<to=7>(s) action = Gather(table, i)",
    Reason.LATE: """s = Squeeze(state) late = Greater(s, five) k = Cast<to=7>(late) turns = Mul(k, many)
        action = Loop(turns, go, trim) <body = turn (int64 i, bool on, float[1,4] x)
        => (bool again, float[1,4] y) { again = Identity(on) y = Tanh(x) }>""",
}


@pytest.mark.parametrize("kind", KINDS)
def test_hostile_policies_crash_only_without_the_guard(kind):
    episodes, unguarded = draw_episodes(ROUGH, 30, KINDS.index(kind)), 0
    for index in range(len(episodes)):
        network, episode = hostile_network(kind, np.random.default_rng(index)), episodes[index : index + 1]
        trial = Trial(episode, Setup(ROBUST, ROBUST), 100, hang=5 if kind == "hanging" else None)
        trial.pilot.shadow(network, kind)
        trial.pilot.swap(fade=0)
        trial.fly()
        assert not trial.crashed
        unguarded += rollout(network, episode, steps=100).crashed[0]
    assert unguarded >= 25


def test_sound_policies_are_never_interrupted():
    corners = draw_episodes(BENCHMARK, 24, 0)
    corners["wind_u"][:4], corners["wind_v"][:4] = [5, 5, -5, -5], [5, -5, 5, -5]
    cases = (
        (ROBUST, draw_episodes(ROUGH, 8, 0)),
        (PRECISE, corners),
        (load_policy("baseline"), corners[4:12]),
    )
    for policy, episodes in cases:
        assert [result.events for result in run_trials(episodes, Setup(policy, ROBUST), 300)] == [[]] * len(
            episodes
        )


def test_precise_with_latency_is_caught():
    episodes = draw_episodes(BENCHMARK.fixing(latency=0.2), 8, 1)
    assert rollout(PRECISE.network, episodes, steps=600).crashed.all()
    for result in run_trials(episodes, Setup(PRECISE, ROBUST), 600):
        assert result.interventions and not result.crashed


def test_the_fence_holds_a_policy_that_drifts_away():
    setup = Setup(load_policy("baseline"), ROBUST, fence=2.0)
    trial = Trial(draw_episodes(TEMPEST.fixing(wind_v=5.0), 1, 0), setup, 600)
    trial.fly()
    assert "fence" in trial.crew.events[0][2]
    assert np.abs(trial.pilot.recent(600).observations[:, 3:6]).max() < 2.0


@pytest.mark.parametrize("reason", list(_FAULTS), ids=lambda reason: reason.name)
def test_a_policy_that_fails_in_flight_is_replaced_on_that_tick(tmp_path, monkeypatch, reason):
    monkeypatch.setattr("hilkit.flight.crew._SIMULATED_PATIENCE", 0.5)
    trim = np.array([[0, 0, 0, 0.2327]])
    constants = {"one": 1.0, "five": 5.0, "zero": 0.0, "trim": trim, "table": np.tile(trim, (6, 1, 1))}
    body = "next_state = Add(state, one) " + _FAULTS[reason]
    policy = Policy.from_bytes(onnx_file(body, _COUNTING, many=2**60, go=True, **constants), "faulty")
    summary = fly(
        SimulatedVehicle.of(seed=0), Setup(policy, ROBUST), FlightOptions(2, log=tmp_path / "a.ulg")
    )
    flown = open_log(summary.log).flown
    assert flown.ticks["guard"].tolist() == [0] * 6 + [reason] + [Reason.RECOVERING] * 13
    assert np.isfinite(flown.ticks["collective"]).all()
    assert [event.numbers["reason"] for event in flown.events if event.kind == "guard"] == [reason]


def test_ten_mass_trials_match_the_real_loop():
    episodes = draw_episodes(ROUGH, 10, 2)
    setups = [Setup(ROBUST, ROBUST, ModelBased(evaluations=64), seed=seed) for seed in range(6)]
    setups += [Setup(PRECISE, ROBUST, excitation_size=0.01, seed=seed) for seed in range(4)]
    seen = set()
    for index, setup in enumerate(setups):
        episode, steps = episodes[index : index + 1], 300 if setup.strategy else 60
        (trial,) = run_trials(episode, setup, steps)
        real = fly(SimulatedVehicle(episode), setup, FlightOptions(steps / 10))
        assert real.total_return == pytest.approx(-trial.costs.sum(), rel=0.01)
        assert real.interventions == trial.interventions
        swaps = [step - 1 for step, kind, _ in trial.events if kind == "swap"]
        assert [round(10 * swap.time) for swap in real.swaps] == swaps
        seen |= {kind for _, kind, _ in trial.events}
    assert {"swap", "guard"} <= seen


class Blindfolded:
    """Shows the loop a tape of observations, with false truth, and keeps the commands."""

    def __init__(self, observations):
        self.tape, self.commands = observations, []

    def wait(self):
        pass

    def observe(self):
        step = len(self.commands)
        return Reading(step / 10, self.tape[min(step, len(self.tape) - 1)], truth=np.full(12, math.nan))

    def act(self, action):
        self.commands.append(action)

    def close(self):
        pass


def test_guard_and_learner_act_on_observations_alone():
    setup, records = Setup(ROBUST, ROBUST, ModelBased(evaluations=64), seed=3), []
    real = fly(
        SimulatedVehicle.of(ROUGH, 3), setup, FlightOptions(30), lambda loop: records.append(loop.record)
    )
    tape = Blindfolded([record.observation for record in records])
    blind = fly(tape, replace(setup), FlightOptions(30))
    assert real.swaps and blind.swaps == real.swaps
    assert np.array_equal(tape.commands, [record.applied for record in records])
