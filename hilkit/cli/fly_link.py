"""The options of `hilkit fly` that concern a MAVLink link."""

import functools
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hilkit.cli import options
from hilkit.cli.stopping import signals_handled_by
from hilkit.errors import InputError
from hilkit.mavlink.options import DEFAULT_TIMEOUT, HIL_TIMEOUT, LinkOptions

baud = click.option(
    "--baud",
    type=click.IntRange(50, 20_000_000),
    metavar="N",
    help="The speed of a serial port: 57600 by default, 921600 for PX4's HITL.",
)
signing_key = click.option(
    "--signing-key",
    type=options.FILE,
    metavar="FILE",
    help="Sign MAVLink with the passphrase or 64 hex digits in this file, and accept only signed frames.",
)

_OPTIONS = {
    "mavlink": click.option(
        "--mavlink", metavar="URL", help="Fly as a flight stack's companion, as in udpin:127.0.0.1:14540."
    ),
    "hil": click.option(
        "--hil",
        type=click.Choice(["px4", "ardupilot"], case_sensitive=False),
        help="Be this stack's physics, and fly through it.",
    ),
    "baud": baud,
    "at": click.option("--at", metavar="URL", help="With --hil: where the stack reaches the physics."),
    "commands": click.option(
        "--commands",
        type=click.Choice(["rates", "passthrough"], case_sensitive=False),
        help="Send body rates or, on a simulated airframe, servo commands; by default what its gains suit.",
    ),
    "system": click.option(
        "--system",
        type=click.IntRange(1, 255),
        metavar="N",
        help="The vehicle's id, if the link has several.",
    ),
    "forward": click.option(
        "--forward", metavar="URL", help="Share the link with a ground station, as in udpout:127.0.0.1:14550."
    ),
    "signing_key": signing_key,
    "timeout": click.option(
        "--timeout",
        type=options.Finite(0, 1e9, min_open=True),
        metavar="S",
        help=f"Patience with a silent vehicle: {DEFAULT_TIMEOUT:g} s, or {HIL_TIMEOUT:g} s with --hil.",
    ),
}


def link_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the link's options, passed on as one argument, `link`, which is None without a link."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> Any:
        link = _link_of({name: arguments.pop(name) for name in _OPTIONS})
        # The terminal's suspend and quit keys act as Ctrl-C, since they would leave a rate command held.
        keys = (signal.SIGTSTP, signal.SIGQUIT) if link else ()
        with signals_handled_by(lambda *_: signal.raise_signal(signal.SIGINT), *keys):
            return command(link=link, **arguments)

    for option in reversed(_OPTIONS.values()):
        option(gather)
    return gather


def _link_of(given: dict[str, Any]) -> LinkOptions | None:
    if given["mavlink"] is None and given["hil"] is None:
        for name, value in given.items():
            if value is not None:
                raise InputError(f"--{name.replace('_', '-')} needs --mavlink or --hil")
        return None
    from hilkit.mavlink.signing import read_key

    key_file: Path | None = given.pop("signing_key")
    return LinkOptions(url=given.pop("mavlink"), key=read_key(key_file) if key_file else None, **given)
