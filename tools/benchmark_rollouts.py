"""The same rollouts in hilkit and in JAX, in one run: `python -m tools.benchmark_rollouts`. Linux only."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np

from hilkit.policy.baseline import baseline_network
from hilkit.sim.conditions import BENCHMARK, draw_episodes
from hilkit.sim.rollout import rollout
from hilkit.state import Array

BATCHES = (256, 1024, 4096, 16384)  # each side is credited with its best


def best_rate(count: int, work: Callable[[], Any], repeats: int = 3) -> float:
    """Episodes a second, after a first call that compiles."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return count / min(seconds[1:])


def _table(count: int, shared: bool) -> Array:
    episodes = draw_episodes(BENCHMARK, count, 0)
    if shared:
        episodes["seed"] = 0
    return episodes


def _against_jax(shared: bool) -> None:
    import jax

    from tools.jax_rollout import baseline_returns

    def in_jax(episodes: Array) -> Array:
        wind = np.array([episodes["wind_u"], episodes["wind_v"]], np.float32)
        return np.asarray(baseline_returns(jax.random.key(0), wind, shared))

    def in_hilkit(episodes: Array) -> Array:
        return rollout(baseline_network(), episodes, threads=1).returns

    tables = [_table(count, shared) for count in BATCHES]
    np.testing.assert_allclose(in_jax(tables[0]).mean(), in_hilkit(tables[0]).mean(), rtol=0.03)
    ours, theirs = (
        np.array([best_rate(len(table), partial(fly, table), 2) for table in tables])
        for fly in (in_hilkit, in_jax)
    )
    click.echo(f"{'shared' if shared else 'separate'} gusts, episodes a second on one core:")
    for count, our_rate, their_rate in zip(BATCHES, ours, theirs, strict=True):
        rates = f"hilkit {our_rate:7.0f}, JAX {their_rate:6.0f}"
        click.echo(f"  batch {count:6}: {rates}, {our_rate / their_rate:.1f} times")
    click.echo(f"  best against best: {ours.max() / theirs.max():.1f} times")


def _through_gymnasium() -> None:
    import gymnasium

    from hilkit.sim.gym import ENVIRONMENT

    for count in (1, 64, 4096):
        environment: Any = (
            gymnasium.make_vec(ENVIRONMENT, count) if count > 1 else gymnasium.make(ENVIRONMENT)
        )
        action = np.tile(np.array([0, 0, 0, 0.23], np.float32), (count, 1)).squeeze()

        def fly(environment: Any = environment, action: Array = action) -> None:
            environment.reset(seed=0)
            for _ in range(200):
                environment.step(action)

        click.echo(f"Gymnasium, {count} helicopters: {best_rate(200 * count, fly):,.0f} steps a second")


@click.command()
@click.option("--million", is_flag=True, help="Also measure the memory of a million episodes.")
def main(million: bool) -> None:
    if million:
        subprocess.run(
            [sys.executable, "-m", "hilkit", "evaluate", "baseline", "--episodes", "1000000"], check=True
        )
        click.echo(f"peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MB")
    episodes = _table(16384, False)
    one, two = (
        best_rate(16384, partial(rollout, baseline_network(), episodes, threads=n), 5) for n in (1, 2)
    )
    click.echo(f"two threads: {two / one:.2f} times as fast as one")
    _through_gymnasium()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX starts its threads
    _against_jax(shared=True)
    _against_jax(shared=False)


if __name__ == "__main__":
    main()
