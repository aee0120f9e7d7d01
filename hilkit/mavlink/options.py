"""How to reach a vehicle. This module is light, so that the command line can import it."""

from dataclasses import dataclass, field

from hilkit.errors import InputError

DEFAULT_TIMEOUT = 15.0  # s
HIL_TIMEOUT = 60.0  # s: time for the user to start the stack


@dataclass(frozen=True)
class LinkOptions:
    url: str | None = None  # with `hil`, the default is where that stack's SITL build talks to a companion
    hil: str | None = None  # px4 or ardupilot, to be that stack's physics as well
    baud: int | None = None
    at: str | None = None  # with `hil`: the address of the physics
    commands: str | None = None  # rates or passthrough; by default what the vehicle is set up for
    system: int | None = None
    forward: str | None = None  # a ground station's URL
    key: bytes | None = field(default=None, repr=False)
    timeout: float | None = None  # s to wait for a silent vehicle

    def __post_init__(self) -> None:
        if self.hil not in (None, "px4", "ardupilot"):
            raise InputError(f"there is no stack named {self.hil!r}; choose px4 or ardupilot")
        if self.commands not in (None, "rates", "passthrough"):
            raise InputError(f"commands go as rates or passthrough, not as {self.commands!r}")
        if self.hil is None and (self.url is None or self.at is not None):
            raise InputError("a link needs a URL" if self.url is None else "--at needs --hil")

    @property
    def patience(self) -> float:
        return self.timeout or (HIL_TIMEOUT if self.hil else DEFAULT_TIMEOUT)
