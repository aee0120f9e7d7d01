"""Where a policy holds: its cost and crash rate over wind, latency and model error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hilkit.campaign.family import Family
from hilkit.campaign.flights import EPISODE_EFFORT, fly_policy
from hilkit.campaign.pieces import Arrays, Piece
from hilkit.campaign.runner import Runner
from hilkit.campaign.scores import Record, score
from hilkit.policy.policy import Policy
from hilkit.sim.conditions import any_wind, roughened, with_model_error
from hilkit.sim.vehicle import VehicleModel

CELL_EPISODES, CONDITION_EPISODES = 512, 20_000
_QUICK_SHARE = 16


class Axis(NamedTuple):
    name: str
    title: str
    values: tuple[float, ...]


class Sweep(NamedTuple):
    name: str
    title: str
    across: Axis
    up: Axis
    family: Callable[[VehicleModel, float, float], Family]  # at a point across and up


def _steady(model: VehicleModel, east: float, north: float) -> Family:
    return Family(model.fixing(wind_u=north, wind_v=east))


def _windy(model: VehicleModel, latency: float, most: float) -> Family:
    return Family(model.fixing(latency=latency).varying(wind_u=(-most, most), wind_v=(-most, most)))


def _mistaken(model: VehicleModel, latency: float, share: float) -> Family:
    return Family(with_model_error(any_wind(model), share).fixing(latency=latency))


def _related(model: VehicleModel, latency: float, spread: float) -> Family:
    return Family(model.fixing(latency=latency), spread)


def _wavy(model: VehicleModel, frequency: float, amplitude: float) -> Family:
    sizes = {"wind_u_amplitude": amplitude, "wind_v_amplitude": amplitude}
    wavy = model.fixing(**sizes, wind_u_frequency=frequency, wind_v_frequency=frequency)
    return Family(wavy.varying(wind_u_phase=(0.0, 1.0), wind_v_phase=(0.0, 1.0)))


_WINDS = tuple(map(float, range(-10, 11, 2)))
_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
_LATENCY = Axis("latency", "latency, s", tuple(step / 20 for step in range(9)))
SWEEPS = (
    Sweep(
        "wind",
        "Steady wind",
        Axis("wind_v", "wind from the east, m/s", _WINDS),
        Axis("wind_u", "wind from the north, m/s", _WINDS),
        _steady,
    ),
    Sweep(
        "latency",
        "Latency and wind",
        _LATENCY,
        Axis("wind_range", "wind on each axis within ± m/s", (0.0, 2.5, 5.0, 7.5, 10.0, 12.5)),
        _windy,
    ),
    Sweep(
        "model-error",
        "Latency and model error, in any wind within ±5 m/s",
        _LATENCY,
        Axis("model_error", "each constant within ± this share", _SHARES),
        _mistaken,
    ),
    Sweep(
        "family",
        "Latency and families of vehicles",
        _LATENCY,
        Axis("spread", "relative standard deviation", _SHARES),
        _related,
    ),
    Sweep(
        "sinusoidal",
        "Sinusoidal wind",
        Axis("frequency", "frequency, Hz", (0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1.0, 3.0, 10.0)),
        Axis("amplitude", "amplitude on each axis, m/s", (1.0, 2.0, 3.0, 5.0, 7.5, 10.0)),
        _wavy,
    ),
)


@dataclass(frozen=True)
class Envelope:
    policy: str
    vehicle: str
    conditions: dict[str, Record]
    maps: dict[str, list[list[Record]]]  # by sweep, [up][across]


def fly_families(policy: Policy, families: Sequence[Family], seed: int, count: int) -> Arrays:
    """`costs` and `crashed` [families, count, 1]. All families get the same gusts."""
    flights = fly_policy(policy, np.concatenate([family.draw(seed, 0, count) for family in families]), 1)
    return {name: values.reshape(len(families), count, 1) for name, values in flights.items()}


def run_envelope(runner: Runner, policy: Policy, vehicle: VehicleModel, seed: int, quick: bool) -> Envelope:
    def piece(families: list[Family], count: int) -> Piece:
        count //= _QUICK_SHARE if quick else 1
        return Piece(
            "flying", len(families) * count * EPISODE_EFFORT, fly_families, (policy, families, seed, count)
        )

    def scores(piece: Piece) -> list[Record]:
        flights = runner.joined([piece])
        cells = zip(flights["costs"], flights["crashed"], strict=True)
        return [score({"costs": costs, "crashed": crashed}) for costs, crashed in cells]

    named = {
        "any wind within ±5 m/s": Family(any_wind(vehicle)),
        "rough": Family(any_wind(roughened(vehicle))),
        "sinusoidal wind": Family(vehicle, waves=True),
        "the 30% family": Family(vehicle, spread=0.3),
    }
    conditions = {name: piece([family], CONDITION_EPISODES) for name, family in named.items()}
    maps = {
        sweep.name: [
            piece([sweep.family(vehicle, across, up) for across in sweep.across.values], CELL_EPISODES)
            for up in sweep.up.values
        ]
        for sweep in SWEEPS
    }
    runner.queue([*conditions.values(), *(row for rows in maps.values() for row in rows)])
    return Envelope(
        policy.name,
        vehicle.name,
        {name: scores(piece)[0] for name, piece in conditions.items()},
        {name: [scores(row) for row in rows] for name, rows in maps.items()},
    )
