"""Flies the README's flight and draws it: `python -m tools.readme_picture`."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hilkit.flight.model_based import ModelBased
from hilkit.flight.pilot import Setup
from hilkit.flight.session import FlightOptions, fly
from hilkit.flight.simulated import SimulatedVehicle
from hilkit.logs.flown import Flown
from hilkit.logs.read import open_log
from hilkit.policy.policy import load_policy
from hilkit.report.page import COLOURS, plot_style
from hilkit.sim.vehicle import TEMPEST

PICTURE = Path(__file__).parents[1] / "docs/flight.png"
WIND, SEED = {"u": 3.0, "v": -2.0}, 1


def main() -> None:
    robust, truth = load_policy("robust"), TEMPEST.fixing(wind_u=WIND["u"], wind_v=WIND["v"])
    flights: list[Flown] = []
    with tempfile.TemporaryDirectory() as folder:
        for strategy in (None, ModelBased()):
            log, setup = Path(folder) / f"{len(flights)}.ulg", Setup(robust, robust, strategy, seed=SEED)
            summary = fly(SimulatedVehicle.of(truth, SEED), setup, FlightOptions(log=log))
            flown = open_log(log).flown
            assert flown is not None
            flights.append(flown)

    with plot_style():
        figure = Figure(figsize=(9, 2.9), layout="constrained")
        distance, wind = figure.subplots(1, 2, width_ratios=(2, 1))
        for flown, colour, label in zip(
            flights, ("0.65", COLOURS[0]), ("robust alone", "hilkit fly"), strict=True
        ):
            offset = np.sqrt(sum(flown.ticks[axis] ** 2 for axis in "xyz"))
            distance.plot(flown.ticks["time"], offset, color=colour, label=label)
        distance.axvline(
            summary.swaps[0].time, color=COLOURS[1], linestyle="--", label="evolved policy swapped in"
        )
        distance.set(xlabel="time, s", title="distance from the target in the same gusts, m", ylim=0)
        distance.legend(loc="upper right")
        estimates = flights[1].estimates["wind"]
        for (axis, value), colour in zip(WIND.items(), COLOURS[2:], strict=False):
            mean, reach = estimates[axis], 2 * estimates[f"{axis}_sd"]
            wind.fill_between(
                estimates["time"], mean - reach, mean + reach, color=colour, alpha=0.25, linewidth=0
            )
            wind.plot(estimates["time"], mean, color=colour, label=axis)
            wind.axhline(value, color="0.3", linestyle=":", linewidth=0.8)
        wind.set(xlabel="time, s", title="wind estimate and truth, m/s", ylim=(-4, 5))
        wind.legend(loc="center right")
        figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    main()
