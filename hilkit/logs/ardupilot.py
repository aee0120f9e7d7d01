"""Chooses a flight's signals from the messages of an ArduPilot DataFlash log, old names and new."""

import math
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from hilkit.logs.dataflash import CLOCKS, parse_binary, parse_text
from hilkit.logs.messages import Messages
from hilkit.logs.recording import Progress, Recording, Stream, converted, from_euler
from hilkit.logs.swash import ardupilot_mixer
from hilkit.logs.table import HELICOPTER, UNKNOWN

_ANGLES = ("Roll", "Pitch", "Yaw")
_GYRO = ("GyrX", "GyrY", "GyrZ")
_DEMANDS = ("ROut", "POut", "YOut", "AOut")
_ESTIMATORS = ("XKF1", "NKF1", "EKF1")
_OUTPUTS = [tuple(f"{prefix}{number}" for number in range(1, 15)) for prefix in ("C", "Ch", "Chan")]
_FIELDS = {
    "ATT": _ANGLES,
    "ANG": _ANGLES,
    "IMU": ("I", *_GYRO),
    "RATE": ("R", "P", "Y", *_DEMANDS),
    "RCOU": tuple(name for names in _OUTPUTS for name in names),
    "EV": ("Id",),
    "GPS": ("Time",),
    **dict.fromkeys(_ESTIMATORS, ("C", "VN", "VE", "VD", "PN", "PE", "PD")),
}
WANTED = {name: (*(() if name == "GPS" else CLOCKS), *fields) for name, fields in _FIELDS.items()}
_ARMED, _DISARMED, _LANDED, _NOT_LANDED = 10, 11, 18, 28  # events
_RESETS = (60, 62)  # of the estimator's height and heading
_OTHER_FIRMWARE = {"Plane": "fixed-wing aircraft", "Rover": "ground vehicle", "ArduSub": "submarine"}
_FRAME_CLASSES = {1: "quadrotor", 6: HELICOPTER, 11: "tandem or coaxial helicopter"}


def read_dataflash(file: BinaryIO, progress: Progress, text: bool = False) -> Recording:
    messages, texts = (parse_text if text else parse_binary)(file, WANTED, progress)
    recording = messages.recording("dataflash-text" if text else "dataflash")
    recording.vehicle = _vehicle(messages, texts)

    def stream(name: str, *fields: str, scale: float = 1.0) -> Stream | None:
        return messages.stream(name, fields, scale)

    degree = math.pi / 180
    for name in ("ATT", "ANG"):
        recording.offer("attitude", converted(stream(name, *_ANGLES, scale=degree), from_euler))
    recording.offer("rates", stream("IMU", *_GYRO))
    if "TimeUS" in messages.fields("RATE"):  # in older logs its units differ from one version to the next
        recording.offer("rates", stream("RATE", "R", "P", "Y", scale=degree))
    for name in _ESTIMATORS:
        recording.offer("velocity", stream(name, "VN", "VE", "VD"))
        recording.offer("position", stream(name, "PN", "PE", "PD"))
    if recording.vehicle in (HELICOPTER, UNKNOWN):
        _add_actions(messages, recording)
    _add_states(stream("EV", "Id"), recording)
    _borrow_gps_clock(messages.stream("GPS", ["Time"], 1e-3), recording)
    return recording


def _vehicle(messages: Messages, texts: list[str]) -> str:
    parameters, said = messages.parameters, "\n".join(texts)
    for firmware, vehicle in _OTHER_FIRMWARE.items():
        if f"{firmware} V" in said:
            return vehicle
    if "FRAME_CLASS" in parameters and parameters["FRAME_CLASS"] != 0:
        return _FRAME_CLASSES.get(int(parameters["FRAME_CLASS"]), "multirotor")
    if "Frame: HELI" in said or any(name.startswith(("H_COL_", "H_SW")) for name in parameters):
        return HELICOPTER
    if "Frame: QUAD" in said:
        return "quadrotor"
    return "multirotor" if "Frame: " in said or "FRAME" in parameters else UNKNOWN


def _add_actions(messages: Messages, recording: Recording) -> None:
    channels = max(
        ([name for name in names if name in messages.fields("RCOU")] for names in _OUTPUTS), key=len
    )
    outputs = messages.stream("RCOU", channels) if channels else None
    has_mixing = {"H_SW_TYPE", "H_SWASH_TYPE"} & messages.parameters.keys()
    if outputs and has_mixing:
        recording.offer("actions", messages.unmixed(outputs, ardupilot_mixer, recording))
    demands = messages.stream("RATE", _DEMANDS, clock="TimeUS") if recording.vehicle == HELICOPTER else None
    if demands and np.median(np.abs(demands.values[:, 3])) <= 1:  # before Copter 3.4 it ran to 1000
        actions = np.clip(demands.values * (1, -1, 1, 2) - (0, 0, 0, 1), -1, 1)
        recording.offer("actions", replace(demands, source="RATE outputs", values=actions))
    if "actions" not in recording.streams:
        recording.obstacles.append(
            "the log has no servo outputs (RCOU)"
            if outputs is None
            else "the log's parameters do not say how its servo outputs were mixed (H_SW_TYPE)"
        )


def _add_states(events: Stream | None, recording: Recording) -> None:
    if events is None:
        return
    numbers = events.values[:, 0]
    # Before Copter 3.2 the nearest thing to a take-off event is arming.
    leaves = _ARMED if np.isnan(events.time).all() and _NOT_LANDED not in numbers else _NOT_LANDED
    changes = events.take(np.isin(numbers, (_ARMED, _DISARMED, _LANDED, _NOT_LANDED)))
    if len(changes.time):
        flags = (changes.values == leaves).astype(float)
        if changes.values[0, 0] in (_LANDED, _DISARMED):  # the log began in the air
            changes = replace(changes, time=np.append(0, changes.time), place=np.append(0, changes.place))
            flags = np.vstack([[1], flags])
        recording.streams["airborne"] = replace(changes, values=flags)
    recording.streams["resets"] = replace(events, values=np.cumsum(np.isin(events.values, _RESETS), axis=0))


def _borrow_gps_clock(gps: Stream | None, recording: Recording) -> None:
    """Copter 3.0 stamped only its GPS messages. Others are placed between those, good enough to look at."""
    unstamped = [
        name
        for name in ("attitude", "rates")
        if name in recording.streams and np.isnan(recording.streams[name].time).all()
    ]
    if not unstamped:
        return
    recording.obstacles.append("its messages have no time stamps of their own")
    if gps is None or len((gps := gps.take(gps.values[:, 0] > 0)).time) < 2:
        return
    gps = replace(gps, time=gps.values[:, 0] - gps.values[0, 0])  # not the time of day
    recording.notes.append("times are estimated from where each message lies between GPS messages")
    recording.duration = float(np.ptp(gps.time))
    for name in unstamped:
        stream = recording.streams[name]
        # Spread evenly between fixes, so that a pause in logging stays in one place.
        before = np.searchsorted(gps.place, stream.place) - 1
        rank = np.arange(len(before)) - np.searchsorted(before, before)
        count = np.bincount(before + 1)[before + 1]
        time = gps.time[before] + gps.interval * rank / count
        recording.streams[name] = replace(stream, time=np.where(before < 0, np.nan, time))
