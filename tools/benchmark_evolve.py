"""Measures the searches, and the shipped policies against the floor and under latency. Prints Markdown.

python -m tools.benchmark_evolve [searches] [precise] [latency]
"""

import sys
import time
from pathlib import Path

import numpy as np

from hilkit.evolve.floor import mean_floor
from hilkit.evolve.lqg import design_lqg
from hilkit.evolve.plan import Plan
from hilkit.evolve.run import evolve
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes
from hilkit.sim.evaluate import evaluate
from hilkit.sim.rollout import rollout
from hilkit.sim.vehicle import TEMPEST, VehicleModel
from hilkit.state import Array

FLOORS = np.loadtxt(Path(__file__).parents[1] / "tests/data/tempest/floor.csv", delimiter=",", skiprows=1)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def wind(north: float, east: float) -> VehicleModel:
    return TEMPEST.fixing(wind_u=north, wind_v=east)


def in_winds(winds: Array, seed: int) -> Array:
    episodes = draw_episodes(TEMPEST, len(winds), seed)
    episodes["wind_u"], episodes["wind_v"] = winds[:, 0], winds[:, 1]
    return episodes


def searches() -> None:
    cases = {
        "`--wind 3,-2`": (wind(3, -2), Plan()),
        "`--wind -5,5`": (wind(-5, 5), Plan()),
        "`--wind 3,-2 --start baseline`": (wind(3, -2), Plan(start="baseline")),
        "`--wind 3,-2 --method steady-state`": (wind(3, -2), Plan("steady-state")),
        "none (all winds)": (BENCHMARK, Plan()),
        "`--conditions rough`": (ROUGH, Plan()),
    }
    evolve(TEMPEST, Plan(evaluations=1))  # loads the compiled code
    header("options", "CPU seconds", "cost", "floor", "crashes", "LQG: cost", "LQG: ms")
    for options, (model, plan) in cases.items():
        began = time.process_time()
        evolution = evolve(model, plan, threads=1)
        evolved = time.process_time()
        seed = design_lqg(model)
        milliseconds = 1000 * (time.process_time() - evolved)
        # Winds differ more in cost than these policies do, so both fly the same episodes.
        score, floor = evaluate(evolution.network, model), mean_floor(draw_episodes(model, 1000, 0))
        costs = (f"{-score.mean_return:.1f}", f"{floor:.1f}")
        alone = (f"{-evaluate(seed, model).mean_return:,.1f}", f"{milliseconds:.0f}")
        row(options, f"{evolved - began:.1f}", *costs, score.crashes, *alone)


def precise() -> None:
    cost = -rollout(load_policy("precise").network, in_winds(np.tile(FLOORS, (100, 1)), 1)).returns.mean()
    header("precise", "floor", "excess")
    row(f"{cost:.2f}", f"{FLOORS[:, 2].mean():.2f}", f"{cost / FLOORS[:, 2].mean() - 1:.2%}")


def latency() -> None:
    cases = (("precise", BENCHMARK), ("robust", BENCHMARK), ("robust", ROUGH))
    header("latency, ms", *(f"`{name}`, {model.name}" for name, model in cases))
    for milliseconds in (0, 20, 50, 70, 100, 150, 200, 250, 300):
        scores = [
            evaluate(load_policy(name), model.fixing(latency=milliseconds / 1000)) for name, model in cases
        ]
        cells = (
            f"{s.crashes / s.episodes:.1%} crash" if s.crashes else f"{s.mean_return:,.0f}" for s in scores
        )
        row(milliseconds, *cells)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (searches, precise, latency)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
