"""`hilkit evolve`."""

import secrets
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from hilkit.cli import options
from hilkit.cli.output import announce_compiling, finish, note, progress
from hilkit.cli.stopping import stopped_by_signals
from hilkit.errors import InputError
from hilkit.files import check_writable, unused_path

if TYPE_CHECKING:
    from hilkit.evolve.run import Evolution, Progress


_SCORE_KEYS = ("episodes", "crashes", "mean_return", "std_return", "crash_rate_bound")


def _choice(name: str, choices: str, text: str, default: str | None = None) -> Any:
    kind = click.Choice(choices.split(), case_sensitive=False)
    return click.option(name, type=kind, default=default, show_default=True, help=text)


def _count(name: str, text: str, default: int | None = None) -> Any:
    return click.option(name, type=int, metavar="N", default=default, show_default=True, help=text)


@click.command()
@click.option(
    "-o", "--output", type=options.FILE, required=True, metavar="POLICY.onnx", help="Where to save it."
)
@options.wind
@options.vehicle
@options.conditions
@options.latency
@_choice("--method", "cma steady-state eant", "CMA-ES, the paper's GA, or evolving topologies.", "cma")
@click.option(
    "--start",
    metavar="lqg|baseline|zero|POLICY",
    help="What to start from: lqg by default, but baseline for steady-state and the first three networks.",
)
@_choice(
    "--network",
    "linear single-layer expert dense recurrent",
    "By default the start's own. dense and recurrent add a hidden layer to the start.",
)
@_count("--hidden", "Units of that layer.", 8)
@_count("--evaluations", "Candidates to score; for steady-state, the most in each run.")
@_count("--population", "Candidates in a generation.")
@_count("--episodes", "Episodes that score each candidate.")
@_count("--steps", "Steps in each of those.")
@_count("--runs", "Independent runs of steady-state, of which the best is kept.", 32)
@_count("--final-episodes", "Unseen episodes for the final score.", 1000)
@click.option(
    "--checkpoint",
    type=options.FILE,
    metavar="FILE",
    help="Save the search here, and resume it if it exists. By default a temporary POLICY.checkpoint.json.",
)
@click.option("--plot", type=options.FILE, metavar="FILE", help="The learning curve; by default POLICY.png.")
@click.option("--no-plot", is_flag=True, help="Draw no learning curve.")
@options.seed
@options.threads
@options.as_json
def command(
    output: Path,
    wind: tuple[float, float] | None,
    vehicle: Path | None,
    conditions: str,
    latency: float | None,
    start: str | None,
    checkpoint: Path | None,
    plot: Path | None,
    no_plot: bool,
    seed: int | None,
    threads: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Evolve a policy for one wind, for all winds within ±5 m/s (the default), or for a vehicle file.

    Ctrl-C saves the best policy so far. After that or a kill, the same command goes on where it stopped.
    """
    from hilkit.evolve.checkpoint import saved_seed
    from hilkit.evolve.plan import STARTS, Plan
    from hilkit.evolve.run import evolve
    from hilkit.policy.policy import load_policy
    from hilkit.sim.conditions import choose_conditions
    from hilkit.sim.vehicle_file import load_vehicle

    began = time.monotonic()
    _refuse_idle_options(settings["method"], settings["network"])
    check_writable(output)
    saved = checkpoint or output.with_suffix(".checkpoint.json")
    plot = None if no_plot else plot or unused_path(output.with_suffix(".png"))
    _check_paths(output, saved, plot, vehicle, None if start is None or start in STARTS else Path(start))
    model = choose_conditions(conditions, load_vehicle(vehicle) if vehicle else None, wind, latency)
    if vehicle and conditions == "rough":
        model = replace(model, name=f"{model.name}, rough")
    if seed is None:
        seed = saved_seed(saved) if saved.exists() else secrets.randbelow(10**6)
    plan = Plan(
        start=start if start in (*STARTS, None) else load_policy(start or "").network, seed=seed, **settings
    )

    announce_compiling()
    with stopped_by_signals() as interrupted, progress("Evolving") as update:

        def watch(now: "Progress") -> bool:
            update(now.share, f"best return {now.best:,.1f}")
            return interrupted.is_set()

        evolution = evolve(model, plan, threads=threads, checkpoint=saved, watch=watch)
    evolution.policy(output.stem).save(output)
    if plot:
        from hilkit.report.curves import save_learning_curve

        save_learning_curve(evolution, plot)
    if evolution.finished and not checkpoint:
        saved.unlink(missing_ok=True)
    _conclude(evolution, output, plot, saved, time.monotonic() - began, as_json)


def _refuse_idle_options(method: str, network: str | None) -> None:
    source = click.get_current_context().get_parameter_source
    if source("hidden") != ParameterSource.DEFAULT and network not in ("dense", "recurrent"):
        raise InputError("--hidden needs --network dense or recurrent")
    if source("runs") != ParameterSource.DEFAULT and method != "steady-state":
        raise InputError("--runs needs --method steady-state")


def _check_paths(output: Path, checkpoint: Path, plot: Path | None, *inputs: Path | None) -> None:
    """An input that was also the output would change at Ctrl-C, and the run could not be resumed."""
    check_writable(checkpoint)
    if plot:
        from hilkit.report.curves import check_plot_path

        check_plot_path(plot)
    paths = [path.resolve() for path in (output, checkpoint, plot, *inputs) if path]
    if len(set(paths)) < len(paths):
        raise InputError("the output, checkpoint, plot, vehicle and start must be different files")


def _conclude(
    evolution: "Evolution", output: Path, plot: Path | None, checkpoint: Path, seconds: float, as_json: bool
) -> None:
    first, last, score, floor = evolution.curve[0], evolution.curve[-1], evolution.score, evolution.floor
    weights = int((evolution.network.weights != 0).sum())
    lines = [f"Resumed from {checkpoint} at {evolution.resumed_at:,} evaluations."] * bool(
        evolution.resumed_at
    )
    lines.append(f"{evolution.method}: {seconds:.1f} s")
    unbeaten = "; nothing beat the start, so that is the policy" * (last.best == first.best)
    lines.append(f"Validation return {first.best:,.1f} at the start, {last.best:,.1f} at the end{unbeaten}.")
    if score:
        lines.append(
            f"On {score.episodes:,} unseen episodes: mean return {score.mean_return:,.1f}, "
            f"standard deviation {score.std_return:,.1f}, {score.crashes:,} crashed."
        )
    if score and floor and not score.crashes:
        ratio = -score.mean_return / floor
        lines.append(f"The floor is {-floor:,.1f}; the policy costs {ratio:,.3f} times as much.")
    for test in evolution.passed:
        least, most = (f"{1000 * latency:.0f}" for latency in (test.min_latency, test.max_latency))
        span = least if least == most else f"{least}-{most}"
        other = "Less or more" if test.min_latency else "More"
        lines.append(f"It was tested with {span} ms of latency. {other} can crash it.")
    lines.append(f"Saved {output} ({weights} weights)" + (f" and {plot}." if plot else "."))
    result = {
        "policy": output,
        "plot": plot,
        "method": evolution.plan.method,
        "seed": evolution.plan.seed,
        "weights": weights,
        "evaluations": last.evaluations,
        "resumed_at": evolution.resumed_at,
        "finished": evolution.finished,
        "seconds": seconds,
        **{key: getattr(score, key, None) for key in _SCORE_KEYS},
        "floor_cost": floor,
        "curve": [review._asdict() for review in evolution.curve],
    }
    finish("\n".join(lines), result, as_json)
    if not evolution.finished:
        note(f"Stopped early. The same command goes on from {checkpoint}.")
        raise click.Abort
    if score and score.crashes:
        note(f"hilkit: the policy crashed in {score.crashes:,} of {score.episodes:,} episodes: do not fly it")
        raise click.exceptions.Exit(1)
