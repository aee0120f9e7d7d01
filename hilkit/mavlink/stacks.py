"""What differs between the vehicles that hilkit can fly: modes, parameter rules and servo layout."""

from typing import Any

import numpy as np

from hilkit.logs.swash import Mixer, ardupilot_mixer, px4_pwm_mixer
from hilkit.mavlink import constants as mav
from hilkit.mavlink import rules
from hilkit.mavlink.rules import Parameters, Rule


class Stack:
    """An autopilot of no known kind, which includes hilkit's own plain vehicle."""

    name = "an unknown autopilot"
    mode = "OFFBOARD"  # that a pilot switches to
    known = False  # whether its parameters can be checked
    wants_setpoints_first = False  # before it accepts the mode
    hold_mode = mav.PX4_POSITION

    def mode_number(self, passthrough: bool) -> int:
        """Of the mode in which hilkit flies it, as MAV_CMD_DO_SET_MODE takes it."""
        return mav.PX4_OFFBOARD

    def mode_of(self, heartbeat: Any) -> int:
        return heartbeat.custom_mode >> 16 & 0xFF

    def rules(self, parameters: Parameters, simulated: bool, passthrough: bool) -> list[Rule]:
        return []

    def has_passthrough_gains(self, parameters: Parameters) -> bool:
        return True

    def servo_mixer(self, parameters: Parameters, port: int = 0) -> Mixer | None:
        """For the pulse widths of a SERVO_OUTPUT_RAW message."""
        return None

    def thrust(self, collective: float, parameters: Parameters) -> float:
        """The thrust of a setpoint that puts the collective there."""
        return min(max((collective + 1) / 2, 0.0), 1.0)


class Px4(Stack):
    name = "PX4"
    known = True
    wants_setpoints_first = True

    def rules(self, parameters: Parameters, simulated: bool, passthrough: bool) -> list[Rule]:
        return rules.px4_rules(parameters, simulated, passthrough)

    def has_passthrough_gains(self, parameters: Parameters) -> bool:
        return rules.px4_has_passthrough_gains(parameters)

    def servo_mixer(self, parameters: Parameters, port: int = 0) -> Mixer | None:
        return px4_pwm_mixer(parameters, ("PWM_MAIN", "PWM_AUX")[port]) if port < 2 else None

    def thrust(self, collective: float, parameters: Parameters) -> float:
        curve = [parameters[name] for name in rules.PX4_PITCH_CURVE]
        return float(np.interp(collective, curve, (0, 0.25, 0.5, 0.75, 1)))


class ArduPilot(Stack):
    name = "ArduPilot"
    mode = "GUIDED"
    known = True
    ACRO, GUIDED = 1, 4
    hold_mode = GUIDED

    def mode_number(self, passthrough: bool) -> int:
        return self.ACRO if passthrough else self.GUIDED

    def mode_of(self, heartbeat: Any) -> int:
        return heartbeat.custom_mode

    def rules(self, parameters: Parameters, simulated: bool, passthrough: bool) -> list[Rule]:
        return rules.ardupilot_rules(parameters, simulated, passthrough)

    def has_passthrough_gains(self, parameters: Parameters) -> bool:
        return rules.ardupilot_has_passthrough_gains(parameters)

    def servo_mixer(self, parameters: Parameters, port: int = 0) -> Mixer | None:
        return ardupilot_mixer(parameters) if port == 0 else None


def stack_of(heartbeat: Any) -> Stack:
    return {mav.PX4: Px4, mav.ARDUPILOT: ArduPilot}.get(heartbeat.autopilot, Stack)()
