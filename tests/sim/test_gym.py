import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from hilkit.policy.policy import load_policy
from hilkit.policy.runner import PolicyRunner
from hilkit.sim.evaluate import evaluate
from hilkit.sim.gym import ENVIRONMENT
from hilkit.state import HOVER_ACTION


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("conditions", ["benchmark", "rough"])
def test_gymnasiums_checker_passes(conditions):
    environment = gymnasium.make(ENVIRONMENT, conditions=conditions).unwrapped
    check_env(environment)
    assert environment.observation_space.shape == (12,)


def test_an_episode_is_the_one_that_evaluate_flies():
    environment, policy = gymnasium.make(ENVIRONMENT), load_policy("baseline")
    runner, rewards, ended = PolicyRunner(policy), [], (False, False)
    observation, _ = environment.reset(seed=3)
    while not any(ended):
        observation, reward, *ended, _ = environment.step(runner.act(observation))
        rewards.append(reward)
    assert (len(rewards), ended) == (6000, [False, True])
    assert sum(rewards) == pytest.approx(evaluate(policy, episodes=1, seed=3).mean_return, rel=1e-4)


def test_the_vector_form_restarts_only_what_ended_on_the_next_step():
    vector = gymnasium.make_vec(ENVIRONMENT, 40, wind=(1, 0), max_episode_steps=6)
    vector.reset(seed=0)
    actions = np.tile(HOVER_ACTION, (40, 1))
    actions[35, 3] = -1
    history = [vector.step(actions) for _ in range(7)]
    _, rewards, crashed, _, _ = history[0]
    assert np.flatnonzero(crashed).tolist() == [35]
    assert rewards[35] < -1e7
    observations, rewards, crashed, _, _ = history[1]
    assert not observations[35].any() and rewards[35] == 0 and not crashed.any()
    assert observations[34].any() and observations in vector.observation_space
    assert history[5][3].sum() == 39 and not history[6][0][34].any()
