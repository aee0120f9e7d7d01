"""Make the shipped policies again, and test them on seeds that evolution never flew.

python tools/evolve_shipped.py [baseline] [robust] [precise] [--into FOLDER] [--effort SHARE]
"""

import argparse
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hilkit.cli.output import progress
from hilkit.evolve.cascade import cascade_prototype
from hilkit.evolve.lqg import lqg_prototype
from hilkit.evolve.objective import Objective, Trial
from hilkit.evolve.plan import Plan
from hilkit.evolve.run import evolve
from hilkit.evolve.scheduling import with_products
from hilkit.evolve.upsets import Upsets, draw_upsets, recover
from hilkit.policy.baseline import baseline_network
from hilkit.policy.info import Passed, PolicyInfo
from hilkit.policy.network import Network
from hilkit.policy.policy import SHIPPED_FOLDER, Policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes, with_model_error
from hilkit.sim.rollout import rollout
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import Array

TEST_EPISODES = 100_000
TEST_SEED = 2009
RECOVERY_STEPS = 80
# Leaning costs lift, and turning the nose turns the airspeed with it.
PRODUCTS = {"collective": [("qx", "qx"), ("p", "v")], "rudder": [("qx", "u"), ("qy", "v")]}

# Well beyond rough, so that rough's worst corner is still far from a crash.
HARSH = with_model_error(ROUGH, 0.25).varying(
    latency=(0.0, 0.33),
    aileron_offset=(-0.06, 0.06),
    elevator_offset=(-0.06, 0.06),
    rudder_offset=(-0.06, 0.06),
    collective_offset=(-0.08, 0.08),
    cyclic_coupling=(-0.15, 0.15),
    wind_u_step=(-5.0, 5.0),
    wind_v_step=(-5.0, 5.0),
    wind_step_time=(5.0, 15.0),
    lift_loss=(0.0, 0.25),
    lift_loss_time=(5.0, 15.0),
)


def harsh_episodes(count: int, generator: np.random.Generator) -> Array:
    episodes = draw_episodes(HARSH, count, generator)
    for wind in ("wind_u", "wind_v"):
        episodes[f"{wind}_step"] = (episodes[wind] + episodes[f"{wind}_step"]).clip(-5, 5) - episodes[wind]
    quickness = 2 ** generator.uniform(-0.7, 1.0, count)  # as when an autopilot's rate loop lies in between
    for name in ("p_drag", "q_drag", "r_drag", "aileron_gain", "elevator_gain", "rudder_gain"):
        episodes[name] *= quickness
    return episodes


@dataclass(frozen=True, eq=False)
class Ordeal(Trial):
    benchmark: Trial
    harsh: Array
    upset: Array
    upsets: Upsets


class FallbackObjective(Objective):
    """The cost in rough conditions, times factors for the benchmark, harsh conditions and upsets."""

    def draw(self, count: int, generator: np.random.Generator) -> Ordeal:
        rough = super().draw(count, generator)
        benchmark = Objective(BENCHMARK).draw(count // 4, generator)
        upset = super().draw(2 * count, generator).episodes
        harsh = harsh_episodes(count, generator)
        return Ordeal(rough.episodes, rough.emphasis, benchmark, harsh, upset, draw_upsets(upset, generator))

    def costs(self, network: Network, trial: Trial, weights: Array | None = None) -> Array:
        assert isinstance(trial, Ordeal)
        rows = network.weights[None] if weights is None else weights
        harsh = replace(self, steps=300).episode_costs(
            network, np.tile(trial.harsh, len(rows)), np.repeat(rows, len(trial.harsh), axis=0)
        )
        recoveries = recover(
            network,
            np.tile(trial.upset, len(rows)),
            Upsets(*(np.tile(part, (len(rows), 1)) for part in trial.upsets)),
            RECOVERY_STEPS,
            np.repeat(rows, len(trial.upset), axis=0),
        )
        return (
            super().costs(network, trial, rows)
            * super().costs(network, trial.benchmark, rows)
            * np.exp(0.5 * np.log(harsh).reshape(len(rows), -1).mean(axis=1))
            * np.exp(
                (0.3 * np.log1p(recoveries.costs) + 8 * recoveries.crashed)
                .reshape(len(rows), -1)
                .mean(axis=1)
            )
        )


class Made(NamedTuple):
    network: Network
    method: str


def run(title: str, model: VehicleModel, plan: Plan, objective: type[Objective] = Objective) -> Made:
    with progress(title) as update:
        evolution = evolve(model, plan, objective=objective, watch=lambda now: update(now.share))
    return Made(evolution.network, evolution.method.replace("a given network", title))


def copy_baseline(effort: float) -> Made:
    return Made(baseline_network(), "the linear controller of the 2008 RL Competition")


def evolve_robust(effort: float) -> Made:
    plan = Plan(
        start=cascade_prototype(),
        evaluations=round(40_000 * effort),
        population=48,
        episodes=32,
        steps=500,
        validation_episodes=512,
        final_episodes=0,
    )
    return run("a clipped cascade", ROUGH, plan, FallbackObjective)


def evolve_precise(effort: float) -> Made:
    plan = Plan(
        start=with_products(lqg_prototype(BENCHMARK, trim_seconds=200, caution=0), PRODUCTS),
        evaluations=round(40_000 * effort),
        population=48,
        episodes=64,
        steps=600,
        validation_episodes=512,
        final_episodes=0,
    )
    return run("a scheduled LQG", BENCHMARK, plan)


def passed(network: Network, model: VehicleModel, count: int) -> Passed:
    returns, _, crashed = rollout(network, draw_episodes(model, count, TEST_SEED))
    print(f"  {model.name}: {returns.mean():.1f} on average, {crashed.sum()} crashes in {count:,} episodes")
    if crashed.any():
        sys.exit("a policy that crashed is not saved")
    return Passed(model.name, model.span("latency")[1], count, round(float(returns.mean()), 1))


DELAYED = replace(BENCHMARK.varying(latency=(0.0, 0.2)), name="benchmark with latency")
RECIPES = {
    "baseline": (copy_baseline, (DELAYED,)),
    "robust": (evolve_robust, (ROUGH, BENCHMARK)),
    "precise": (evolve_precise, (BENCHMARK,)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all by default")
    parser.add_argument("--into", type=Path, default=SHIPPED_FOLDER, help="the shipped policies' by default")
    parser.add_argument("--effort", type=float, default=1.0, help="the share of the search and tests to run")
    options = parser.parse_args()
    if not 0.001 <= options.effort <= 100:
        parser.error("the effort must be from 0.001 to 100")
    if set(options.names) - set(RECIPES):
        parser.error(f"the policies are {', '.join(RECIPES)}")
    for name in options.names or RECIPES:
        recipe, conditions = RECIPES[name]
        network, method = recipe(options.effort)
        written = Policy.from_network(network, name).network  # test what the file will hold
        print(f"{name}: {len(written.weights)} weights")
        tests = tuple(passed(written, model, round(TEST_EPISODES * options.effort)) for model in conditions)
        Policy.from_network(network, name, PolicyInfo(method, tests)).save(options.into / f"{name}.onnx")


if __name__ == "__main__":
    main()
