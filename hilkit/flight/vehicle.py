"""What the flight loop needs of whatever it flies: a simulator, a flight stack or a replayed log."""

from dataclasses import dataclass
from typing import Protocol

from hilkit.state import Array


@dataclass(frozen=True)
class Reading:
    """What a vehicle reports at one tick."""

    time: float  # s on the vehicle's clock, never decreasing
    observation: Array  # [12]
    # False while a pilot or the stack is flying. The loop then only logs and fits; it starts its
    # policies afresh, and counts steps and return, from each hand-over.
    in_control: bool = True
    # [4]: the command in force until the next tick where hilkit does not choose it (a pilot's, or a
    # replayed log's); None where it is hilkit's own or unknown.
    action: Array | None = None
    truth: Array | None = None  # [12]: the true, unclipped observation, for the log and the score alone
    events: tuple[str, ...] = ()  # things to log and tell the user
    heading: float = 0.0  # rad from north: the target's, which the observation's attitude is relative to


@dataclass(frozen=True)
class Ending:
    """Why a flight is over."""

    reason: str
    crashed: bool = False
    failed: bool = False  # as when the link is lost


class Vehicle(Protocol):
    def wait(self) -> None:
        """Block until the vehicle's own clock reaches the next tick. Most vehicles return at once and
        leave the pacing to the loop's clock."""

    def observe(self) -> Reading | Ending:
        """The newest state, without blocking."""

    def act(self, action: Array) -> None:
        """Apply a finite command within ±1. Called once after each reading that is `in_control`."""

    def close(self) -> str | None:
        """Leave the vehicle safe, or say why it is not. Called exactly once, however the flight ends."""
