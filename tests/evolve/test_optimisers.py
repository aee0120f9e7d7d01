import json

import numpy as np
import pytest

from hilkit.evolve.cma import Cma
from hilkit.evolve.steady_state import Settings, SteadyState


def ellipsoid(points):
    """Turned, off centre, and a thousand times steeper one way than another."""
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]
    return np.square((np.asarray(points) - 1) @ turn * np.geomspace(1, 1000, 10)).sum(axis=-1)


def generations_needed(search, tell):
    for generation in range(2000):
        points = search.ask()
        if ellipsoid(points).min() < 1e-8:
            return generation
        tell(points)
    return np.inf


@pytest.mark.filterwarnings("ignore")
def test_cma_converges_as_fast_as_hansens_own():
    cma = pytest.importorskip("cma")
    ours = Cma(10, 16, np.random.default_rng(1))
    theirs = cma.CMAEvolutionStrategy(np.zeros(10), 1.0, {"popsize": 16, "seed": 1, "verbose": -9})
    needed = generations_needed(ours, lambda points: ours.tell(ellipsoid(points)))
    reference = generations_needed(theirs, lambda points: theirs.tell(points, list(ellipsoid(points))))
    assert needed == pytest.approx(reference, rel=0.2)


def test_cma_stays_finite_on_costs_that_say_nothing():
    search = Cma(3, 64, np.random.default_rng(0))
    for _ in range(500):
        assert np.isfinite(search.ask()).all()
        search.tell(np.zeros(64))


@pytest.mark.parametrize(
    "make",
    [lambda generator: Cma(10, 8, generator), lambda generator: SteadyState(np.zeros(10), 3, generator)],
)
def test_state_through_json_goes_on_exactly(make):
    generator, other = np.random.default_rng(0), np.random.default_rng(1)
    first, second = make(generator), make(other)
    for _ in range(70):
        first.tell(ellipsoid(first.ask()))
    second.restore(json.loads(json.dumps(first.state(), default=np.ndarray.tolist)))
    other.bit_generator.state = generator.bit_generator.state
    for _ in range(20):
        points = first.ask()
        assert np.array_equal(points, second.ask())
        first.tell(ellipsoid(points))
        second.tell(ellipsoid(points))


def test_founders_mutate_at_the_rates_of_table_3():
    founders = SteadyState(np.full(100, 100.0), 2000, np.random.default_rng(0)).ask()
    replaced, added = founders < 50, (founders > 50) & (founders != 100)
    assert replaced.mean() == pytest.approx(0.1 * 0.25, rel=0.05)
    assert added.mean() == pytest.approx(0.1 * 0.75, rel=0.05)
    assert founders[replaced].std() == pytest.approx(0.8, rel=0.05)
    assert founders[added].std() == pytest.approx(0.8, rel=0.05)


def test_parents_are_chosen_by_one_over_cost_and_crossed_as_in_the_paper():
    runs = 20_000
    search = SteadyState([0.0], runs, np.random.default_rng(0), Settings(2, weight_mutation_probability=0))
    members, costs = np.tile([[0.0], [1.0]], (runs, 1, 1)), np.tile([1.0, 3.0], (runs, 1))
    search.restore({**search.state(), "members": members, "costs": costs, "evaluations": 2})
    children = search.ask()
    averaged = 0.5 * 0.5 * 2 * 0.75 * 0.25
    assert (children == 0.5).mean() == pytest.approx(averaged, abs=0.01)
    assert (children == 1).mean() == pytest.approx(0.25 - averaged / 2, abs=0.01)


def test_runs_solve_their_own_problems_and_end_on_their_own_plateaus():
    targets = np.array([[2.0, -1], [-2, 1], [0.5, 0.5]])
    search = SteadyState(np.zeros(2), 3, np.random.default_rng(0), Settings(plateau=300))
    seen = [[], [], []]

    def costs_of(candidates, runs):
        costs = 1 + np.square(candidates - targets[runs]).sum(axis=1).round(3)
        for run, cost in zip(runs, costs, strict=True):
            seen[run].append(cost)
        return costs

    search.minimise(costs_of)
    assert np.abs(search.champions - targets).max() < 0.15
    assert [len(costs) - 1 - np.argmin(costs) for costs in seen] == [300] * 3
    assert search.evaluations.tolist() == [len(costs) for costs in seen]


def test_a_cost_that_is_no_number_never_wins():
    search = SteadyState(np.zeros(3), 2, np.random.default_rng(0))
    search.minimise(lambda points, runs: np.where(points[:, 0] > 0, np.nan, 5 + points[:, 0] ** 2), 300)
    assert (search.champion_costs == 5).all()


def test_runs_may_get_out_of_step():
    search = SteadyState(np.zeros(10), 2, np.random.default_rng(0))
    slow, quick = np.array([0]), np.array([1])
    waiting = search.ask(slow)
    for _ in range(80):
        search.tell(ellipsoid(search.ask(quick)), quick)
    search.tell([7.0], slow)
    assert np.array_equal(search.champions[slow], waiting)
    search.tell(ellipsoid(search.ask()))
    assert search.evaluations.tolist() == [2, 81]
