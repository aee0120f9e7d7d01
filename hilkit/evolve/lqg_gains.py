"""The numbers of an LQG controller: a regulator, and one small Kalman filter for each gusted axis.

Each of (u, v, w, p, q, r) has a filter for its own value, its gust, and the trim that holds it still: a lean
for u and v, a command for the rest. Wind, lost lift and servo offsets all show as a change of trim. The
model is written in deviations from those trims, so no error in it can leave a steady offset.
"""

from dataclasses import dataclass

import numpy as np

from hilkit.evolve.linear import OBSERVED, PUSHED, Linear, linearise, regulate, riccati
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import PERIOD, Array

AXES = len(PUSHED)
INTEGRATED = [3, 4, 5, 9, 10, 11]  # the position or attitude that each axis moves
TRIMS = [10, 9, 15, 12, 13, 14]  # the input that trims each axis: qy, qx, collective, aileron, ...
TYPICAL = np.repeat([0.07, 0.05, 0.06, 0.012], 3)  # the size of each observation in a good hover
TRIM_SECONDS = 20.0  # how soon the trims follow a change

_SAMPLES = 32  # vehicles drawn from the uncertainty
_ATTITUDE_WEIGHT = 64  # beside the rates' 1, which makes a lean settle in about a quarter of a second
_LEAST_NEWS = np.array([1, 1, 1, 0.3, 0.3, 0.3]) * 1e-3  # so that a model without gusts still has a filter
_UNMODELLED = np.repeat([5e-3, 7e-4], 3)  # what a step adds to position and attitude unforeseen


@dataclass(frozen=True)
class Plant:
    """A model's mean linearisation, a batch of one, and how its trim varies."""

    linear: Linear
    trims: Array  # [samples, 16]
    noise: Array  # [12]: standard deviations of the sensors

    @property
    def effects(self) -> Array:
        """[12, 16]: what holding each input one unit above its trim for a step does to the observation."""
        return np.hstack([self.linear.transition[0], self.linear.controls[0].sum(axis=0)])

    @property
    def trim_effects(self) -> Array:
        """[6]: that effect of each axis's trim on the axis itself."""
        return self.effects[PUSHED, TRIMS]

    @property
    def gust_effects(self) -> Array:
        """[6]: of each gust on its own axis. The filters measure gusts by this effect."""
        return self.linear.gusts[0, PUSHED, range(AXES)]


@dataclass(frozen=True)
class Filters:
    """What a unit of surprise in each axis adds to each estimate. Arrays are [6]."""

    value: Array
    gust: Array
    trim: Array
    integrated: Array  # from the surprise in position or attitude itself
    lasting: Array  # the gusts, as the white noise that has their long-run effect
    ignorance: Array  # how many steps of flight it takes to know the trim as well as the model does


def sample_vehicles(model: VehicleModel) -> Array:
    """An episode table that stands for a model's uncertainty."""
    episodes = draw_episodes(model, _SAMPLES if model.uncertainty else 1, 0)
    for name, (low, high) in model.uncertainty.items():  # mirror images, so that the sample is not lopsided
        episodes[name][_SAMPLES // 2 :] = low + high - episodes[name][: _SAMPLES // 2]
    return episodes


def plant_of(vehicles: Array) -> Plant:
    episodes = vehicles[:_SAMPLES]
    linear = linearise(episodes)
    sensors = ("velocity_noise", "position_noise", "rate_noise", "attitude_noise")
    noise = np.repeat([episodes[name].mean() for name in sensors], 3)
    return Plant(Linear(*(field.mean(axis=0, keepdims=True) for field in linear)), linear.trim, noise)


def regulator_gain(plant: Plant, caution: float) -> Array:
    """[4, regulator's state]. `caution` is 0 for a model that is exact, and about 1 for one 20% out."""
    return regulate(plant.linear, 1e-6 + caution)[0][0]


def attitude_gain(plant: Plant, caution: float) -> Array:
    """The gain of a regulator that only holds the attitude, and does so without overshoot."""
    turning = (np.arange(OBSERVED) >= 6)[:, None]
    linear = plant.linear._replace(transition=plant.linear.transition * turning)
    return regulate(linear, 1e-6 + caution, np.repeat([0, 0, 1, _ATTITUDE_WEIGHT], 3))[0][0]


def kalman_filters(plant: Plant, caution: float, trim_seconds: float = TRIM_SECONDS) -> Filters:
    """An error in the model looks like sensor noise to a filter, so caution adds some."""
    linear, memory = plant.linear, plant.linear.gust_memory[0]
    news = np.hypot(linear.gust_news[0] * plant.gust_effects, _LEAST_NEWS)
    lasting = news / (1 - memory)
    transition = np.tile([[0, memory, 1], [0, memory, 0], [0, 0, 1]], (AXES, 1, 1))
    transition[:, 0, 0] = linear.transition[0, PUSHED, PUSHED]
    pushes = news[:, None] * [1, 1, 0]
    process = pushes[:, :, None] * pushes[:, None]
    process[:, 2, 2] = np.square(lasting * PERIOD / trim_seconds)
    blur = np.square(plant.noise[PUSHED]) + (1e-6 + caution) * np.square(TYPICAL[PUSHED] / 3)
    # Filtering is the dual of regulating.
    covariance = riccati(transition.mT, np.eye(3, 1), process, blur[:, None, None])[0]
    value, gust, push = covariance[:, 0].T / (covariance[:, 0, 0] + blur)

    ratio = np.square(plant.noise[INTEGRATED]) / (_UNMODELLED**2 + (PERIOD * plant.noise[PUSHED]) ** 2 / 2)
    doubt = plant.trims[:, TRIMS].std(axis=0) * plant.trim_effects
    ignorance = np.square(lasting) / (np.square(doubt) + 1e-30)
    return Filters(
        value, gust, -push / plant.trim_effects, 2 / (1 + np.sqrt(1 + 4 * ratio)), lasting, ignorance
    )


def typical_state(plant: Plant, ages: int) -> Array:
    """The usual size of the observations, the gusts' effects and this many actions."""
    actions = TYPICAL[PUSHED][[3, 4, 5, 2]] / np.linalg.norm(plant.effects[:, OBSERVED:], axis=0)
    gusts = np.hypot(2 * plant.linear.gust_news[0] * plant.gust_effects, _LEAST_NEWS)
    return np.concatenate([TYPICAL, gusts, np.tile(actions, ages)])
