"""`hilkit report`"""

from pathlib import Path

import click

from hilkit.cli import log_options, options, output


@click.command()
@click.argument("path", metavar="LOG", type=options.FILE)
@click.option(
    "-o",
    "--output",
    "page",
    type=options.FILE,
    metavar="PAGE.html",
    help="By default, a new file in this folder, named after the log.",
)
@click.option(
    "--vehicle",
    type=options.FILE,
    metavar="FILE",
    help="Predict the response with this vehicle file, not with a fit.",
)
@log_options.columns
@options.as_json
def command(path: Path, page: Path | None, vehicle: Path | None, columns: Path | None, as_json: bool) -> None:
    """Write a flight log as one HTML page that needs no other file and no network.

    It shows the path, states, commands, cost, wind and events, and measured against predicted response.
    """
    from hilkit.files import unused_path
    from hilkit.report.flight import write_report
    from hilkit.sim.vehicle_file import load_vehicle

    page = page or unused_path(Path(f"{path.stem}.html"))
    log_options.check_output(page, path)
    output.announce_compiling()
    model = load_vehicle(vehicle) if vehicle else None
    log = log_options.read(path, columns)
    with output.progress("Drawing") as update:
        write_report(log, page, model, update)
    output.finish(f"Wrote {page}", {"page": page}, as_json)
