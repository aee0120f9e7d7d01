"""The floor: the least cost that any controller can expect for an episode.

It is that of the optimal regulator for the physics linearised at its cheapest hover, told the vehicle, the
wind and all past gusts, with exact sensors but the vehicle's latency, and without the start-up transient.
"""

import numpy as np

from hilkit.errors import InputError
from hilkit.evolve.linear import OBSERVED, linearise, regulate
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.fleet import parameter_table
from hilkit.sim.rows import ROW
from hilkit.sim.vehicle import SUBSTEP, VehicleModel
from hilkit.state import EPISODE_STEPS, PERIOD, Array

_MOST_SOLVED = 160  # rows; the floors of the rest follow from a regression on these
_CHANGES = ("wind_u_amplitude", "wind_v_amplitude", "wind_u_step", "wind_v_step", "lift_loss")


def floor_costs(episodes: Array, steps: int = EPISODE_STEPS) -> Array:
    """The floor of each row of an episode table, for the wind and vehicle that it starts with."""
    linear = linearise(episodes)
    return steps * (np.square(linear.trim[:, :OBSERVED]).sum(axis=1) + regulate(linear)[1])


def mean_floor(episodes: Array, steps: int = EPISODE_STEPS) -> float | None:
    """The mean floor of these very episodes, or None if wind or lift change or hover is impossible."""
    if any(episodes[name].any() for name in _CHANGES):
        return None
    try:
        return _mean_floor(episodes, steps)
    except InputError:
        return None


def floor_cost(model: VehicleModel, steps: int = EPISODE_STEPS) -> float:
    """The floor of a model, averaged over its uncertainty."""
    return _mean_floor(draw_episodes(model, 20_000 if model.uncertainty else 1, 0), steps)


def _mean_floor(episodes: Array, steps: int) -> float:
    table = parameter_table(episodes)
    varied = np.ptp(table, axis=0) > 0
    floors = floor_costs(episodes[: _MOST_SOLVED if varied.any() else 1], steps)
    if len(floors) in (1, len(episodes)):
        return float(floors.mean())
    north, east, latency = (table[:, ROW[name]] for name in ("wind_u", "wind_v", "latency"))
    leaning = [north**2, east**2, (north * east) ** 2, north**2 * east, east**2 * table[:, ROW["v_drag"]]]
    part = (latency + SUBSTEP / 2) % PERIOD  # the floor rises in a scallop within each control period
    features = np.column_stack([np.ones(len(table)), table[:, varied], *leaning, latency**2, part, part**2])
    return float(features.mean(axis=0) @ np.linalg.lstsq(features[: len(floors)], floors)[0])
