"""`hilkit inspect`"""

from pathlib import Path

import click

from hilkit.cli import log_options, options, output


@click.command()
@click.argument("path", metavar="LOG", type=options.FILE)
@log_options.columns
@options.as_json
def command(path: Path, columns: Path | None, as_json: bool) -> None:
    """Say what a flight log holds and whether it can be fitted.

    LOG is a hilkit log, a PX4 ULog, an ArduPilot DataFlash log (binary or text), a MAVLink tlog or a CSV.
    """
    from hilkit.report.inspection import summarise, summary_text, try_fit

    output.announce_compiling()
    log = log_options.read(path, columns)
    summary = summarise(log, try_fit(log.table))
    output.finish(log_options.printable(summary_text(log, summary)), summary, as_json)
