"""`hilkit replay`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hilkit.cli import log_options, options, output

if TYPE_CHECKING:
    from hilkit.flight.replay import Replay


@click.command()
@click.argument("path", metavar="LOG", type=options.FILE)
@click.option(
    "--policy", "policy_name", metavar="NAME|FILE", help="Show what this policy would have commanded."
)
@click.option("--csv", type=options.FILE, metavar="FILE", help="Write the aligned flight table here.")
@options.vehicle
@options.speed("max")
@log_options.columns
@options.as_json
def command(
    path: Path,
    policy_name: str | None,
    csv: Path | None,
    vehicle: Path | None,
    speed: float,
    columns: Path | None,
    as_json: bool,
) -> None:
    """Run a flight log through the flight loop and its estimators again.

    A hilkit log is flown with its own policies, and the result is compared with what it recorded.
    The CSV holds no coordinate, date or serial number.
    """
    from hilkit.flight.replay import obstacle, replay
    from hilkit.logs.export import write_csv
    from hilkit.logs.layout import prefixed
    from hilkit.policy.policy import load_policy
    from hilkit.sim.vehicle_file import load_vehicle
    from hilkit.state import ACTIONS

    if csv:
        log_options.check_output(csv, path)
    output.announce_compiling()
    policy = load_policy(policy_name) if policy_name is not None else None
    model = load_vehicle(vehicle) if vehicle else None
    log = log_options.read(path, columns)
    result: dict[str, Any] = {"steps": 0, "wind_estimate": None, "reproduced": None, "csv": csv}
    notes, extra = list(log.table.notes), {}
    if (reason := obstacle(log)) and csv and not policy and len(log.table.time):
        lines = [f"The flight loop was not run: {reason}."]
    else:
        with output.progress("Replaying") as update:
            done = replay(log, policy, model, speed, update)
        lines, notes = _describe(done, policy.name if policy else None, result), [*notes, *done.notes]
        if policy:
            extra = dict(zip(prefixed("proposed", ACTIONS), done.proposed_at(log.table).T, strict=True))
    lines += [f"Note: {note}." for note in notes]
    if csv:
        with output.progress("Writing") as update:
            write_csv(log.table, csv, extra, update)
        lines.append(f"Wrote {len(log.table.time):,} rows to {csv}.")
    output.finish(log_options.printable("\n".join(lines)), result | {"notes": notes}, as_json)


def _describe(done: "Replay", policy: str | None, result: dict[str, Any]) -> list[str]:
    """Lines for the terminal; the same facts go into `result`."""
    import numpy as np

    from hilkit.state import ACTIONS, PERIOD

    summary = done.summary
    stopped = " before it was interrupted" * (summary.ending.reason == "interrupted")
    result.update(steps=done.steps, reproduced=done.reproduced, differences=done.differences)
    result["swaps"] = [{"time": swap.time, "policy": swap.policy} for swap in summary.swaps]
    lines = [f"Replayed {done.steps:,} ticks ({done.steps * PERIOD:.1f} s){stopped}."]
    if len(done.wind):
        wind = done.wind[-1]
        result["wind_estimate"] = [wind["u"], wind["v"]]
        parts = (f"{wind[axis]:.2f} +-{1.96 * wind[f'{axis}_sd']:.2f}" for axis in "uv")
        lines.append(f"Wind: {', '.join(parts)} m/s (95%), from the north and the east.")
    if done.differences:
        sizes = ", ".join(f"{name} {size:.2g}" for name, size in done.differences.items())
        verdict = "Reproduces" if done.reproduced else "Differs from"
        lines.append(f"{verdict} the log; the largest differences: {sizes}.")
    if policy:
        apart = np.ma.masked_invalid(done.proposed - done.ticks.actions)
        figures = {
            "mean": np.ma.masked_invalid(done.proposed).mean(axis=0),
            "logged_mean": np.ma.masked_invalid(done.ticks.actions).mean(axis=0),
            "rms_difference": (apart**2).mean(axis=0) ** 0.5,
            "largest_difference": abs(apart).max(axis=0),
        }
        figures = {name: np.ma.filled(values, np.nan) for name, values in figures.items()}
        result["policy"] = {"name": policy, **figures, "guard_interventions": summary.interventions}
        lines += ["", f"{policy + ' would command':28}" + "".join(f"{name:>12}" for name in ACTIONS)]
        for name, values in figures.items():
            lines.append(f"  {name.replace('_', ' '):26}" + "".join(f"{value:12.4f}" for value in values))
        lines.append(f"The guard would have stepped in {summary.interventions} time(s).")
    return lines
