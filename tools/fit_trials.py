"""Mass trials of the fits and the estimators: `python -m tools.fit_trials STUDY`."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy.optimize import least_squares

from hilkit.evolve.plan import Plan
from hilkit.evolve.run import evolve
from hilkit.identify.batch import fit_axes
from hilkit.identify.excitation import DEFAULT_SIZE, make_excitation
from hilkit.identify.fit import fit
from hilkit.identify.online import ModelEstimator
from hilkit.identify.samples import sample
from hilkit.identify.wind import WindEstimator
from hilkit.logs.export import write_csv
from hilkit.logs.read import read_log
from hilkit.logs.table import FlightTable, simulated_table
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes, model_of, with_model_error
from hilkit.sim.evaluate import evaluate
from hilkit.sim.predict import parameter_vector, predict
from hilkit.sim.rollout import record
from hilkit.sim.vehicle import CONSTANTS, TEMPEST, VehicleModel
from hilkit.sim.vehicle_file import load_vehicle, save_vehicle
from hilkit.state import PERIOD

EXACT_SENSORS = with_model_error(BENCHMARK, 0.2).varying(latency=(0.0, 0.2))
FAMILIES = {"rough": ROUGH, "exact sensors": EXACT_SENSORS}
JUDGED = (*CONSTANTS, "wind_u", "wind_v", "latency")
_BATCH = 32  # flights recorded at once
_CHANGE_STEP = 600
_EVALUATIONS = 1600  # of each evolution, on the fitted and on the true model alike


def flights(
    family: VehicleModel, count: int, seconds: float, size: float, seed: int
) -> Iterator[tuple[VehicleModel, FlightTable]]:
    """Vehicles of a family, each with its flight under `robust` and noise of a size."""
    episodes, steps = draw_episodes(family, count, seed), round(seconds / PERIOD)
    for first in range(0, count, _BATCH):
        rows = episodes[first : first + _BATCH]
        excitation = np.stack([make_excitation("noise", size, int(row["seed"])).over(steps) for row in rows])
        flown = record(load_policy("robust").network, rows, steps, excitation)
        for row, observations, actions in zip(rows, flown.observations, flown.actions, strict=True):
            yield model_of(row), simulated_table(observations, actions)


def _holds(span: tuple[float, float], value: float) -> bool:
    return span[0] - 1e-9 <= value <= span[1] + 1e-9


def coverage(count: int, seed: int) -> None:
    """How often the batch fit's 95% intervals hold the truth."""
    logs = (600, DEFAULT_SIZE), (60, DEFAULT_SIZE), (600, 0.0)
    for (name, family), (seconds, size) in itertools.product(FAMILIES.items(), logs):
        held, known, errors = [], [], []
        for truth, table in flights(family, count, seconds, size, seed):
            found = [(fitted, getattr(truth, key)) for key, fitted in fit(table).parameters.items()]
            held.append([_holds((each.low, each.high), value) for each, value in found])
            known.append([each.identified for each, _ in found])
            errors.append([each.value - value for each, value in found])
        names = list(fit(table).parameters)
        click.echo(
            f"\n{name}, {seconds} s, excitation {size:g}: {np.mean(held):.1%} of all intervals hold the truth"
        )
        for key, holds, identified, error in zip(
            names, *map(np.transpose, (held, known, errors)), strict=True
        ):
            worst = f"{np.abs(error).max() * 1000:.0f} ms at worst" if key == "latency" else ""
            click.echo(
                f"  {key:<18} holds {holds.mean():4.0%}  identified {identified.mean():4.0%}  "
                f"error {error.mean():+8.4f} ± {error.std():.4f}  {worst}".rstrip()
            )


