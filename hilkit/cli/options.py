"""Options that several commands share."""

import math
from pathlib import Path
from typing import Any

import click

FILE = click.Path(path_type=Path, readable=False)


class Numbers(click.ParamType):
    """A fixed count of finite numbers between commas."""

    def __init__(self, name: str, example: str) -> None:
        self.name = name
        self._example = example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            numbers = tuple(float(part) for part in value.replace("−", "-").split(","))
        except ValueError:
            numbers = ()
        if len(numbers) != self.name.count(",") + 1 or not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not {self.name.upper()}, as in {self._example}", param, ctx)
        return numbers


class Finite(click.FloatRange):
    """A range of numbers that also refuses NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number", param, ctx)
        return number


def _speed(ctx: click.Context, param: click.Parameter, value: str) -> float:
    return math.inf if value.lower() == "max" else Finite(0.001).convert(value, param, ctx)


def _seconds(ctx: click.Context, param: click.Parameter, milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def speed(default: str = "1") -> Any:
    """`--speed X|max`, passed on as a number that is infinite for max."""
    text = "Times real time, or max for as fast as possible."
    return click.option(
        "--speed", default=default, metavar="X|max", callback=_speed, show_default=True, help=text
    )


wind = click.option(
    "--wind", type=Numbers("u,v", "3,-2"), help="Wind in m/s: U from the north and V from the east."
)
vehicle = click.option(
    "--vehicle", type=FILE, metavar="FILE", help="A vehicle file, in place of the Tempest."
)
latency = click.option(  # passed on in seconds
    "--latency", type=Finite(0, 500), metavar="MS", callback=_seconds, help="Delay of each command, in ms."
)
conditions = click.option(
    "--conditions",
    type=click.Choice(["benchmark", "rough"], case_sensitive=False),
    default="benchmark",
    show_default=True,
    help="rough adds 20% model error, 0-200 ms of latency and sensor noise.",
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Makes the run repeatable."
)
threads = click.option(
    "--threads", type=click.IntRange(1, 1024), metavar="N", help="Cores to use; all by default."
)
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object; all else goes to standard error."
)
