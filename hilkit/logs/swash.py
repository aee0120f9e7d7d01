"""How ArduPilot and PX4 mix a helicopter's four commands into servo outputs, and the way back.

Actions have hilkit's signs: positive elevator pitches the nose down, where both stacks' pitch is nose up.
A parameter that is absent takes the stack's default.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hilkit.errors import InputError
from hilkit.state import Array

Parameters = Mapping[str, float]


@dataclass(frozen=True)
class Mixer:
    """The swash servos, then the tail. A servo's travel is `matrix @ action + offset`, within ±1."""

    name: str
    channels: tuple[int, ...]  # each servo's place among the outputs, from 0
    matrix: Array  # [servos, 4]
    offset: Array  # [servos]
    ends: Array  # [3, servos]: the output at a travel of -1, 0 and 1
    # With servo linearisation, a swash servo's travel t becomes scale * asin(sine * t).
    sine: float = 0.0
    scale: float = 0.0
    assumed: tuple[str, ...] = ()  # parameters that matter and were absent

    def __post_init__(self) -> None:
        finite = all(np.isfinite(part).all() for part in (self.matrix, self.offset, self.ends))
        if not finite or np.linalg.matrix_rank(self.matrix) < 4 or (self.ends[0] == self.ends[2]).any():
            raise InputError(
                f"the parameters of the {self.name} swashplate do not give four separate controls"
            )

    def mix(self, actions: ArrayLike) -> Array:
        """The outputs [..., max(channels) + 1] for actions [..., 4]; other channels are 0."""
        travel = np.clip(np.asarray(actions, float) @ self.matrix.T + self.offset, -1, 1)
        if self.sine:
            travel[..., :-1] = self.scale * np.arcsin(self.sine * travel[..., :-1])
        low, centre, high = self.ends
        outputs = np.zeros((*travel.shape[:-1], max(self.channels) + 1))
        outputs[..., self.channels] = centre + travel * np.where(travel > 0, high - centre, centre - low)
        return outputs

    def unmix(self, outputs: ArrayLike) -> Array:
        """The actions [..., 4] that outputs [..., channels] amount to. They are not clipped."""
        low, centre, high = self.ends
        moved = np.asarray(outputs)[..., self.channels] - centre
        span = np.where(moved * (high - low) > 0, high - centre, centre - low)
        travel = moved / np.where(span == 0, np.inf, span)
        if self.sine:
            travel[..., :-1] = np.sin(travel[..., :-1] / self.scale) / self.sine
        return (travel - self.offset) @ self._inverse

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.pinv(self.matrix).T


def _factors(*degrees: float) -> list[tuple[float, float, float]]:
    """Roll, pitch and collective factors of servos at these angles, clockwise from the nose."""
    return [(-math.sin(angle), math.cos(angle), 1.0) for angle in np.radians(degrees)]


def _ardupilot_plate(parameters: Parameters) -> tuple[str, list[tuple[float, float, float]]]:
    if "H_SW_TYPE" in parameters or "H_SWASH_TYPE" not in parameters:
        kind = parameters.get("H_SW_TYPE", 3)
        positions = [parameters.get(f"H_SW_H3_SV{n}_POS", at) for n, at in enumerate((-60, 60, 180), 1)]
        phase = parameters.get("H_SW_H3_PHANG", 0)
    else:  # before Copter 4.0
        kind = parameters["H_SWASH_TYPE"]
        positions = [parameters.get(f"H_SV{n}_POS", at) for n, at in enumerate((-60, 60, 180), 1)]
        phase = parameters.get("H_PHANG", 0)
    plates: dict[float, tuple[str, list[tuple[float, float, float]]]] = {
        0: ("H3", _factors(*(position - phase for position in positions))),
        1: ("H1", [(1, 0, 0), (0, 1, 0), (0, 0, 1)]),
        2: ("H3-140", [(1, 1, 1), (-1, 1, 1), (0, -1, 1)]),
        3: ("H3-120", _factors(-60, 60, 180)),
        4: ("H4-90", _factors(-90, 90, 180, 0)),
        5: ("H4-45", _factors(-45, 45, -135, 135)),
    }
    if kind not in plates:
        raise InputError(f"ArduPilot's swashplate type {kind:g} is not one that hilkit knows")
    return plates[kind]


def _ardupilot_servo(parameters: Parameters, motor: int, is_tail: bool) -> tuple[int, list[float]]:
    """The channel and the ends of the servo that has the function of this motor number."""
    assigned = (n for n in range(1, 33) if parameters.get(f"SERVO{n}_FUNCTION") == 32 + motor)
    number = next(assigned, motor)
    # Servos have been described as RCn_, then HSn_ or H_SVn_, and now SERVOn_.
    names = (f"SERVO{number}", f"H_SV{number}", f"HS{number}")
    described = (name for name in names if f"{name}_TRIM" in parameters or f"{name}_REV" in parameters)
    prefix = next(described, names[0])
    trim = parameters.get(f"{prefix}_TRIM", 1500)
    ends = [trim - 500, trim, trim + 500]
    if is_tail:
        ends = [parameters.get(f"{prefix}_MIN", 1000), trim, parameters.get(f"{prefix}_MAX", 2000)]
    backwards = parameters.get(f"{prefix}_REVERSED", 0) or parameters.get(f"{prefix}_REV", 1) < 0
    return number - 1, ends[::-1] if backwards else ends


