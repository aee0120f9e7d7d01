import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hilkit.evolve.eant.correction import BOUND, SIGNALS, TASK, corrected, no_correction
from hilkit.evolve.eant.population import load_population, save_population
from hilkit.evolve.eant.screening import Screen
from hilkit.evolve.eant.variation import new_breeder
from hilkit.flight.eant import eant_strategy
from hilkit.flight.eant_breeding import breed
from hilkit.flight.pilot import Setup
from hilkit.flight.trials import Trial
from hilkit.policy.forward import forward
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.rollout import rollout
from hilkit.sim.vehicle import TEMPEST

WINDY = TEMPEST.fixing(wind_u=-4.0, wind_v=3.0)


def start(first, model, steps, **options):
    setup = Setup(load_policy(first), load_policy("robust"), eant_strategy(**options))
    return Trial(draw_episodes(model, 1, 0), setup, steps)


def times(trial, kind):
    return [step for step, its_kind, _ in trial.crew.events if its_kind == kind]


def cost_of(network, model):
    return -rollout(network, draw_episodes(model, 32, 99), threads=1).returns.mean()


def with_gain(signal, weight):
    """A correction of the aileron by one signal."""
    genome = no_correction()
    genome.weights[genome.structure.positions[0, "I", SIGNALS.index(signal)]] = weight
    return genome


@pytest.mark.parametrize(("screened", "steps", "share"), [(True, 1500, 0.05), (False, 24_000, 0.5)])
def test_the_baseline_improves_with_a_model_and_without(screened, steps, share):
    trial = start("baseline", WINDY, steps, screened=screened)
    trial.fly()
    assert not trial.crashed and not times(trial, "learner")
    assert cost_of(trial.network, WINDY) < share * cost_of(load_policy("baseline").network, WINDY)
    assert sum(step < times(trial, "promotion")[0] for step in times(trial, "trial")) >= 2, "confirmed afresh"
    assert screened == any("on the model" in text for _, _, text in trial.crew.events)


def test_robust_learns_to_live_with_a_dead_band():
    vehicle = WINDY.fixing(dead_band=0.03, latency=0.1)
    trial = start("robust", vehicle, 6000)
    trial.fly()
    assert cost_of(trial.network, vehicle) < 0.9 * cost_of(load_policy("robust").network, vehicle)


def test_with_nothing_to_gain_it_backs_off_until_the_vehicle_changes():
    trial = start("precise", WINDY, 40_000, screened=False)
    while not trial.pilot.status.startswith("resting 6"):
        trial.fly(trial.pilot.step + 50)
        assert trial.pilot.step < 39_000
    rested = trial.pilot.step
    assert trial.costs[:rested].mean() < 1.1 * cost_of(load_policy("precise").network, WINDY) / 6000
    trial.fleet.set("u_gust", 2.0)
    trial.fly(rested + 400)
    assert times(trial, "candidate")[-1] > rested


def test_a_dangerous_genome_in_a_population_is_aborted_and_never_promoted(tmp_path):
    save_population([with_gain("y", 500.0)], tmp_path / "wild.json", TASK)
    trial = start("robust", WINDY, 450, population=tmp_path / "wild.json", screened=False)
    trial.fly()
    assert len(times(trial, "abort")) == 1 and not trial.crashed
    assert times(trial, "abort")[0] - times(trial, "switch")[0] <= 70
    assert trial.pilot.active.name == "robust"


def test_a_saved_correction_earns_its_place_and_loses_it_when_the_guard_steps_in(tmp_path):
    save_population([with_gain("y", -0.3)], tmp_path / "good.json", TASK)
    trial = start("baseline", WINDY, 3000, population=tmp_path / "good.json", screened=False)
    while not times(trial, "promotion"):
        trial.fly(trial.pilot.step + 10)
        assert trial.pilot.step < 2000
    assert trial.pilot.active.name == "eant-1"
    trial.pilot.active.running.weights[:] = np.nan
    trial.fly(trial.pilot.step + 5)
    assert times(trial, "rollback") and trial.pilot.active.name == "baseline"


