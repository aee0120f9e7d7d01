"""Chooses a flight's signals from the topics of a PX4 ULog, old names and new."""

import functools
from dataclasses import replace

import numpy as np

from hilkit.logs.messages import Messages, vehicle_of
from hilkit.logs.recording import Recording, Stream, converted
from hilkit.logs.swash import px4_mixer, px4_pwm_mixer
from hilkit.logs.table import HELICOPTER, UNKNOWN
from hilkit.logs.ulog import CLOCKS, ULog
from hilkit.state import Array


def _elements(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[{number}]" for number in range(count))


_QUATERNION = ("q[1]", "q[2]", "q[3]", "q[0]")
_XYZ = _elements("xyz", 3)
_OLD_RATES = ("rollspeed", "pitchspeed", "yawspeed")
_RESETS = (
    "xy_reset_counter",
    "z_reset_counter",
    "vxy_reset_counter",
    "vz_reset_counter",
    "heading_reset_counter",
)
_FIELDS = {
    "vehicle_attitude": (*_QUATERNION, *_OLD_RATES, "quat_reset_counter"),
    "vehicle_angular_velocity": _XYZ,
    "sensor_combined": _elements("gyro_rad", 3),
    "vehicle_local_position": ("x", "y", "z", "vx", "vy", "vz", "v_xy_valid", *_RESETS),
    "vehicle_land_detected": ("landed",),
    "actuator_servos": _elements("control", 5),
    "actuator_motors": ("control[1]",),
    "actuator_outputs": _elements("output", 16),
    "actuator_controls_0": _elements("control", 4),
    "vehicle_torque_setpoint": _XYZ,
    "vehicle_thrust_setpoint": ("xyz[2]",),
}
WANTED = {name: (*CLOCKS, *fields) for name, fields in _FIELDS.items()}
_TAIL_MOTOR, _TAIL_SERVO = 10, 11  # values of CA_AIRFRAME
_AIRFRAMES = {0: "multirotor", _TAIL_MOTOR: HELICOPTER, _TAIL_SERVO: HELICOPTER, 12: "coaxial helicopter"}
_PITCH_CURVE = (-0.05, 0.0725, 0.2, 0.325, 0.45)  # PX4's default


def px4_recording(log: ULog) -> Recording:
    messages = log.messages
    recording = messages.recording("ulog")
    recording.vehicle = vehicle_of(messages.parameters.get("MAV_TYPE", 0))
    if recording.vehicle == UNKNOWN and "CA_AIRFRAME" in messages.parameters:
        recording.vehicle = _AIRFRAMES.get(int(messages.parameters["CA_AIRFRAME"]), "vehicle of another kind")
    if log.dropouts:
        recording.notes.append(f"the logger reports {log.dropouts:,} dropout(s)")

    def stream(name: str, *fields: str) -> Stream | None:
        return messages.stream(name, fields)

    recording.offer("attitude", stream("vehicle_attitude", *_QUATERNION))
    recording.offer(
        "rates", stream("vehicle_angular_velocity", *_XYZ) or stream("vehicle_attitude", *_OLD_RATES)
    )
    valid = stream("vehicle_local_position", "v_xy_valid")
    for quantity, fields in (("velocity", ("vx", "vy", "vz")), ("position", ("x", "y", "z"))):
        found = stream("vehicle_local_position", *fields)
        recording.offer(quantity, found.take(valid.values[:, 0] > 0) if found and valid else found)
    recording.offer(
        "airborne", converted(stream("vehicle_land_detected", "landed"), lambda landed: 1 - landed)
    )
    counters = [name for name in _RESETS if name in messages.fields("vehicle_local_position")]
    resets = (
        stream("vehicle_local_position", *counters)
        if counters
        else stream("vehicle_attitude", "quat_reset_counter")
    )
    recording.offer("resets", converted(resets, lambda counts: counts.sum(axis=1, keepdims=True)))
    if recording.vehicle in (HELICOPTER, UNKNOWN):
        _add_actions(messages, recording)
    # The raw gyro has its bias and vibration, so it is worth having only where the estimate is slow.
    if "rates" not in recording.streams or recording.streams["rates"].interval > 0.025:
        recording.offer("rates", stream("sensor_combined", *_elements("gyro_rad", 3)))
    return recording


def _add_actions(messages: Messages, recording: Recording) -> None:
    parameters = messages.parameters

    def stream(name: str) -> Stream | None:
        return messages.stream(
            name, [key for key in _FIELDS[name] if key in messages.fields(name)], clock="timestamp"
        )

    servos, motors, outputs = stream("actuator_servos"), stream("actuator_motors"), stream("actuator_outputs")
    if servos and parameters.get("CA_AIRFRAME") == _TAIL_MOTOR:
        servos = (
            replace(servos, values=np.column_stack([_held(motors, servos), servos.values]))
            if motors
            else None
        )
    if servos and parameters.get("CA_AIRFRAME") in (_TAIL_MOTOR, _TAIL_SERVO):
        recording.offer("actions", messages.unmixed(servos, functools.partial(px4_mixer, first=0), recording))
    if outputs and "actions" not in recording.streams:
        recording.offer("actions", messages.unmixed(outputs, px4_pwm_mixer, recording))
    demands, thrust = stream("vehicle_torque_setpoint"), stream("vehicle_thrust_setpoint")
    demands = (
        replace(demands, values=np.column_stack([demands.values, -_held(thrust, demands)]))
        if demands and thrust
        else None
    )
    for found in (demands, stream("actuator_controls_0")):
        if found and found.values.shape[1] == 4 and recording.vehicle == HELICOPTER:
            roll, pitch, yaw, lift = found.values.T
            if (
                "CA_AIRFRAME" in parameters
            ):  # before that the curve was in a mixer file, and is not in the log
                curve = [parameters.get(f"CA_HELI_PITCH_C{n}", pitch) for n, pitch in enumerate(_PITCH_CURVE)]
                lift = np.interp(lift, np.linspace(0, 1, len(curve)), curve)
            recording.offer("actions", replace(found, values=np.column_stack([roll, -pitch, yaw, lift])))
    if "actions" not in recording.streams:
        recording.obstacles.append(
            "the log has no helicopter servo outputs (actuator_servos) or torque setpoints"
        )


def _held(source: Stream, onto: Stream) -> Array:
    """The first value of the sample of `source` that was logged nearest to each sample of `onto`."""
    same_count = len(source.time) == len(onto.time)
    nearest = np.searchsorted((source.place[1:] + source.place[:-1]) / 2, onto.place)
    index = np.arange(len(onto.time)) if same_count else nearest
    return np.where(np.abs(source.time[index] - onto.time) < 0.25, source.values[index, 0], np.nan)