def round_trip(count: int, seed: int) -> None:
    """Log, fit, evolve and fly the true vehicle, against evolving on the true model."""
    for name, family in FAMILIES.items():
        excess = []
        for truth, table in flights(family, count // 10, 600, DEFAULT_SIZE, seed):
            with tempfile.TemporaryDirectory() as folder:
                log, vehicle = Path(folder, "flight.csv"), Path(folder, "vehicle.toml")
                write_csv(table, log)
                save_vehicle(fit(read_log(log)).model, vehicle)
                models = load_vehicle(vehicle), truth
            policies = (
                evolve(model, Plan(evaluations=_EVALUATIONS, seed=seed, final_episodes=0)).network
                for model in models
            )
            fitted, ideal = (evaluate(policy, truth, 64, seed).mean_return for policy in policies)
            excess.append(fitted / ideal - 1)
        click.echo(
            f"{name}: {np.median(excess):+.1%} at the median of {len(excess)}, {max(excess):+.1%} at worst"
        )


def _feed(estimator: WindEstimator | ModelEstimator, table: FlightTable, start: int, stop: int) -> None:
    for observation, action in zip(table.observations[start:stop], table.actions[start:stop], strict=True):
        estimator.update(observation, action)


def in_flight(count: int, seed: int) -> None:
    """The recursive estimators as a flight goes on, and their false alarms."""
    marks, errors, alarms = (0, 10, 50, 300, 1800, 6000), [], 0
    for truth, table in flights(
        ROUGH.fixing(**{name: getattr(TEMPEST, name) for name in CONSTANTS}), count, 600, 0, seed
    ):
        wind = WindEstimator()
        _feed(wind, table, 0, marks[-1])
        errors.append(np.subtract(wind.estimate.wind, (truth.wind_u, truth.wind_v)))
        alarms += wind.changes
    click.echo(
        f"wind after 600 s: {np.std(errors):.3f} m/s RMS, {np.abs(errors).max():.3f} at worst, "
        f"{alarms} false alarms in {count / 6:.0f} h"
    )
    for size in (0, DEFAULT_SIZE):
        rows, alarms = [], 0
        for truth, table in flights(ROUGH, count, 600, size, seed):
            estimator = ModelEstimator(ROUGH)
            for start, stop in itertools.pairwise(marks):
                _feed(estimator, table, start, stop)
                model = estimator.estimate.model
                held = np.mean([_holds(model.span(key), getattr(truth, key)) for key in JUDGED])
                error = np.mean(
                    [(getattr(model, key) / getattr(truth, key) - 1) ** 2 for key in CONSTANTS[6:10]]
                )
                rows.append((held, error, np.ptp(model.span("latency")), estimator.estimate.valid))
            alarms += estimator.changes
        click.echo(f"model, excitation {size:g}: {alarms} false alarms in {count / 6:.0f} h")
        for mark, (held, error, width, valid) in zip(
            marks[1:], np.array(rows).reshape(count, -1, 4).mean(axis=0), strict=True
        ):
            click.echo(
                f"  {mark * PERIOD:4.0f} s: intervals hold {held:.1%}, gains off by {error**0.5:.1%}, "
                f"latency interval {width * 1000:.0f} ms wide, {valid:.0%} valid"
            )


def changes(count: int, seed: int) -> None:
    """How soon a change is noticed, and how well it is known 20 s after it."""
    time_of_change = _CHANGE_STEP * PERIOD
    cases = {
        "wind_u": ROUGH.varying(wind_u=(-5, 0)).fixing(wind_u_step=5, wind_step_time=time_of_change),
        "wind_v": ROUGH.varying(wind_v=(-5, 0)).fixing(wind_v_step=5, wind_step_time=time_of_change),
        "collective_gain": ROUGH.fixing(lift_loss=0.2, lift_loss_time=time_of_change),
    }
    for name, family in cases.items():
        delays, errors = [], []
        for truth, table in flights(family, count, time_of_change + 20, 0, seed):
            estimator, step = ModelEstimator(ROUGH), 0
            while step < len(table.time) and not estimator.changes:
                _feed(estimator, table, step, step := step + 1)
            _feed(estimator, table, step, len(table.time))
            now = getattr(truth, name) * (1 - truth.lift_loss) + truth.wind_u_step + truth.wind_v_step
            delays.append((step - 1 - _CHANGE_STEP) * PERIOD)
            errors.append(getattr(estimator.estimate.model, name) - now)
        click.echo(
            f"{name}: noticed after {np.median(delays):.1f} s ({min(delays):.1f} to {max(delays):.1f}), "
            f"then off by {np.mean(errors):+.2f} ± {np.std(errors):.2f}"
        )


def _seconds(work: Callable[[], object]) -> float:
    work()
    start = time.process_time()
    work()
    return time.process_time() - start


def _bare(table: FlightTable) -> None:
    fit_axes(sample([table], TEMPEST), TEMPEST)


def _by_scipy(table: FlightTable) -> None:
    """Whitened one-step errors through the compiled physics, given to SciPy. It is told the latency."""
    vehicle = parameter_vector(TEMPEST)

    def errors(constants: np.ndarray) -> np.ndarray:
        vehicle[: len(CONSTANTS)] = constants[:-1]
        error = (table.observations - predict(vehicle, table.observations, table.actions, PERIOD, 1))[
            :, [0, 1, 2, 6, 7, 8]
        ]
        return (error[1:] - constants[-1] * error[:-1]).ravel()

    least_squares(errors, [*(1.2 * vehicle[: len(CONSTANTS)]), 0.5], x_scale="jac")


def speed(count: int, seed: int) -> None:
    """CPU time of a fit and of a tick."""
    for seconds in (60, 600, 6000):
        table = next(flights(TEMPEST, 1, seconds, DEFAULT_SIZE, seed))[1]
        whole, bare, rival = (_seconds(partial(method, table)) for method in (fit, _bare, _by_scipy))
        click.echo(f"{seconds} s: all of fit {whole:.3f} s, its first step {bare:.3f} s, SciPy {rival:.3f} s")
    for estimator in (WindEstimator(), ModelEstimator()):
        ticks = []
        for step in range(6000):
            start = time.perf_counter()
            estimator.update(table.observations[step], table.actions[step])
            ticks.append((time.perf_counter() - start) * 1e6)
        middle, slow = np.quantile(ticks, [0.5, 0.99])
        click.echo(
            f"{type(estimator).__name__}.update: median {middle:.1f} µs, 99th percentile {slow:.1f} µs"
        )


STUDIES = {
    study.__name__.replace("_", "-"): study for study in (coverage, round_trip, in_flight, changes, speed)
}


@click.command()
@click.argument("study", type=click.Choice(list(STUDIES)))
@click.option("--count", default=200, show_default=True, help="Vehicles; round-trip takes a tenth of them.")
@click.option("--seed", default=1, show_default=True)
def main(study: str, count: int, seed: int) -> None:
    STUDIES[study](count, seed)


if __name__ == "__main__":
    main()
