"""What a fit returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from hilkit.sim.vehicle import VehicleModel

KINDS = ("complete", "wind")
METHODS = ("default", "regression", "one-step", "reward")
SENSORS = ("velocity_noise", "position_noise", "rate_noise", "attitude_noise")
AXIS_NAMES = {"u": "forward", "v": "sideways", "w": "heave", "p": "roll", "q": "pitch", "r": "yaw"}


@dataclass(frozen=True)
class Parameter:
    value: float  # a stand-in if not identified
    low: float  # the ends of a 95% interval
    high: float
    identified: bool

    @classmethod
    def around(cls, value: float, span: tuple[float, float], identified: bool) -> Self:
        """With the interval stretched, if need be, to hold the value."""
        return cls(value, min(span[0], value), max(span[1], value), identified)


@dataclass(frozen=True)
class Verdict:
    identified: bool
    reason: str
    held_out_r2: float  # of each half of the data as predicted from the other; NaN if it cannot be


@dataclass(frozen=True)
class Fit:
    kind: str  # wind or complete
    model: VehicleModel  # ready to fly; what was not identified is listed in its `assumed`
    wind: tuple[float, float] | None  # the best estimate for the last log, m/s from the north and the east
    winds: tuple[tuple[float, float] | None, ...]  # by log, as the model's drags see them
    parameters: Mapping[str, Parameter]
    axes: Mapping[str, Verdict]  # by u, v, w, p, q, r
    method: str = "default"
    seconds: float = 0.0  # of flight that were used
    notes: tuple[str, ...] = ()
    # Parameters of which the data say nothing: their intervals are priors.
    unheard: frozenset[str] = frozenset()

    def as_dict(self) -> dict[str, Any]:
        sensors = [name for name in SENSORS if self.kind == "complete" and name not in self.model.assumed]
        return {
            "model": self.kind,
            "method": self.method,
            "seconds": self.seconds,
            "wind": self.wind or (None, None),
            "winds": self.winds,
            "parameters": {name: asdict(parameter) for name, parameter in self.parameters.items()},
            "axes": {AXIS_NAMES[axis]: asdict(verdict) for axis, verdict in self.axes.items()},
            "sensors": {name: getattr(self.model, name) for name in sensors},
            "assumed": self.model.assumed,
            "notes": self.notes,
        }
