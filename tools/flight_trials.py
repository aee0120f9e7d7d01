"""Mass trials of the guard and the on-board learner: `python -m tools.flight_trials STUDY`."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from hilkit.evolve.floor import floor_costs
from hilkit.flight.adapt import Adaptation
from hilkit.flight.pilot import Setup
from hilkit.flight.trials import Trial, TrialResult, run_trials
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.conditions import BENCHMARK, ROUGH, draw_episodes
from hilkit.sim.rollout import on_threads, rollout
from hilkit.state import Array
from tools.hostile import KINDS, hostile_network

FLOORS = Path(__file__).parents[1] / "tests/data/tempest/floor.csv"


def _setup(policy: str = "robust", adapt: str = "off") -> Setup:
    return Setup(load_policy(policy), load_policy("robust"), Adaptation(adapt).strategy())


def _tally(results: list[TrialResult]) -> str:
    kinds = Counter(kind for result in results for _, kind, _ in result.events)
    counts = ", ".join(f"{kinds[kind]} {kind}s" for kind in ("swap", "rollback", "change"))
    interventions = sum(result.interventions for result in results)
    return f"{sum(result.crashed for result in results)} crashes, {interventions} interventions, {counts}"


def first_flight(count: int, seed: int) -> None:
    """The first ten minutes in an unknown wind, against the floor."""
    table = np.loadtxt(FLOORS, delimiter=",", skiprows=1)[:count]
    episodes = draw_episodes(BENCHMARK, len(table), seed)
    episodes["wind_u"], episodes["wind_v"] = table[:, 0], table[:, 1]
    for adapt in ("complete", "wind", "select", "off"):
        results = run_trials(episodes, _setup(adapt=adapt))
        ratio = np.mean([result.costs.sum() for result in results]) / table[:, 2].mean()
        first = [next((s for s, kind, _ in r.events if kind == "swap"), np.inf) / 10 for r in results]
        swap = f"first swap at {np.median(first):g} s (latest {max(first):g})"
        click.echo(f"{adapt}: {ratio:.3f} times the floor; {swap}; {_tally(results)}")


def rough(count: int, seed: int) -> None:
    """The fourth and fifth minute on rough vehicles, against robust in the same gusts."""
    episodes = draw_episodes(ROUGH, count, seed)
    plain = run_trials(episodes, _setup(), 3000)
    for adapt in ("complete", "wind"):
        results = run_trials(episodes, _setup(adapt=adapt), 3000)
        gains = [1 - a.costs[1800:].sum() / b.costs[1800:].sum() for a, b in zip(results, plain, strict=True)]
        click.echo(f"{adapt}: {np.median(gains):.1%} cheaper (worst {min(gains):.1%}); {_tally(results)}")


def _wind_steps(episodes: Array, generator: np.random.Generator) -> None:
    """Steps of 5 m/s in random directions that stay within ±5 m/s on each axis."""
    for episode in episodes:
        while True:
            angle = generator.uniform(0, 2 * np.pi)
            episode["wind_u_step"], episode["wind_v_step"] = 5 * np.cos(angle), 5 * np.sin(angle)
            if all(abs(episode[name] + episode[f"{name}_step"]) <= 5 for name in ("wind_u", "wind_v")):
                break


def changes(count: int, seed: int) -> None:
    """The minute that starts 60 s after a change, against the floor of the changed vehicle and against a
    flight that had the changed vehicle from the start, in the same gusts."""
    for model, change in ((m, c) for m in (BENCHMARK, ROUGH) for c in ("wind step", "loss of lift")):
        episodes = draw_episodes(model, count, seed)
        after = episodes.copy()
        if change == "wind step":
            _wind_steps(episodes, np.random.default_rng(seed))
            after["wind_u"] += episodes["wind_u_step"]
            after["wind_v"] += episodes["wind_v_step"]
        else:
            episodes["lift_loss"] = 0.2
            after["collective_gain"] *= 0.8
        episodes["wind_step_time"] = episodes["lift_loss_time"] = 90.0
        results, best = (run_trials(table, _setup(adapt="complete"), 2100) for table in (episodes, after))
        costs, bests = (np.array([r.costs[1500:].sum() for r in flights]) for flights in (results, best))
        click.echo(
            f"{model.name}, {change}: median {np.median(costs / bests):.3f} times the best, "
            f"{np.mean(costs <= 1.2 * bests):.0%} within 20%; "
            f"{np.median(costs / floor_costs(after, 600)):.3f} times the floor; {_tally(results)}"
        )


def hostile(count: int, seed: int) -> None:
    """Ten seconds of hostile policies on rough vehicles, from the first tick or after 20 s of robust."""
    episodes, robust = draw_episodes(ROUGH, 100 * count, seed), load_policy("robust")

    def fly(index: int) -> tuple[bool, bool]:
        generator, kind = np.random.default_rng([seed, index]), KINDS[index % len(KINDS)]
        network, start = hostile_network(kind, generator), 200 * int(generator.integers(2))
        hang = start + int(generator.integers(50)) if kind == "hanging" else None
        episode = episodes[index : index + 1]
        trial = Trial(episode, Setup(robust, robust), start + 100, hang)
        trial.fly(start)
        trial.pilot.shadow(network, kind)
        trial.pilot.swap(fade=0)
        trial.fly()
        return trial.crashed, bool(rollout(network, episode, steps=100, threads=1).crashed[0])

    crashes = np.array(on_threads(fly, range(len(episodes)), None))
    guarded, unguarded = crashes.sum(axis=0)
    click.echo(f"{len(episodes)} trials: {guarded} crashes, against {unguarded} without the guard")
    for index in np.flatnonzero(crashes[:, 0]):
        click.echo(f"  trial {index}, {KINDS[index % len(KINDS)]}")


def quiet(count: int, seed: int) -> None:
    """Ten-minute flights that the guard should leave alone, and ones that it should save."""
    cases: tuple[tuple[Policy, Array], ...] = (
        (load_policy("robust"), draw_episodes(ROUGH, 10 * count, seed)),
        (load_policy("precise"), draw_episodes(BENCHMARK, 10 * count, seed)),
        (load_policy("precise"), draw_episodes(BENCHMARK.fixing(latency=0.2), count, seed)),
    )
    for policy, episodes in cases:
        results = run_trials(episodes, _setup(policy.name))
        unguarded = rollout(policy.network, episodes).crashed.sum()
        case = f"{policy.name}, up to {1000 * episodes['latency'].max():.0f} ms, {len(episodes)} flights"
        click.echo(f"{case}: {_tally(results)}; {unguarded} crashes unguarded")


STUDIES: dict[str, Callable[[int, int], None]] = {
    study.__name__.replace("_", "-"): study for study in (first_flight, rough, changes, hostile, quiet)
}


@click.command()
@click.argument("studies", nargs=-1, type=click.Choice(list(STUDIES)))
@click.option("--count", default=100, help="Flights a case. The guard's studies fly 10 or 100 times as many.")
@click.option("--seed", default=2027)
def main(studies: tuple[str, ...], count: int, seed: int) -> None:
    for name in studies or STUDIES:
        click.echo(f"{name}:")
        STUDIES[name](count, seed)


if __name__ == "__main__":
    main()
