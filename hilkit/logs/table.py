"""The flight table: what every reader produces and every fit consumes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hilkit.state import ACTIONS, OBSERVATIONS, Array

COLUMNS = ("time", *OBSERVATIONS, *ACTIONS)
HELICOPTER = "helicopter"
UNKNOWN = "unknown"
MIN_FIT_SECONDS = 5.0


@dataclass(frozen=True)
class Check:
    """One comparison of a log's clock, units or frames with the kinematics."""

    name: str
    status: str  # passed, corrected, doubtful, failed or skipped
    detail: str


@dataclass(frozen=True)
class FlightTable:
    """Aligned rows, each an observation and the action held from it to the next row.

    Within a segment rows are `period` apart, the vehicle is airborne, and every column that is not
    `missing` is finite. Nothing holds across the end of a segment. A missing column is all NaN.
    An autopilot's attitude is relative to north, so qz takes any value; where only the heading
    is missing, qz is NaN and qx and qy are those of heading zero.
    """

    time: Array  # [N] s on the vehicle's clock, increasing
    observations: Array  # [N, 12]
    actions: Array  # [N, 4] as applied, excitation included
    period: float  # s
    segments: tuple[slice, ...]
    excitation: Array | None = None  # [N, 4]: the part of each action that no feedback chose
    vehicle: str = UNKNOWN  # helicopter, multirotor, ... as the log itself says
    format: str = "memory"
    signals: Mapping[str, str] = field(default_factory=dict)  # where each quantity came from
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()  # what a user should know: damage, assumptions and corrections
    obstacles: tuple[str, ...] = ()  # what the reader found that rules out a fit

    @property
    def missing(self) -> tuple[str, ...]:
        present = np.concatenate(
            [np.isfinite(part).any(axis=0) for part in (self.observations, self.actions)]
        )
        return tuple(name for name, found in zip(COLUMNS[1:], present, strict=True) if not found)

    @property
    def airborne_seconds(self) -> float:
        return sum(segment.stop - segment.start for segment in self.segments) * self.period

    @property
    def refusal(self) -> str | None:
        """Why no helicopter model can be fitted to this table, or None if one can be tried."""
        reasons = list(self.obstacles)
        if self.vehicle not in (HELICOPTER, UNKNOWN):
            reasons.insert(0, f"the vehicle is a {self.vehicle}, not a single-rotor helicopter")
        reasons += [check.detail for check in self.checks if check.status == "failed"]
        if not reasons and self.airborne_seconds < MIN_FIT_SECONDS:
            reasons.append(
                f"only {self.airborne_seconds:.1f} s are airborne and free of gaps, "
                f"and a fit needs {MIN_FIT_SECONDS:g} s"
            )
        return "; ".join(reasons) or None


def runs(usable: Array, joined: Array | None = None, shortest: int = 2) -> tuple[slice, ...]:
    """The stretches of usable rows; `joined[i]` is False where a gap follows row i."""
    linked = usable[:-1] & usable[1:] & (True if joined is None else joined)
    starts = np.flatnonzero(usable & ~np.concatenate([[False], linked])[: len(usable)])
    stops = np.flatnonzero(usable & ~np.concatenate([linked, [False]])[: len(usable)]) + 1
    long = stops - starts >= shortest
    return tuple(map(slice, starts[long].tolist(), stops[long].tolist()))


def simulated_table(
    observations: Array, actions: Array, period: float = 0.1, excitation: Array | None = None
) -> FlightTable:
    """The table of one unbroken helicopter flight that is already in memory."""
    rows = len(observations)
    return FlightTable(
        np.arange(rows) * period,
        np.asarray(observations, float),
        np.asarray(actions, float),
        period,
        (slice(0, rows),),
        excitation,
        HELICOPTER,
    )
