"""Opening a link, finding the vehicle on it and deciding under which rules it may be flown."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from hilkit.errors import InputError, RunError
from hilkit.logs.swash import ardupilot_mixer, px4_mixer
from hilkit.mavlink import constants as mav
from hilkit.mavlink import px4_physics
from hilkit.mavlink.airframe import Airframe
from hilkit.mavlink.ardupilot_physics import ArduPilotPhysics
from hilkit.mavlink.companion import KEEPER_PERIOD, Companion
from hilkit.mavlink.control import Response
from hilkit.mavlink.crew import Crew, run_up_time
from hilkit.mavlink.discovery import Operator, claims_our_physics, find_vehicle
from hilkit.mavlink.handover import Authority, Pilot, PlainSimulator
from hilkit.mavlink.link import Link
from hilkit.mavlink.motion import load_kernel
from hilkit.mavlink.options import LinkOptions
from hilkit.mavlink.remote import Remote
from hilkit.mavlink.rules import Parameters, wrong_parameters
from hilkit.mavlink.serve import PhysicsSide, ServeOptions, open_physics
from hilkit.mavlink.steering import Steering, station_id
from hilkit.mavlink.tlog import TlogWriter
from hilkit.mavlink.transports import open_transport
from hilkit.mavlink.url import DEFAULT_BAUD, parse_url
from hilkit.mavlink.vetting import Clearance, clearance_on, recorded_clearance
from hilkit.mavlink.world import BoardInTheLoop, Lockstep, WallClock, World
from hilkit.policy.policy import Policy
from hilkit.sim.vehicle import TEMPEST, VehicleModel

SYSTEM, COMPONENT = 245, 191  # hilkit's own ids; the second is MAV_COMP_ID_ONBOARD_COMPUTER
SITL_URLS = {"px4": "udpin:127.0.0.1:14540", "ardupilot": "tcp:127.0.0.1:5760"}
_SITL_PATIENCE = 10.0  # s of wall time for which a running stack may stand still


def open_vehicle(
    options: LinkOptions,
    *,
    policies: Sequence[Policy],
    model: VehicleModel | None = None,
    truth: VehicleModel | None = None,
    seed: int | None = None,
    speed: float = 1.0,
    duration: float | None = None,
    tlog: Path | None = None,
    say: Callable[[str], None] = lambda text: None,
    stop: Callable[[], bool] = lambda: False,
) -> Companion:
    """The vehicle on a link, ready for the flight loop.

    `policies` are all that may fly it, the fallback included, and `model` is its vehicle file. With
    `options.hil`, `truth`, `seed` and `speed` set the physics. Waits end when `stop()` is true.
    """
    with contextlib.ExitStack() as opened:
        link = _open_link(options)
        opened.callback(link.close)
        world: World = WallClock(link)
        physics = None
        if options.hil:
            settings = ServeOptions(options.hil, options.at, model=truth or TEMPEST, seed=seed, speed=speed)
            physics, world = _open_world(settings, link, options.patience)
            opened.callback(physics.close)
        if tlog is not None:
            link.tlog = TlogWriter(tlog, world.now)
        operator = Operator(say, stop, options.patience)
        authority = identify(link, world, options, operator, policies, model, physics)
        can_fly = authority.simulated or (authority.remote.stack.known and not authority.clearance.objections)
        keeper_period = px4_physics.STEP / 2 if isinstance(world, BoardInTheLoop) else KEEPER_PERIOD
        return Companion(authority, opened.pop_all().close, None if can_fly else duration, keeper_period)


def identify(
    link: Link,
    world: World,
    options: LinkOptions,
    operator: Operator,
    policies: Sequence[Policy],
    model: VehicleModel | None = None,
    physics: PhysicsSide | None = None,
) -> Authority:
    """Find the vehicle on an open link, and the rules under which it may be flown."""
    load_kernel()
    if physics is not None:
        autopilot = mav.PX4 if options.hil == "px4" else mav.ARDUPILOT
        remote = Remote(link, world, find_vehicle(link, world, operator, options.system, autopilot), operator)
        return _crew(remote, physics, recorded_clearance(policies), options.commands)

    response = Response(model or TEMPEST)
    clearance = clearance_on(model, policies)  # first, since nothing serves the link meanwhile
    remote = Remote(link, world, find_vehicle(link, world, operator, options.system), operator)
    if claims_our_physics(remote.heartbeat) and remote.until(lambda: remote.is_plain_vehicle, 3.0):
        operator.say(f"Found hilkit's simulator as vehicle {remote.system}.")
        steering = Steering(remote, response, passthrough=options.commands != "rates")
        return PlainSimulator(remote, steering, recorded_clearance(policies, (model or TEMPEST).latency))
    if options.commands == "passthrough":
        raise InputError("--commands passthrough is only for a vehicle known to be flying hilkit's physics")
    return _pilot(remote, response, clearance)


def _open_link(options: LinkOptions) -> Link:
    url = options.url or SITL_URLS[options.hil or ""]
    baud = px4_physics.HITL_BAUD if options.hil == "px4" else DEFAULT_BAUD
    address = parse_url(url, options.baud, default_baud=baud)
    station = None if options.forward is None else parse_url(options.forward)
    if station is not None and (station.host, station.port) == (address.host, address.port):
        raise InputError("--forward must name a ground station, not the vehicle's own link")
    with contextlib.ExitStack() as opened:
        transport = opened.enter_context(contextlib.closing(open_transport(address)))
        forward = None if station is None else open_transport(station)
        opened.pop_all()
    return Link(transport, SYSTEM, COMPONENT, key=options.key, forward=forward)


def _open_world(settings: ServeOptions, link: Link, patience: float) -> tuple[PhysicsSide, World]:
    address = link.transport.address
    if settings.protocol == "px4" and address.kind == "serial" and settings.url is None:
        px4_physics.check_hitl(address, settings.speed)
        board = px4_physics.Px4Hitl(Airframe(settings.model, settings.seed), link, px4_mixer({}), shared=True)
        return board, BoardInTheLoop(board)
    physics, _ = open_physics(settings)
    if not isinstance(physics, px4_physics.Px4Lockstep | ArduPilotPhysics):
        physics.close()
        raise InputError("for a board in HITL, name its serial port with --mavlink and leave out --at")
    return physics, Lockstep(physics, link, min(patience, _SITL_PATIENCE))


def _pilot(remote: Remote, response: Response, clearance: Clearance) -> Pilot:
    stack = remote.stack
    remote.operator.say(f"Found {stack.name} as vehicle {remote.system}.")

    def uses(parameters: Parameters) -> None:
        wrong_parameters(stack.rules(parameters, simulated=False, passthrough=False), parameters)
        for port in (0, 1):
            stack.servo_mixer(parameters, port)

    remote.parameters.uses = uses
    return Pilot(remote, Steering(remote, response, passthrough=False), clearance)


def _crew(remote: Remote, physics: PhysicsSide, clearance: Clearance, commands: str | None) -> Crew:
    stack, reader = remote.stack, remote.parameters
    mixer_of = px4_mixer if remote.heartbeat.autopilot == mav.PX4 else ardupilot_mixer
    remote.operator.say(f"Found {stack.name} as vehicle {remote.system}. Checking its parameters.")
    if (cause := remote.world.explain_silence()) is not None:
        raise RunError(f"{stack.name} is not connected to the physics: {cause}")

    def check(parameters: Parameters) -> tuple[bool, list[str]]:
        passthrough = commands == "passthrough" if commands else stack.has_passthrough_gains(parameters)
        return passthrough, wrong_parameters(stack.rules(parameters, True, passthrough), parameters)

    def uses(parameters: Parameters) -> None:
        check(parameters), station_id(parameters), run_up_time(parameters), mixer_of(parameters)
        stack.servo_mixer(parameters)  # so that the tlog holds what a fit needs

    remote.until(lambda: remote.latency is not None, 30.0)  # a stack that is still booting answers nothing
    reader.uses = uses
    reader.forget()
    remote.until(lambda: reader.settled, 60.0)
    if not reader.values:
        raise RunError(f"{stack.name} sends no PARAM_VALUE: the link may carry only one way, or need signing")
    passthrough, wrong = check(reader.values)
    if wrong:
        way = "passthrough" if passthrough else "rates"
        raise InputError(f"{stack.name} has {len(wrong)} wrong parameter(s) for {way}: {'; '.join(wrong)}")
    physics.mixer = mixer_of(reader.values)
    return Crew(remote, Steering(remote, Response(TEMPEST), passthrough), clearance, physics)
