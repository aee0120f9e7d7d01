"""`hilkit sim`: the simulator alone, served to an autopilot or a MAVLink client."""

import signal
from pathlib import Path

import click

from hilkit.cli import fly_link, options, output
from hilkit.cli.stopping import signals_handled_by
from hilkit.errors import InputError


@click.command("sim")
@click.option(
    "--serve",
    "protocol",
    type=click.Choice(["mavlink", "px4", "ardupilot"], case_sensitive=False),
    required=True,
    help="Be a plain MAVLink helicopter, or the physics of a flight stack.",
)
@click.option(
    "--at",
    metavar="URL",
    help="Where to serve; pty makes a serial device. By default mavlink sends to udpout:127.0.0.1:14540, "
    "px4 listens at tcpin:127.0.0.1:4560 and ardupilot at udpin:127.0.0.1:9002.",
)
@fly_link.baud
@options.wind
@options.vehicle
@options.latency
@options.speed()
@click.option(
    "--lockstep", is_flag=True, help="mavlink: step once for each setpoint. --speed max implies it."
)
@click.option(
    "--duration",
    type=options.Finite(0, 1e9, min_open=True),
    metavar="S",
    help="Stop after this much simulated time; for mavlink, of a client's flying.",
)
@options.seed
@click.option("--system", type=click.IntRange(1, 255), default=1, metavar="N", help="mavlink: the system id.")
@click.option(
    "--parameters",
    type=options.FILE,
    metavar="FILE",
    help="px4, ardupilot: the stack's parameter file, if its swashplate is not the default.",
)
@fly_link.signing_key
@options.as_json
def command(
    protocol: str,
    at: str | None,
    baud: int | None,
    wind: tuple[float, float] | None,
    vehicle: Path | None,
    latency: float | None,
    speed: float,
    lockstep: bool,
    duration: float | None,
    seed: int | None,
    system: int,
    parameters: Path | None,
    signing_key: Path | None,
    as_json: bool,
) -> int:
    """Serve the simulator to an autopilot or a MAVLink client, until Ctrl-C."""
    from hilkit.mavlink.parameter_file import read_parameter_file
    from hilkit.mavlink.serve import ServeOptions, serve
    from hilkit.mavlink.signing import read_key
    from hilkit.sim.conditions import choose_conditions
    from hilkit.sim.vehicle import TEMPEST
    from hilkit.sim.vehicle_file import load_vehicle

    if parameters and protocol == "mavlink":
        raise InputError("--parameters describes a stack's swashplate, and --serve mavlink has none")
    if signing_key and protocol == "ardupilot":
        raise InputError("--signing-key is for MAVLink, which ArduPilot does not speak to its physics")
    settings = ServeOptions(
        protocol,
        at,
        baud,
        choose_conditions(vehicle=load_vehicle(vehicle) if vehicle else TEMPEST, wind=wind, latency=latency),
        seed,
        speed,
        duration,
        lockstep,
        system,
        key=read_key(signing_key) if signing_key else None,
        parameters=read_parameter_file(parameters) if parameters else {},
    )
    output.announce_compiling()
    # SIGINT too, since a script's background job starts with it ignored.
    with signals_handled_by(signal.default_int_handler, signal.SIGINT, signal.SIGTERM):
        served = serve(settings, output.note)

    text = f"{'Crashed' if served.crashed else 'Stopped'} after {served.seconds:.1f} simulated seconds."
    if served.steps:
        text += f" A client flew {served.steps} steps for a return of {served.total:.1f}."
    result = {
        "duration": served.seconds,
        "crashed": served.crashed,
        "steps": served.steps,
        "return": served.total,
    }
    output.finish(text, result, as_json)
    return int(served.crashed)
