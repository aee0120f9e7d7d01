"""How time passes for a companion: on the wall's clock, or on that of the physics that it also runs."""

import time
from typing import Protocol

from hilkit.errors import RunError
from hilkit.mavlink.link import Link
from hilkit.mavlink.px4_physics import Px4Hitl
from hilkit.mavlink.serve import PhysicsSide

_WALL_SLICE = 0.02  # s
_LOCKSTEP_SLICE = 0.0039  # s of physics between looks at the companion's link


class World(Protocol):
    real_time: bool  # whether time passes even when nobody calls `advance`

    def now(self) -> float: ...

    def advance(self, block: bool, expecting: bool) -> None:
        """Let a little time pass if `block`, or only catch up. `expecting` means that a frame is overdue."""

    def explain_silence(self) -> str | None:
        """Why the world stands still, if it does."""


class WallClock:
    real_time = True

    def __init__(self, link: Link) -> None:
        self._link = link

    def now(self) -> float:
        return time.monotonic()

    def advance(self, block: bool, expecting: bool) -> None:
        if block:
            self._link.wait(_WALL_SLICE)

    def explain_silence(self) -> str | None:
        return None


class BoardInTheLoop(WallClock):
    """Real time, with the physics sending its samples on the companion's own link."""

    def __init__(self, physics: Px4Hitl) -> None:
        super().__init__(physics.link)
        self._physics = physics
        self._driven = False

    def advance(self, block: bool, expecting: bool) -> None:
        self._driven = self._physics.advance(block)

    def explain_silence(self) -> str | None:
        return None if self._driven else self._physics.explain_silence()


class Lockstep:
    """The clock of a SITL build, which moves only when the physics answers it."""

    real_time = False

    def __init__(self, physics: PhysicsSide, link: Link, patience: float) -> None:
        self._physics, self._link, self._patience = physics, link, patience
        self._now = 0.0
        self._moved_at = time.monotonic()
        self._moving = False

    def now(self) -> float:
        return self._now

    def advance(self, block: bool, expecting: bool) -> None:
        if not block:
            return
        if expecting:  # the stack's link is outside lockstep, and a busy machine must not add latency
            self._link.wait(_WALL_SLICE)
        airframe, until = self._physics.airframe, self._now + _LOCKSTEP_SLICE
        if self._moving:
            self._moved_at = time.monotonic()
        while self._now < until:
            before = airframe.time
            self._moving = self._physics.advance()
            if not self._moving:
                break
            self._now += airframe.time - before if airframe.time > before else airframe.time
        # Before its first step, whoever waits for the vehicle decides how long to.
        if self._now and time.monotonic() - self._moved_at > self._patience:
            raise RunError(f"lost the flight stack: {self._physics.explain_silence()}")

    def explain_silence(self) -> str | None:
        return None if self._now else self._physics.explain_silence()
