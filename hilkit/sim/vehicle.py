"""The vehicle model: what a fit produces and the simulator, the guard and evolution consume."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from hilkit.errors import InputError

SUBSTEP = 0.01  # s: the physics step, and the resolution of latency
MAX_LATENCY = 0.5  # s
MAX_WIND = 50.0  # m/s


def _parameter(default: float, section: str, unit: str, low: float, high: float) -> Any:
    return field(default=default, metadata={"section": section, "unit": unit, "limits": (low, high)})


@dataclass(frozen=True)
class VehicleModel:
    """A helicopter with its weather, link and sensors. The defaults are the XCell Tempest in still air.

    The constants and gust sizes are those of the 2008 RL Competition's simulator.
    """

    u_drag: float = _parameter(0.18, "constants", "1/s", 0, 20)
    v_drag: float = _parameter(0.43, "constants", "1/s", 0, 20)
    w_drag: float = _parameter(0.49, "constants", "1/s", 0, 20)
    p_drag: float = _parameter(12.78, "constants", "1/s", 0, 100)
    q_drag: float = _parameter(10.12, "constants", "1/s", 0, 100)
    r_drag: float = _parameter(8.16, "constants", "1/s", 0, 100)
    aileron_gain: float = _parameter(33.04, "constants", "rad/s²", -1000, 1000)
    elevator_gain: float = _parameter(-33.32, "constants", "rad/s²", -1000, 1000)
    rudder_gain: float = _parameter(70.54, "constants", "rad/s²", -1000, 1000)
    collective_gain: float = _parameter(-42.15, "constants", "m/s²", -1000, 1000)
    side_thrust: float = _parameter(-0.54, "constants", "m/s²", -10, 10)

    # Each gain acts on the command minus its offset.
    aileron_offset: float = _parameter(0.0, "servos", "", -2, 2)
    elevator_offset: float = _parameter(0.0, "servos", "", -2, 2)
    rudder_offset: float = _parameter(0.0, "servos", "", -2, 2)
    collective_offset: float = _parameter(0.0, "servos", "", -2, 2)
    # The share of elevator that leaks into aileron, and of minus aileron into elevator.
    cyclic_coupling: float = _parameter(0.0, "servos", "", -1, 1)
    # Commands this close to zero do nothing, and larger ones lose as much.
    dead_band: float = _parameter(0.0, "servos", "", 0, 0.5)
    latency: float = _parameter(0.0, "servos", "s", 0, MAX_LATENCY)  # flown to the nearest 0.01 s

    # Wind names where the air comes from: u the north, v the east. On each axis it is
    # mean + amplitude sin(2π (frequency t + phase)), plus the step from wind_step_time on.
    wind_u: float = _parameter(0.0, "wind", "m/s", -MAX_WIND, MAX_WIND)
    wind_v: float = _parameter(0.0, "wind", "m/s", -MAX_WIND, MAX_WIND)
    wind_u_amplitude: float = _parameter(0.0, "wind", "m/s", -MAX_WIND, MAX_WIND)
    wind_v_amplitude: float = _parameter(0.0, "wind", "m/s", -MAX_WIND, MAX_WIND)
    wind_u_frequency: float = _parameter(0.0, "wind", "Hz", 0, 50)
    wind_v_frequency: float = _parameter(0.0, "wind", "Hz", 0, 50)
    wind_u_phase: float = _parameter(0.0, "wind", "cycles", -1, 1)
    wind_v_phase: float = _parameter(0.0, "wind", "cycles", -1, 1)
    wind_u_step: float = _parameter(0.0, "wind", "m/s", -2 * MAX_WIND, 2 * MAX_WIND)
    wind_v_step: float = _parameter(0.0, "wind", "m/s", -2 * MAX_WIND, 2 * MAX_WIND)
    wind_step_time: float = _parameter(0.0, "wind", "s", 0, 1e6)

    # Each control step, gust = memory gust + (1 - memory) 2 size n, with n standard normal.
    u_gust: float = _parameter(0.1941, "gusts", "m/s²", 0, 100)
    v_gust: float = _parameter(0.2975, "gusts", "m/s²", 0, 100)
    w_gust: float = _parameter(0.6058, "gusts", "m/s²", 0, 100)
    p_gust: float = _parameter(0.1508, "gusts", "rad/s²", 0, 100)
    q_gust: float = _parameter(0.2492, "gusts", "rad/s²", 0, 100)
    r_gust: float = _parameter(0.0734, "gusts", "rad/s²", 0, 100)
    gust_memory: float = _parameter(0.8, "gusts", "", 0, 0.999)

    # Standard deviations of white noise on the observation.
    velocity_noise: float = _parameter(0.0, "sensors", "m/s", 0, 5)
    position_noise: float = _parameter(0.0, "sensors", "m", 0, 20)
    rate_noise: float = _parameter(0.0, "sensors", "rad/s", 0, 5)
    attitude_noise: float = _parameter(0.0, "sensors", "", 0, 0.5)

    # From lift_loss_time on, collective_gain is this share smaller.
    lift_loss: float = _parameter(0.0, "faults", "", 0, 1)
    lift_loss_time: float = _parameter(0.0, "faults", "s", 0, 1e6)

    name: str = "Tempest"
    # Each simulated episode draws these parameters uniformly from (low, high).
    uncertainty: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    # Parameters that a fit could not identify: their values are stand-ins, not measurements.
    assumed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in PARAMETERS:
            _check_value(name, getattr(self, name))
        for name, (low, high) in self.uncertainty.items():
            _check_value(name, low)
            _check_value(name, high)
            if low > high:
                raise InputError(f"the uncertainty of {name} runs backwards, from {low:g} to {high:g}")

    def fixing(self, **values: Any) -> Self:
        """This model with some parameters set to known values, which ends their uncertainty."""
        uncertainty = {name: span for name, span in self.uncertainty.items() if name not in values}
        assumed = tuple(name for name in self.assumed if name not in values)
        return replace(self, **values, uncertainty=uncertainty, assumed=assumed)

    def varying(self, **spans: tuple[float, float]) -> Self:
        """This model with some parameters drawn from (low, high) in each episode."""
        return replace(self, uncertainty={**self.uncertainty, **spans})

    def span(self, name: str) -> tuple[float, float]:
        """The lowest and highest value that an episode may draw for a parameter."""
        return self.uncertainty.get(name, (getattr(self, name),) * 2)


# For each numeric parameter, its section in a vehicle file, its unit and its limits.
PARAMETERS: dict[str, Mapping[str, Any]] = {
    item.name: item.metadata for item in fields(VehicleModel) if item.metadata
}
CONSTANTS = tuple(name for name, about in PARAMETERS.items() if about["section"] == "constants")


def _check_value(name: str, value: float) -> None:
    if name not in PARAMETERS:
        raise InputError(f"{name} is not a parameter of a vehicle")
    low, high = PARAMETERS[name]["limits"]
    if not low <= value <= high:
        unit = f" {PARAMETERS[name]['unit']}".rstrip()
        raise InputError(f"{name} is {value:g}, but must be from {low:g} to {high:g}{unit}")


TEMPEST = VehicleModel()
