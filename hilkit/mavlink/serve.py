"""The simulator alone, served to an autopilot or to a MAVLink client."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from hilkit.errors import InputError
from hilkit.logs.swash import Mixer, ardupilot_mixer, px4_mixer
from hilkit.mavlink import ardupilot_physics, px4_physics
from hilkit.mavlink.airframe import Airframe
from hilkit.mavlink.link import Link
from hilkit.mavlink.plain_vehicle import PlainVehicle
from hilkit.mavlink.transports import open_transport
from hilkit.mavlink.url import DEFAULT_BAUD, Address, parse_url
from hilkit.sim.vehicle import TEMPEST, VehicleModel
from hilkit.state import PERIOD

DEFAULT_URLS = {
    "mavlink": "udpout:127.0.0.1:14540",
    "px4": px4_physics.DEFAULT_URL,
    "ardupilot": ardupilot_physics.DEFAULT_URL,
}
HINT_AFTER = 3.0  # s of silence
_SIMULATOR_COMPONENT = 200


class PhysicsSide(Protocol):
    """Of a flight stack."""

    airframe: Airframe
    mixer: Mixer
    news: list[str]  # for the user; the reader empties it

    def advance(self) -> bool:
        """Serve for at most some tens of milliseconds. Returns whether a peer is driving the physics."""

    def explain_silence(self) -> str: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class ServeOptions:
    protocol: str = "mavlink"  # or px4, or ardupilot
    url: str | None = None
    baud: int | None = None
    model: VehicleModel = TEMPEST
    seed: int | None = None
    speed: float = 1.0
    duration: float | None = None  # simulated s; for the plain vehicle, of a client's flying
    lockstep: bool = False  # of the plain vehicle; an infinite speed implies it
    system: int = 1  # of the plain vehicle
    key: bytes | None = field(default=None, repr=False)
    parameters: Mapping[str, float] = field(default_factory=dict)  # the stack's, for its swashplate


@dataclass(frozen=True)
class Served:
    seconds: float  # simulated
    crashed: bool
    steps: int | None = None  # that a client flew the plain vehicle for
    total: float | None = None  # its return


def open_physics(options: ServeOptions) -> tuple[PhysicsSide | PlainVehicle, Address]:
    """The physics side of a protocol, and the address that it is really at."""
    if options.protocol not in DEFAULT_URLS:
        raise InputError(f"cannot serve {options.protocol!r}; choose mavlink, px4 or ardupilot")
    baud = px4_physics.HITL_BAUD if options.protocol == "px4" else DEFAULT_BAUD
    url = options.url or DEFAULT_URLS[options.protocol]
    address = parse_url(url, options.baud, serving=True, default_baud=baud)
    on_a_board = options.protocol == "px4" and not address.kind.startswith("tcp")
    if on_a_board:
        px4_physics.check_hitl(address, options.speed)
    mixer = (ardupilot_mixer if options.protocol == "ardupilot" else px4_mixer)(options.parameters)
    airframe = Airframe(options.model, options.seed, aloft=options.protocol == "mavlink")
    if options.protocol == "ardupilot":
        physics = ardupilot_physics.ArduPilotPhysics(airframe, address, mixer, options.speed)
        return physics, physics.address

    transport = open_transport(address)
    if options.protocol == "mavlink":
        link, horizon = Link(transport, options.system, 1, key=options.key), _steps(options)
        return PlainVehicle(airframe, link, options.speed, options.lockstep, horizon), transport.address
    link = Link(transport, 1, _SIMULATOR_COMPONENT, key=options.key)
    if on_a_board:
        return px4_physics.Px4Hitl(airframe, link, mixer), transport.address
    return px4_physics.Px4Lockstep(airframe, link, mixer, options.speed), transport.address


def _steps(options: ServeOptions) -> int:
    return 0 if options.duration is None else max(round(options.duration / PERIOD), 1)


def serve(
    options: ServeOptions,
    say: Callable[[str], None] = lambda text: None,
    stop: Callable[[], bool] = lambda: False,
) -> Served:
    """Serve until the duration has passed, the helicopter crashes, `stop()` is true or Ctrl-C is pressed."""
    physics, address = open_physics(options)
    plain = physics if isinstance(physics, PlainVehicle) else None
    airframe, last_step = physics.airframe, _steps(options) or math.inf
    driven_at, hint = time.monotonic(), ""
    try:
        say(f"Serving {options.protocol} at {address}")
        while not (stop() or airframe.wrecked or (plain and plain.crashed)):
            if (plain.steps if plain else airframe.time / PERIOD + 1e-6) >= last_step:
                break
            if physics.advance():
                driven_at, hint = time.monotonic(), ""
            elif time.monotonic() - driven_at > HINT_AFTER and hint != physics.explain_silence():
                hint = physics.explain_silence()
                say(f"Waiting: {hint}.")
            while physics.news:
                say(physics.news.pop(0))
    except KeyboardInterrupt:
        pass
    finally:
        physics.close()
    if plain:
        return Served(airframe.time, plain.crashed, plain.steps, plain.total)
    return Served(airframe.time, airframe.wrecked)
