import numpy as np
import pytest

from hilkit.errors import InputError
from hilkit.evolve.steady_state import SteadyState
from hilkit.identify.fit import fit
from hilkit.identify.one_step import OneStep
from hilkit.identify.paper import evolve_on_one_step, evolve_on_reward, fit_as_paper, regress
from hilkit.logs.table import simulated_table
from hilkit.policy.baseline import baseline_network
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.predict import parameter_vector
from hilkit.sim.rollout import record
from hilkit.sim.vehicle import TEMPEST
from tests.identify.flights import flight, worst_error

WINDS = [(3.0, -2.0), (-4.0, 1.0)]
MODELS = [TEMPEST.fixing(wind_u=u, wind_v=v) for u, v in WINDS]


def search(prototype, runs):
    return SteadyState(prototype, runs, np.random.default_rng(0))


def winds(models):
    return np.array([(model.wind_u, model.wind_v) for model in models])


@pytest.fixture(scope="module")
def cases():
    return [[flight(model, 600, size=0, policy="baseline")] for model in MODELS]


def test_regression_and_evolution_agree_on_the_wind(cases):
    regressed = winds(regress(case, "wind") for case in cases)
    assert regressed == pytest.approx(np.array(WINDS), abs=0.1)
    assert winds(evolve_on_one_step(cases, "wind", search)) == pytest.approx(regressed, abs=0.05)


def test_regression_is_ordinary_least_squares(cases):
    table = cases[0][0]
    rate, aileron = table.observations[5:, 6], table.actions[5:-1, 0]
    decay, step, _ = np.linalg.lstsq(np.transpose([rate[:-1], aileron, np.ones_like(aileron)]), rate[1:])[0]
    model = regress([table])
    assert (1 - model.p_drag / 100) ** 10 == pytest.approx(decay)
    assert model.aileron_gain / model.p_drag == pytest.approx(step / (1 - decay))


def test_feedback_biases_regression_and_the_verdict_says_so(cases):
    plain, default = fit_as_paper(cases[0], "complete", "regression"), fit(cases[0])
    assert worst_error(plain.model, TEMPEST, ["p_drag"]) > 0.6
    assert worst_error(default.model, TEMPEST, ["p_drag"]) < 0.25
    assert "biased" in plain.axes["p"].reason and "p_drag" in plain.model.assumed


def test_evolution_lowers_the_one_step_error_of_a_complete_model():
    truth = MODELS[0].fixing(p_drag=9.0, aileron_gain=40.0)
    case = [flight(truth, 100, 0.05)]
    [model], error = evolve_on_one_step([case], "complete", search), OneStep(case, TEMPEST, True)
    best, evolved, start = (error.cost(parameter_vector(each)) for each in (regress(case), model, TEMPEST))
    assert best <= evolved < best + 0.1 * (start - best)


def test_the_returns_of_several_policies_reveal_the_wind():
    baseline, generator = baseline_network(), np.random.default_rng(0)
    policies = [
        baseline.with_weights(baseline.weights + generator.normal(0, 0.006, baseline.weights.shape))
        for _ in range(6)
    ]

    def flown(model, policy, seed):
        recording = record(policy, draw_episodes(model, 1, seed), 600)
        return simulated_table(recording.observations[0], recording.actions[0])

    cases = [[flown(model, policy, 9 + seed) for seed, policy in enumerate(policies)] for model in MODELS]
    models = evolve_on_reward(cases, policies, "wind", search, evaluations=500, threads=1)
    assert winds(models) == pytest.approx(np.array(WINDS), abs=0.6)
    with pytest.raises(InputError, match="policy that flew each log"):
        evolve_on_reward(cases, policies[:2], "wind", search)
