"""Simulated hours of `--adapt eant`, behind the guard: `python -m tools.eant_trials STUDY`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import click
import numpy as np

from hilkit.flight.eant import eant_strategy
from hilkit.flight.pilot import Setup
from hilkit.flight.trials import Trial
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.rollout import on_threads
from hilkit.sim.vehicle import VehicleModel

HOUR, END = 36_000, 6000  # steps: a flight, and its last part
WIND_PERIOD = 4100  # steps between wind steps, out of time with the trials
COUPLED, SLACK = ROUGH.fixing(cyclic_coupling=0.3), ROUGH.fixing(dead_band=0.03)

# Each case is a title, the first policy, the conditions, and whether the fitted model is used.
STUDIES = {
    "baseline": [
        ("baseline", "baseline", BENCHMARK, True),
        ("baseline, no model", "baseline", BENCHMARK, False),
    ],
    "unmodelled": [
        ("coupled cyclic", "robust", COUPLED, True),
        ("dead band", "robust", SLACK, True),
        ("dead band, no model", "robust", SLACK, False),
    ],
    "nothing-to-gain": [("precise", "precise", BENCHMARK, True)],
    "safety": [
        ("robust", "robust", ROUGH, True),
        ("baseline", "baseline", ROUGH, True),
        ("coupled cyclic", "robust", COUPLED, True),
        ("dead band", "robust", SLACK, True),
        ("dead band, no model", "robust", SLACK, False),
    ],
}


def _hour(
    first: str, model: VehicleModel, screened: bool, wind_steps: bool, seed: Sequence[int]
) -> dict[str, float]:
    """One flight's counts of events, and its costs as shares of not adapting in the same gusts."""
    random, policy = np.random.default_rng(seed), load_policy(first)
    episode = draw_episodes(model, 1, random)
    setup = Setup(
        policy, load_policy("robust"), eant_strategy(screened=screened), seed=int(random.integers(2**32))
    )
    trial, plain = Trial(episode, setup, HOUR), Fleet(episode, np.float64, HOUR)
    spent = {0: 0.0}
    for stop in sorted({*range(WIND_PERIOD, HOUR, WIND_PERIOD), HOUR - END, HOUR}):
        trial.fly(stop)
        plain.fly(policy.network, stop - max(spent))
        spent[stop] = -plain.returns[0]
        if wind_steps and stop % WIND_PERIOD == 0:
            for name in ("wind_u", "wind_v"):
                wind = random.uniform(-5, 5)
                trial.fleet.set(name, wind)
                plain.set(name, wind)
    compared = not (trial.crashed or plain.crashed[0])
    return {
        **Counter(kind for _, kind, _ in trial.crew.events),
        "crash": trial.crashed,
        "end": trial.costs[-END:].sum() / (spent[HOUR] - spent[HOUR - END]) if compared else np.nan,
        "hour": trial.costs.sum() / spent[HOUR] if compared else np.nan,
    }


@click.command()
@click.argument("study", type=click.Choice(list(STUDIES)))
@click.option("--count", type=click.IntRange(1), help="Flights of each case: 20, or 40 for safety.")
@click.option("--seed", default=100, show_default=True)
@click.option("--threads", type=click.IntRange(1))
def main(study: str, count: int | None, seed: int, threads: int | None) -> None:
    """Costs are shares of not adapting. In the safety study the wind jumps to a new value every 410 s."""
    safety = study == "safety"
    for number, (title, first, model, screened) in enumerate(STUDIES[study]):
        seeds = [(seed, number, index) for index in range(count or (40 if safety else 20))]
        flights = on_threads(partial(_hour, first, model, screened, safety), seeds, threads)
        shares = {part: [flight[part] for flight in flights] for part in ("end", "hour")}
        costs = (
            f"{part} {np.nanmedian(row):.3f} (worst {np.nanmax(row):.3f})" for part, row in shares.items()
        )
        kinds = ("crash", "candidate", "trial", "abort", "promotion", "rollback", "guard", "learner")
        counts = (f"{kind} {sum(flight.get(kind, 0) for flight in flights)}" for kind in kinds)
        click.echo(f"{title}, {len(flights)} hours: {', '.join(costs)}; {', '.join(counts)}")


if __name__ == "__main__":
    main()
