"""Simulated flights with a known truth."""

import numpy as np

from hilkit.identify.excitation import make_excitation
from hilkit.logs.table import simulated_table
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import draw_episodes, model_of
from hilkit.sim.predict import parameter_vector, predict
from hilkit.sim.rollout import record
from hilkit.state import attitude_of, multiply, observe, to_world

RATE_CONSTANTS = ("p_drag", "q_drag", "r_drag", "aileron_gain", "elevator_gain", "rudder_gain")


def flights(family, count=1, seconds=120, size=0.02, seed=0, policy="robust", kind="noise"):
    """(true vehicle, table) pairs."""
    episodes, steps = draw_episodes(family, count, seed), round(seconds * 10)
    excitation = np.stack([make_excitation(kind, size, seed + row).over(steps) for row in range(count)])
    flown = record(load_policy(policy).network, episodes, steps, excitation)
    return [
        (model_of(row), simulated_table(observations, actions))
        for row, observations, actions in zip(episodes, flown.observations, flown.actions, strict=True)
    ]


def flight(family, *arguments, **named):
    return flights(family, 1, *arguments, **named)[0][1]


def feed(estimator, table, start=0, stop=None):
    for observation, action in zip(table.observations[start:stop], table.actions[start:stop], strict=True):
        estimator.update(observation, action)
    return estimator


def turned(table, heading):
    """The same flight in a world that is turned clockwise, wind and all."""
    turn = [0, 0, np.sin(heading / 2), np.cos(heading / 2)]
    attitude = multiply(turn, attitude_of(table.observations))
    velocity, position = (to_world(attitude, table.observations[:, at : at + 3]) for at in (0, 3))
    return simulated_table(observe(position, velocity, table.observations[:, 6:9], attitude), table.actions)


def fast_rates(model, period, seconds=60, seed=0):
    """A log of rates alone, of commands that change every 0.1 s, with a little noise."""
    generator, each = np.random.default_rng(seed), round(0.1 / period)
    actions = np.repeat(generator.normal(0, 0.03, (seconds * 10, 4)), each, axis=0)
    rates = predict(parameter_vector(model), np.zeros((len(actions), 12)), actions, period, len(actions))[
        :, 6:9
    ]
    observations = np.full((len(actions), 12), np.nan)
    observations[:, 6:9] = rates + generator.normal(0, 0.002, rates.shape)
    return simulated_table(observations, actions, period)


def worst_error(model, truth, names=RATE_CONSTANTS):
    return max(abs(getattr(model, name) / getattr(truth, name) - 1) for name in names)