def test_the_population_outlives_a_hand_over():
    trial = start("baseline", WINDY, 1500)
    trial.fly(900)
    assert times(trial, "promotion")
    trial.pilot.take_over()
    orders, submit = [], trial.crew.submit
    trial.crew.submit = lambda job, order: (
        orders.append(pickle.loads(pickle.dumps(order))) or submit(job, order)
    )
    trial.fly(1200)
    assert len(orders[0].population) == 2 and orders[0].waiting

    # A model that cannot account for the flight is not used.
    flown = replace(orders[0].flown, observations=orders[0].flown.observations * 10)
    assert breed(orders[0])[0].predicted_gain > 0
    assert breed(replace(orders[0], flown=flown))[0].predicted_gain == 0


def test_a_failing_learner_costs_only_candidates(monkeypatch):
    monkeypatch.setattr("hilkit.flight.eant.breed", lambda order: 1 / 0)
    trial = start("robust", WINDY, 6000)
    trial.fly()
    assert 8 < len(times(trial, "learner")) < 20 and trial.pilot.active.name == "robust"


@pytest.mark.parametrize("name", ["robust", "precise"])
def test_a_candidates_file_takes_over_the_state_of_its_base(name):
    base, random = load_policy(name).network, np.random.default_rng(0)
    candidate = Policy.from_network(corrected(base, with_gain("y", 0.1)), "candidate").network
    inputs, state = random.normal(0, 0.05, (8, 16)), random.normal(0, 0.05, (8, base.topology.states))
    (actions, next_state), (plain, expected) = forward(candidate, inputs, state), forward(base, inputs, state)
    assert next_state == pytest.approx(expected, abs=1e-5)
    assert 0 < np.abs(actions - plain).max() < BOUND


def test_a_flight_repeats_replays_and_carries_its_population_on(hilkit):
    flight = "fly --sim --wind 3,-2 --policy baseline --adapt eant --speed max --seed 1 --duration 100 --json"
    first, again = hilkit(*flight.split()), hilkit(*flight.split())
    assert first.status == 0 and first.json["swaps"] and first.json["return"] == again.json["return"]
    assert "promotion: eant-1" in first.err
    assert "Reproduces the log" in hilkit("replay", first.json["log"]).out
    assert hilkit("report", first.json["log"], "-o", "page.html").status == 0
    assert "Evolution in flight" in Path("page.html").read_text()

    population = Path(first.json["files"]) / "population.json"
    before, (parent,) = population.read_bytes(), load_population(population, TASK)
    second = hilkit(*flight.split(), "--population", population)
    child, ancestor = load_population(Path(second.json["files"]) / "population.json", TASK)
    assert str(ancestor) == str(parent) and len(child) > len(parent)
    assert population.read_bytes() == before


def test_a_population_that_cannot_fly_is_refused(hilkit):
    save_population([new_breeder(2, 3, 0).fresh()], Path("car.json"), TASK)
    Path("other.json").write_text(json.dumps([1]))
    flight = ("fly", "--sim", "--adapt", "eant", "--population")
    assert hilkit(*flight, "car.json").refused("20 inputs")
    assert hilkit(*flight, "other.json").refused("lacks")
    assert hilkit(*flight, "absent.json").refused("cannot read the population file")
    assert hilkit("fly", "--sim", "--population", "car.json").refused("needs --adapt eant")


def test_a_tuned_correction_does_not_lean_on_the_wind_that_it_was_tuned_in():
    base, plain = load_policy("robust").network, no_correction()
    vehicles = draw_episodes(WINDY.fixing(latency=0.1), 8, 0)
    tuned = Screen(base, vehicles, np.random.default_rng(0)).tuned(plain, plain)
    elsewhere = TEMPEST.fixing(wind_u=4.0, wind_v=-4.0, latency=0.1)
    assert cost_of(corrected(base, tuned), elsewhere) < 1.1 * cost_of(base, elsewhere)
