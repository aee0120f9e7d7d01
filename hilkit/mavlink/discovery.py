"""Finding the one vehicle to fly among all that send heartbeats on a link."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hilkit.errors import InputError, RunError
from hilkit.mavlink import constants as mav
from hilkit.mavlink.codec import Frame
from hilkit.mavlink.link import Link
from hilkit.mavlink.pace import Every
from hilkit.mavlink.serve import HINT_AFTER
from hilkit.mavlink.world import World

# How long to go on listening for others, in s, after a helicopter or any other. Stacks beat once a second.
_HELICOPTER_WINDOW, _OTHER_WINDOW = 1.3, 3.3


class Stopped(KeyboardInterrupt):
    """The user asked to stop during a wait."""


@dataclass(frozen=True)
class Operator:
    """The user, as long waits see them."""

    say: Callable[[str], None] = lambda text: None
    stop: Callable[[], bool] = lambda: False
    patience: float = 15.0  # s to wait for a silent vehicle


def send_heartbeat(link: Link) -> None:
    """As an on-board computer: a ground station's heartbeat would hold off the failsafe for a lost one."""
    link.send(
        "HEARTBEAT",
        type=mav.ONBOARD_CONTROLLER,
        autopilot=mav.NO_AUTOPILOT,
        system_status=mav.ACTIVE,
        mavlink_version=3,
    )


def is_vehicle(heartbeat: Any) -> bool:
    return heartbeat.autopilot != mav.NO_AUTOPILOT and heartbeat.type not in (
        mav.GROUND_STATION,
        mav.ONBOARD_CONTROLLER,
    )


def claims_our_physics(heartbeat: Any) -> bool:
    return heartbeat.autopilot == mav.GENERIC and bool(heartbeat.base_mode & mav.HIL)


def _rank(frame: Frame) -> tuple[bool, bool, bool]:
    heartbeat = frame.read()
    return claims_our_physics(heartbeat), heartbeat.type == mav.HELICOPTER, frame.component == 1


def find_vehicle(
    link: Link, world: World, operator: Operator, system: int | None = None, autopilot: int | None = None
) -> Frame:
    """A heartbeat of the vehicle asked for, or else of hilkit's own, the only helicopter or the only one."""
    found: dict[tuple[int, int, object, int], Frame] = {}
    others: set[int] = set()
    started, first_at = time.monotonic(), (0.0, 0.0)
    greetings, hinted = Every(0.25), False
    while True:
        if operator.stop():
            raise Stopped
        world.advance(True, False)
        for frame in link.receive():
            if frame.name != "HEARTBEAT":
                continue
            heartbeat = frame.read()
            if (
                is_vehicle(heartbeat)
                and system in (None, frame.system)
                and autopilot in (None, heartbeat.autopilot)
            ):
                first_at = first_at if found else (world.now(), time.monotonic())
                found[frame.system, frame.component, frame.origin, heartbeat.autopilot] = frame
            else:
                others.add(frame.system)
        if found:
            best = max(map(_rank, found.values()))
            # hilkit's own vehicle is commanded unaided, so even a named one waits for a namesake to speak.
            window = 0 if system and not best[0] else _HELICOPTER_WINDOW if best[1] else _OTHER_WINDOW
            # A vehicle that is not the one in lockstep leaves the world's clock standing.
            if max(world.now() - first_at[0], time.monotonic() - first_at[1] - HINT_AFTER) >= window:
                return _only(list(found.values()), best)
        if greetings.due(time.monotonic()):
            send_heartbeat(link)
        waited = time.monotonic() - started
        if not found and waited > min(operator.patience if hinted else HINT_AFTER, operator.patience):
            cause = world.explain_silence() or _explain(link, others)
            if waited > operator.patience:
                raise RunError(f"no HEARTBEAT from a vehicle on {link.transport.address}: {cause}")
            operator.say(f"Waiting for a HEARTBEAT on {link.transport.address}: {cause}")
            hinted = True


def _only(heard: list[Frame], best: tuple[bool, bool, bool]) -> Frame:
    candidates = [frame for frame in heard if _rank(frame) == best]
    systems = sorted({frame.system for frame in candidates})
    if len(systems) > 1:
        raise InputError(
            f"the link carries vehicles {', '.join(map(str, systems))}; choose one with --system"
        )
    # Behind one router or on one wire, a namesake would receive every command too.
    addresses = [(frame.system, frame.component, frame.origin) for frame in heard]
    chosen = candidates[0]
    if len({frame.origin for frame in candidates}) > 1 or addresses.count(addresses[heard.index(chosen)]) > 1:
        raise InputError(
            f"two senders on the link both claim to be vehicle {systems[0]}; give each its own id"
        )
    return chosen


def _explain(link: Link, others: set[int]) -> str:
    if others:
        heard = ", ".join(map(str, sorted(others)))
        return f"only ground stations or other vehicles are heard (system {heard}); check --system and --hil"
    if link.frames_heard:
        return "other messages arrive, so a router may be filtering it out"
    return link.explain_silence()
