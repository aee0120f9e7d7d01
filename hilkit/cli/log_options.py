"""What the commands that read flight logs share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hilkit.cli import output
from hilkit.cli.options import FILE
from hilkit.errors import InputError

if TYPE_CHECKING:
    from hilkit.logs.read import Log

columns = click.option(
    "--columns", type=FILE, metavar="MAP.toml", help="Names, units and frames of a CSV's columns."
)


def read(path: Path, column_map: Path | None) -> "Log":
    """Open a log, showing progress."""
    from hilkit.logs.read import open_log

    with output.progress(f"Reading {path.name}".replace("[", "(")) as update:  # a bracket would be markup
        return open_log(path, column_map, update)


def check_output(path: Path, log: Path) -> None:
    """Refuse, before any work, an output that cannot be written or that is the log itself."""
    from hilkit.files import check_writable

    check_writable(path)
    if path.exists() and log.exists() and path.samefile(log):
        raise InputError(f"cannot write {path}: it is the log that is being read")


def printable(text: str) -> str:
    """Text from a file, with nothing left that a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)
