"""`hilkit evaluate`."""

from contextlib import suppress
from pathlib import Path

import click

from hilkit.cli import options, output

_FLOOR_EPISODES = 50_000  # of the flown episodes; more would not change its first four digits


@click.command()
@click.argument("policy")
@options.wind
@options.conditions
@options.vehicle
@options.latency
@click.option("--episodes", type=int, default=1000, show_default=True, help="Of ten minutes each.")
@options.seed
@options.threads
@options.as_json
def command(
    policy: str,
    wind: tuple[float, float] | None,
    conditions: str,
    vehicle: Path | None,
    latency: float | None,
    episodes: int,
    seed: int | None,
    threads: int | None,
    as_json: bool,
) -> None:
    """Score POLICY, a shipped name or an ONNX file, over many simulated episodes, without the guard.

    Without --wind or --vehicle, each episode draws its wind from ±5 m/s. The seed is 0 by default.
    """
    from hilkit.evolve.floor import mean_floor
    from hilkit.policy.policy import load_policy
    from hilkit.sim.conditions import choose_conditions, draw_episodes
    from hilkit.sim.evaluate import Evaluation, evaluate_in_batches
    from hilkit.sim.rollout import joined
    from hilkit.sim.vehicle_file import load_vehicle

    output.announce_compiling()
    model = choose_conditions(conditions, load_vehicle(vehicle) if vehicle else None, wind, latency)
    loaded, parts, done = load_policy(policy), [], 0
    with suppress(KeyboardInterrupt), output.progress("Evaluating") as update:
        for part in evaluate_in_batches(loaded, model, episodes, seed or 0, threads=threads):
            parts.append(part)
            done += len(part.returns)
            update(done / episodes)
    if not parts:
        raise click.Abort
    result = Evaluation(joined(parts))
    floor = mean_floor(draw_episodes(model, min(result.episodes, _FLOOR_EPISODES), seed or 0))

    place = f" in wind {wind[0]:g},{wind[1]:g}" if wind else ""
    place += "" if latency is None else f" with {1000 * latency:g} ms of latency"
    place += ", roughened" if vehicle and conditions == "rough" else ""
    rows = {
        "Policy": f"{loaded.name} on {model.name}{place}",
        "Episodes": f"{result.episodes:,}" + " (interrupted)" * (result.episodes < episodes),
        "Return": f"{result.mean_return:.1f} +-{result.mean_error:.1f} (95%); "
        f"median {result.median_return:.1f}, standard deviation {result.std_return:.1f}",
        "Floor": f"{-floor:.1f}; the policy costs {-result.mean_return / floor:,.3f} times as much"
        if floor
        else "",
        "Crashes": f"{result.crashes:,}; with 95% confidence the rate is below {result.crash_rate_bound:.2g}",
    }
    keys = (
        "episodes",
        "crashes",
        "mean_return",
        "std_return",
        "median_return",
        "mean_error",
        "crash_rate_bound",
    )
    facts = {"policy": loaded.name, **{key: getattr(result, key) for key in keys}, "floor_cost": floor}
    output.finish("\n".join(f"{name:10}{text}" for name, text in rows.items() if text), facts, as_json)
