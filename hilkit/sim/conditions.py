"""Named test conditions, and the drawing of episodes from a model's uncertainty."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hilkit.errors import InputError
from hilkit.sim.vehicle import CONSTANTS, PARAMETERS, SUBSTEP, TEMPEST, VehicleModel
from hilkit.state import Array

# An episode table has a row an episode: every vehicle parameter, and the seed of its gusts and sensor noise.
EPISODE = np.dtype([*((name, np.float64) for name in PARAMETERS), ("seed", np.uint64)])


def any_wind(model: VehicleModel) -> VehicleModel:
    return model.varying(wind_u=(-5.0, 5.0), wind_v=(-5.0, 5.0))


def with_model_error(model: VehicleModel, share: float) -> VehicleModel:
    """Each of the eleven constants drawn within ±`share` of its value, or more widely if it already is."""
    spans = {}
    for name in CONSTANTS:
        low, high = PARAMETERS[name]["limits"]
        ends = [getattr(model, name) * (1 - share), getattr(model, name) * (1 + share), *model.span(name)]
        spans[name] = (max(min(ends), low), min(max(ends), high))
    return model.varying(**spans)


def roughened(model: VehicleModel) -> VehicleModel:
    """The model with 20% model error, noisy sensors and up to 200 ms of latency."""
    noise = {"velocity_noise": 0.03, "position_noise": 0.03, "rate_noise": 0.01, "attitude_noise": 0.0025}
    noisy = model.fixing(**{name: max(size, getattr(model, name)) for name, size in noise.items()})
    return with_model_error(noisy, 0.2).varying(latency=(0.0, max(0.2, model.span("latency")[1])))


BENCHMARK = replace(any_wind(TEMPEST), name="benchmark")
ROUGH = replace(any_wind(roughened(TEMPEST)), name="rough")
CONDITIONS = {"benchmark": BENCHMARK, "rough": ROUGH}


def choose_conditions(
    conditions: str = "benchmark",
    vehicle: VehicleModel | None = None,
    wind: tuple[float, float] | None = None,
    latency: float | None = None,
) -> VehicleModel:
    """Named conditions, applied to a vehicle in its own wind or to the Tempest in any wind."""
    if conditions not in CONDITIONS:
        raise InputError(f"there are no conditions named {conditions!r}; choose {' or '.join(CONDITIONS)}")
    if vehicle is None:
        model = CONDITIONS[conditions]
    else:
        model = roughened(vehicle) if conditions == "rough" else vehicle
    if wind is not None:
        model = model.fixing(wind_u=wind[0], wind_v=wind[1])
    return model if latency is None else model.fixing(latency=latency)


def draw_episodes(model: VehicleModel, count: int, seed: int | Sequence[int] | np.random.Generator) -> Array:
    """An episode table. With the same seed, a shorter table is the start of a longer one, and every
    model gets the same gusts."""
    shares = np.random.default_rng(seed).random((count, len(PARAMETERS) + 1))
    episodes = np.empty(count, EPISODE)
    episodes["seed"] = shares[:, -1] * 2.0**53
    for name, share in zip(PARAMETERS, shares.T, strict=False):
        low, high = model.span(name)
        if name == "latency":
            low, high = round(low / SUBSTEP), round(high / SUBSTEP)
            episodes[name] = np.floor(low + share * (high - low + 1)) * SUBSTEP
        else:
            episodes[name] = low + share * (high - low)
    return episodes


def model_of(episode: np.void) -> VehicleModel:
    """The vehicle that one row of an episode table flies."""
    return TEMPEST.fixing(**{name: float(episode[name]) for name in PARAMETERS})
