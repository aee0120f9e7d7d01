"""What commands print: results, progress and the notice that compiling has begun."""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

_PLAIN_PROGRESS_PERIOD = 5.0  # s between lines when progress goes to a pipe


def _plain(value: Any) -> Any:
    """The value in JSON's own types, with null for numbers that JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def finish(text: str, result: Mapping[str, Any], as_json: bool) -> None:
    """Print a command's result as text or, with the text on standard error, as one JSON object."""
    try:
        click.echo(text, err=as_json)
        if as_json:
            click.echo(json.dumps(_plain(result), default=str))
    except BrokenPipeError:  # the reader has had enough, as `head` does, which is no failure of the job
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def note(text: str) -> None:
    click.echo(text, err=True)


@contextmanager
def progress(title: str) -> Iterator[Callable[..., None]]:
    """Yield `update(share_done, detail="")`: a bar on a terminal, an occasional line in a pipe."""
    if not sys.stderr.isatty():
        due = time.monotonic() + _PLAIN_PROGRESS_PERIOD

        def print_line(share: float, detail: str = "") -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _PLAIN_PROGRESS_PERIOD
                note(f"{title} {share:.0%} {detail}".rstrip())

        yield print_line
        return

    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[detail]}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=1.0, detail="")
        yield lambda share, detail="": bar.update(task, completed=share, detail=detail)


def announce_compiling() -> None:
    """Say so, once, if numba finds no cached code and has to compile."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, started: Any) -> None:
            if not self.said:
                self.said = True
                note("Compiling for this machine; later runs start at once.")

        def on_end(self, ended: Any) -> None:
            """Nothing more needs saying."""

    event.register("numba:compile", Announcer())
