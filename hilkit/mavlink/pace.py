"""Keeping a simulation's clock to some multiple of the wall's, and doing things now and then."""

import math
import time

_MAX_DEBT = 0.25  # s of wall time that a late simulation makes up; any more is forgiven


class Pace:
    def __init__(self, speed: float) -> None:
        self.speed = speed
        self._due = time.monotonic()

    def count(self, simulated: float) -> None:
        """Note that the simulation has advanced by so many seconds."""
        self._due = max(self._due + simulated / self.speed, time.monotonic() - _MAX_DEBT)

    def lead(self) -> float:
        """Seconds of wall time by which the simulation is early."""
        return self._due - time.monotonic()

    def resume(self) -> None:
        """Go on after a pause without making it up."""
        self._due = max(self._due, time.monotonic())

    def keep(self, simulated: float) -> None:
        self.count(simulated)
        if (lead := self.lead()) > 0.002:  # a shorter sleep would cost more than the steps between
            time.sleep(lead)


class Every:
    def __init__(self, period: float) -> None:
        self._period = period
        self._last = -math.inf

    def due(self, now: float) -> bool:
        """True at first, and then whenever a period has passed since it was last true."""
        if now - self._last < self._period:
            return False
        self._last = now
        return True
