"""What each stack's parameters must be, on a real aircraft and on a simulated one."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

Parameters = Mapping[str, float]
MAX_SETPOINT_TIMEOUT = 1.0  # s


@dataclass(frozen=True)
class Rule:
    names: tuple[str, ...]  # the first that the vehicle has; releases rename parameters
    wanted: str
    holds: Callable[[float], bool]
    why: str = ""
    optional: bool = False  # a release that lacks the parameter is fine

    def broken_by(self, parameters: Parameters) -> str | None:
        found = [name for name in self.names if name in parameters]
        if (found and self.holds(parameters[found[0]])) or (not found and self.optional):
            return None
        fact = f"{found[0]} is {parameters[found[0]]:g}" if found else f"{self.names[0]} could not be read"
        return f"{fact} but must be {self.wanted}" + (f" ({self.why})" if self.why else "")


def wrong_parameters(rules: Iterable[Rule], parameters: Parameters) -> list[str]:
    return [fault for rule in rules if (fault := rule.broken_by(parameters))]


def _equal(names: str, *values: float, why: str = "", optional: bool = False) -> Rule:
    def holds(found: float) -> bool:
        return any(math.isclose(found, value, rel_tol=1e-3, abs_tol=1e-6) for value in values)

    return Rule(tuple(names.split()), " or ".join(f"{value:g}" for value in values), holds, why, optional)


def _stabilising(name: str) -> Rule:
    return Rule((name,), "above 0", lambda gain: gain > 0, "passthrough gains leave no rate feedback")


def _short(name: str) -> Rule:
    why = "a cut link leaves the last setpoint held for this long"
    return Rule((name,), "from 0.2 to 1 s", lambda seconds: 0.199 < seconds <= MAX_SETPOINT_TIMEOUT, why)


_PX4_AXES = ("MC_ROLLRATE", "MC_PITCHRATE", "MC_YAWRATE")
PX4_PITCH_CURVE = tuple(f"CA_HELI_PITCH_C{point}" for point in range(5))


def px4_has_passthrough_gains(parameters: Parameters) -> bool:
    return parameters.get("MC_ROLLRATE_P") == 0 and parameters.get("MC_ROLLRATE_FF", 0) > 0.9


def px4_rules(parameters: Parameters, simulated: bool, passthrough: bool) -> list[Rule]:
    rules = [Rule(PX4_PITCH_CURVE[:1], "from -1 to 1", lambda pitch: abs(pitch) <= 1)]
    for lower, name in itertools.pairwise(PX4_PITCH_CURVE):
        floor = parameters.get(lower, -math.inf)
        rules.append(Rule((name,), f"above {lower}", float(floor).__lt__, "so that thrust means thrust"))
    rules.append(_equal("MAV_FWDEXTSP", 1, why="or PX4 ignores setpoints", optional=True))
    if passthrough:
        rules += [_equal(f"{axis}_FF", 1) for axis in _PX4_AXES]
        rules += [_equal(f"{axis}_{term}", 0) for axis in _PX4_AXES for term in "PID"]
        rules.append(_equal("MC_YAW_TQ_CUTOFF", 0, optional=True))
    else:
        rules += [_stabilising(f"{axis}_P") for axis in _PX4_AXES]
        rules += [
            Rule((f"{axis}_FF",), "below 1", (1.0).__gt__, "1 is for passthrough") for axis in _PX4_AXES
        ]
    if not simulated:
        failsafe = _equal("COM_OBL_RC_ACT", 5, 3, 4, why="hold, return or land when setpoints stop")
        return [*rules, _short("COM_OF_LOSS_T"), failsafe]
    functions = enumerate((101, 201, 202, 203, 204), 1)
    return [
        _equal("CA_AIRFRAME", 11, why="a helicopter with a tail servo"),
        *(_equal(f"HIL_ACT_FUNC{n} PWM_MAIN_FUNC{n}", function) for n, function in functions),
        *(_equal(f"CA_HELI_YAW_{term}_S", 0, why="the Tempest has no rotor torque") for term in ("CP", "TH")),
        *rules,
    ]


_ARDUPILOT_AXES = ("ATC_RAT_RLL", "ATC_RAT_PIT", "ATC_RAT_YAW")
_THRUST_AS_THRUST = 8  # a bit of GUID_OPTIONS
PASSTHROUGH_STICK_RATE = math.degrees(2)  # with a feed-forward of 0.5, full stick is full travel


def ardupilot_has_passthrough_gains(parameters: Parameters) -> bool:
    return all(parameters.get(f"{axis}_P") == 0 for axis in _ARDUPILOT_AXES)


def ardupilot_rules(parameters: Parameters, simulated: bool, passthrough: bool) -> list[Rule]:
    rules = [_equal("H_FLYBAR_MODE", 0, why="it bypasses the rate loop", optional=True)]
    if passthrough:
        rules += _ardupilot_passthrough_rules()
    else:
        why = "or thrust means climb rate"
        rules.append(
            Rule(("GUID_OPTIONS",), "8, or include it", lambda bits: bool(int(bits) & _THRUST_AS_THRUST), why)
        )
        rules += [_stabilising(f"{axis}_P") for axis in _ARDUPILOT_AXES]
    if not simulated:
        return [
            *rules,
            _short("GUID_TIMEOUT"),
            Rule(("FS_THR_ENABLE",), "not 0", bool, "a failsafe for the pilot's radio"),
            _equal("FS_EKF_ACTION", 1, 2, 3, why="a failsafe for the estimator"),
        ]
    return [
        _equal("FRAME_CLASS", 6, why="a single-rotor helicopter"),
        _equal("H_RSC_MODE", 2, why="the rotor follows the interlock"),
        _equal("RC8_OPTION", 32, why="channel 8 is the interlock"),
        _equal("H_TAIL_TYPE", 0, why="a tail servo"),
        Rule(("SIM_RATE_HZ",), "720 or more", (720.0).__le__, "or arming is refused"),
        *rules,
    ]


def _ardupilot_passthrough_rules() -> list[Rule]:
    rules = [_equal(f"{axis}_FF", 0.5) for axis in _ARDUPILOT_AXES]
    rules += [_equal(f"{axis}_{term}", 0) for axis in _ARDUPILOT_AXES for term in ("P", "I", "D", "FLTT")]
    rules += [_equal(f"ATC_ACCEL_{axis}_MAX ATC_ACC_{axis}_MAX", 0) for axis in "RPY"]
    rules += [_equal(name, PASSTHROUGH_STICK_RATE) for name in ("ACRO_RP_RATE", "ACRO_Y_RATE")]
    zeros = (
        "ACRO_TRAINER ACRO_BAL_ROLL ACRO_BAL_PITCH ACRO_RP_EXPO ACRO_Y_EXPO IM_ACRO_COL_EXP ATC_HOVR_ROL_TRM"
    )
    rules += [_equal(name, 0) for name in zeros.split()]
    rules += [_equal("ACRO_OPTIONS", 2), _equal("H_CYC_MAX", 4500)]
    for channel in range(1, 5):
        ends = {"MIN": 1000, "TRIM": 1500, "MAX": 2000, "DZ": 0}
        rules += [_equal(f"RC{channel}_{end}", value) for end, value in ends.items()]
    return rules