def ardupilot_mixer(parameters: Parameters) -> Mixer:
    """For pulse widths in µs. Collective -1 to 1 spans H_COL_MIN to H_COL_MAX."""
    name, factors = _ardupilot_plate(parameters)
    low, high = parameters.get("H_COL_MIN", 1250), parameters.get("H_COL_MAX", 1750)
    sign = -1 if parameters.get("H_SW_COL_DIR", parameters.get("H_COL_CTRL_DIR", 0)) else 1
    reach, middle = sign * (high - low) / 1000, sign * (high + low - 3000) / 1000
    matrix = [(0.9 * roll, -0.9 * pitch, 0, reach * lift) for roll, pitch, lift in factors]
    motors = (1, 2, 3, 5)[: len(factors)]
    channels, ends = zip(
        *(_ardupilot_servo(parameters, motor, motor == 4) for motor in (*motors, 4)), strict=True
    )
    offset = np.array([middle * lift for _, _, lift in factors] + [0])
    needed = [f"SERVO{channel + 1}_{what}" for channel in channels for what in ("REVERSED", "TRIM")]
    needed = ["H_COL_MIN", "H_COL_MAX", *(() if "H_SWASH_TYPE" in parameters else ("H_SW_COL_DIR", *needed))]
    mixer = Mixer(
        name,
        channels,
        np.array([*matrix, (0, 0, 1, 0)], float),
        offset,
        np.array(ends, float).T,
        assumed=tuple(name for name in needed if name not in parameters),
    )
    return replace(mixer, sine=0.766044, scale=1.145916) if parameters.get("H_SW_LIN_SVO") else mixer


def px4_mixer(parameters: Parameters, first: int = 1) -> Mixer:
    """For outputs within ±1, with the tail at place `first` and the swash servos after it.

    The default suits HIL_ACTUATOR_CONTROLS, which has the main rotor at place 0. Collective is the blade
    pitch that PX4's curve gave; rudder includes PX4's torque compensation, as the tail felt it.
    """
    count = min(max(parameters.get("CA_SP0_COUNT", 3), 3), 4)
    servos = range(4 if count == 4 else 3)
    factors = _factors(*(parameters.get(f"CA_SP0_ANG{n}", (0, 140, 220, 0)[n]) for n in servos))
    arms = [parameters.get(f"CA_SP0_ARM_L{n}", 1) for n in servos]
    matrix = [(arm * roll, -arm * pitch, 0, 1) for arm, (roll, pitch, _) in zip(arms, factors, strict=True)]
    tail = (0, 0, -1 if parameters.get("CA_HELI_YAW_CCW") else 1, 0)
    mixer = Mixer(
        f"{len(servos)}-servo",
        (*(first + 1 + n for n in servos), first),
        np.array([*matrix, tail], float),
        np.array([parameters.get(f"CA_SV_CS{n}_TRIM", 0) for n in servos] + [0], float),
        np.repeat([[-1.0], [0.0], [1.0]], len(servos) + 1, axis=1),
        assumed=tuple(name for n in servos if (name := f"CA_SP0_ANG{n}") not in parameters),
    )
    throw = math.radians(parameters.get("CA_MAX_SVO_THROW", 0))
    return replace(mixer, sine=math.sin(throw), scale=1 / throw) if 0 < throw < math.pi else mixer


def px4_pwm_mixer(parameters: Parameters, bank: str = "PWM_MAIN") -> Mixer | None:
    """For the pulse widths of one bank of outputs, or None if that bank lacks the tail or a swash servo."""
    mixer = px4_mixer(parameters)
    swash = range(len(mixer.channels) - 1)
    tail_is_motor = parameters.get("CA_AIRFRAME") == 10
    functions = [201 + n for n in swash] + [102] if tail_is_motor else [202 + n for n in swash] + [201]
    numbers = {parameters.get(f"{bank}_FUNC{n}"): n for n in range(16, 0, -1)}
    if not all(function in numbers for function in functions):
        return None
    reversed_mask = parameters.get(f"{bank}_REV", 0)
    ends = []
    for function in functions:
        number = numbers[function]
        low, high = parameters.get(f"{bank}_MIN{number}", 1000), parameters.get(f"{bank}_MAX{number}", 2000)
        if reversed_mask // 2 ** (number - 1) % 2:
            low, high = high, low
        # A motor's range holds 0 to 1, a servo's -1 to 1.
        ends.append((2 * low - high, low, high) if function == 102 else (low, (low + high) / 2, high))
    channels = tuple(numbers[function] - 1 for function in functions)
    return replace(mixer, channels=channels, ends=np.array(ends, float).T)
