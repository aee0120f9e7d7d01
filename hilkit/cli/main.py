"""The `hilkit` command, which loads only the subcommand that is asked for."""

import importlib
import json
import os
import sys
from typing import NoReturn

import click

from hilkit import __version__
from hilkit.errors import InputError, RunError

# Each is a module in this package with a click command named `command`.
COMMANDS = {
    "fly": "Fly a policy in the simulator or through an autopilot.",
    "sim": "Serve the simulator to an autopilot or a MAVLink client.",
    "evolve": "Evolve a policy.",
    "evaluate": "Score a policy over many simulated episodes.",
    "export": "Write a policy as ONNX, C or ArduPilot Lua.",
    "inspect": "Say what a flight log holds and whether it can be fitted.",
    "fit": "Fit a wind or vehicle model to flight logs.",
    "replay": "Run a flight log through the flight loop again.",
    "report": "Write a flight log as one HTML page.",
    "campaign": "Run a study on local cores or a Dask cluster.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"hilkit.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="hilkit")
def cli() -> None:
    """From a helicopter's flight log to an evolved controller on an autopilot."""


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"hilkit: {' '.join(message.split())}", err=True)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> NoReturn:
    """Exit with 0 on success; 1 on a crash, lost link or failed fit; 2 on bad input."""
    # hilkit's matrices are small, and idle BLAS threads spin on the cores that its own threads need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        sys.exit(cli.main(arguments, prog_name="hilkit", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(0)
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        if "--json" in (sys.argv if arguments is None else arguments):
            click.echo(json.dumps({"error": str(error)}))
        _fail(str(error), 1)
    except click.Abort:
        _fail("interrupted", 130)
