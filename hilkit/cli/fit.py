"""`hilkit fit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hilkit.cli import log_options, options, output
from hilkit.errors import InputError, RunError

if TYPE_CHECKING:
    from hilkit.identify.result import Fit
    from hilkit.logs.table import FlightTable


def _by_paper(
    tables: list["FlightTable"],
    kind: str,
    method: str,
    policies: tuple[str, ...],
    seed: int | None,
    **given: Any,
) -> "Fit":
    import numpy as np

    from hilkit.evolve.steady_state import SteadyState
    from hilkit.identify.paper import fit_as_paper
    from hilkit.policy.policy import load_policy

    generator, networks = np.random.default_rng(seed or 0), [load_policy(name).network for name in policies]
    with output.progress("Fitting") as progress:
        return fit_as_paper(
            tables,
            kind,
            method,
            search=lambda prototype, runs: SteadyState(prototype, runs, generator),
            policies=networks,
            progress=progress,
            **given,
        )


def _read(logs: tuple[Path, ...], columns: Path | None) -> list["FlightTable"]:
    tables = []
    for number, path in enumerate(logs):
        table = log_options.read(path, columns).table
        if any(path.samefile(earlier) for earlier in logs[:number]):
            raise InputError(f"{path} is named twice, which would make its data count double")
        if table.refusal:
            raise RunError(f"cannot fit {path}: {table.refusal}")
        tables.append(table)
    return tables


@click.command("fit")
@click.argument("logs", nargs=-1, required=True, type=options.FILE, metavar="LOG...")
@click.option(
    "--model",
    "kind",
    type=click.Choice(["complete", "wind"], case_sensitive=False),
    default="complete",
    show_default=True,
    help="Every constant, or only the wind on a known vehicle.",
)
@click.option(
    "--method",
    type=click.Choice(["default", "regression", "one-step", "reward"], case_sensitive=False),
    default="default",
    help="The last three are the paper's, for comparison; they are biased under feedback.",
)
@click.option(
    "--window",
    "windows",
    type=options.Numbers("start,end", "30,90"),
    multiple=True,
    help="Use only this stretch, in seconds on the log's clock. May be repeated.",
)
@click.option(
    "--policy",
    "policies",
    metavar="NAME|FILE",
    multiple=True,
    help="For --method reward: the policy that flew, once for all logs or once for each.",
)
@options.vehicle
@log_options.columns
@options.seed
@click.option(
    "-o", "--output", "out", type=options.FILE, metavar="VEHICLE.toml", help="Write the vehicle file."
)
@options.as_json
def command(
    logs: tuple[Path, ...],
    kind: str,
    method: str,
    windows: tuple[tuple[float, float], ...],
    policies: tuple[str, ...],
    vehicle: Path | None,
    columns: Path | None,
    seed: int | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Fit a wind or vehicle model to flight logs.

    Several logs are pooled into one vehicle, and each may have had its own wind. What the data cannot
    identify is taken from the Tempest, or from --vehicle, and is marked as assumed.
    """
    from hilkit.identify.fit import fit
    from hilkit.identify.summary import summary
    from hilkit.sim.vehicle import TEMPEST
    from hilkit.sim.vehicle_file import load_vehicle, save_vehicle

    if bool(policies) != (method == "reward"):
        raise InputError("--method reward needs --policy, the policy that flew, and no other method takes it")
    if out:
        for log in logs:
            log_options.check_output(out, log)
    output.announce_compiling()
    given: dict[str, Any] = {"reference": load_vehicle(vehicle) if vehicle else TEMPEST, "windows": windows}
    tables = _read(logs, columns)
    if method == "default":
        result = fit(tables, kind, **given)
    else:
        result = _by_paper(tables, kind, method, policies, seed, **given)

    read_notes = [
        f"{path.name}: {note}" if len(logs) > 1 else note
        for path, table in zip(logs, tables, strict=True)
        for note in table.notes
    ]
    result = replace(result, notes=(*read_notes, *result.notes))
    text = log_options.printable(summary(result))
    if out:
        notes = [f"Logs: {', '.join(path.name for path in logs)}", *text.splitlines()]
        save_vehicle(replace(result.model, name=out.stem), out, notes)
        text += f"\nWrote {out}"
    output.finish(text, {**result.as_dict(), "output": out}, as_json)
