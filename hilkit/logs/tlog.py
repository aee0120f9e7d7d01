"""Reads a MAVLink telemetry log, from the vehicle's own messages and on the vehicle's own clock."""

import functools
import io
import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from hilkit.logs import records
from hilkit.logs.messages import PLACE, Messages, vehicle_of
from hilkit.logs.recording import Progress, Recording, Stopwatch, Stream, converted, from_euler
from hilkit.logs.swash import ardupilot_mixer, px4_mixer, px4_pwm_mixer
from hilkit.logs.table import HELICOPTER, UNKNOWN
from hilkit.state import Array

_CLOCKS = {"time_boot_ms": 1e-3, "time_usec": 1e-6}
_RATES = ("rollspeed", "pitchspeed", "yawspeed")
_SERVOS = tuple(f"servo{number}_raw" for number in range(1, 17))
_CONTROLS = tuple(f"controls[{number}]" for number in range(6))
WANTED = {
    "HEARTBEAT": ("type", "autopilot", "base_mode", "system_status"),
    "PARAM_VALUE": ("param_id", "param_value", "param_type"),
    "ATTITUDE": ("time_boot_ms", "roll", "pitch", "yaw", *_RATES),
    "ATTITUDE_QUATERNION": ("time_boot_ms", "q1", "q2", "q3", "q4", *_RATES),
    "LOCAL_POSITION_NED": ("time_boot_ms", "x", "y", "z", "vx", "vy", "vz"),
    "GLOBAL_POSITION_INT": ("time_boot_ms", "lat", "lon", "relative_alt", "vx", "vy", "vz"),
    "SERVO_OUTPUT_RAW": ("time_usec", "port", *_SERVOS),
    "HIL_ACTUATOR_CONTROLS": ("time_usec", "controls"),
    "EXTENDED_SYS_STATE": ("landed_state",),
}
_TYPES = {"float": "<f4", "double": "<f8", "char": "S"}
_ARDUPILOT, _PX4, _NO_AUTOPILOT = 3, 12, 8
_GROUND_STATION = 6
_ARMED, _STANDBY, _ON_GROUND = 128, 3, 1
_FLOAT_PARAMETER = 9
_SERVO_CLOCK_WRAP = 2**32 / 1e6  # s
_METRES_A_COUNT = 6378137 * math.pi / 180e7  # of latitude
_MAX_SENDERS = 32


@functools.cache
def _dialect() -> dict[int, Any]:
    from pymavlink.dialects.v20 import ardupilotmega

    return dict(ardupilotmega.mavlink_map)


def _dtype(message: Any) -> np.dtype:
    kinds = dict(zip(message.fieldnames, message.fieldtypes, strict=True))
    fields: list[Any] = []
    for name, length in zip(message.ordered_fieldnames, message.array_lengths, strict=True):
        kind = _TYPES.get(kinds[name]) or np.dtype(kinds[name].partition("_")[0]).newbyteorder("<").str
        fields.append((name, f"S{length}") if kind == "S" else (name, kind, (length,) if length else ()))
    return np.dtype(fields)


def _checksum_seeds() -> Array:
    known = records.nothing_known()
    for key, message in _dialect().items():
        if key < len(known):
            known[key] = message.crc_extra
    return known


def looks_like_tlog(head: bytes) -> bool:
    """A tlog has no header, so it is known by its checksums."""
    batch = next(records.batches(io.BytesIO(head), records.TLOG, _checksum_seeds(), lambda done: None))
    return len(batch.keys) >= 10 or batch.lost < len(head) / 2


def read_tlog(file: BinaryIO, progress: Progress) -> Recording:
    senders: defaultdict[int, Messages] = defaultdict(lambda: Messages(_CLOCKS))
    counts, lost, arrivals = Counter[str](), 0, Stopwatch()
    for batch in records.batches(file, records.TLOG, _checksum_seeds(), progress):
        lost += batch.lost
        arrivals.add(batch.gather(batch.starts, batch.lengths, np.dtype([("us", ">u8")]))["us"] / 1e6)
        tally = np.bincount(batch.keys)
        for key in np.flatnonzero(tally).tolist():
            name = _dialect()[key].msgname if key in _dialect() else f"UNKNOWN_{key}"
            counts[name] += int(tally[key])
            if name in WANTED:
                _collect(batch, key, senders)
    vehicles = [sender for sender in senders if _is_vehicle(senders[sender])]
    vehicles = vehicles or [sender for sender in senders if not senders[sender].fields("HEARTBEAT")]
    chosen = max(vehicles, key=lambda sender: senders[sender].counts.total(), default=0)
    recording = _recording(senders[chosen])
    recording.counts, recording.lost_bytes = dict(counts), lost
    attitude = recording.streams.get("attitude")
    # A simulation may outrun the clock of the computer that logged it.
    outruns = attitude and np.ptp(attitude.time) + recording.unread_seconds > 1.05 * arrivals.seconds
    recording.duration = None if outruns else arrivals.seconds
    if len(vehicles) > 1:
        recording.notes.append(f"of {len(vehicles)} vehicles, system {chosen >> 8}, the busiest, is used")
    return recording


def _collect(batch: records.Batch, key: int, senders: defaultdict[int, Messages]) -> None:
    message, data = _dialect()[key], batch.data
    starts = batch.starts[batch.keys == key].astype(np.int64) + records.TLOG_STAMP
    second_version = data[starts] == 0xFD
    address = starts + np.where(second_version, 5, 3)
    sent_by = data[address].astype(int) << 8 | data[address + 1]
    rows = batch.gather(starts + np.where(second_version, 10, 6), data[starts + 1], _dtype(message))
    for sender in np.unique(sent_by).tolist():
        if sender not in senders and len(senders) >= _MAX_SENDERS:
            continue
        own = (sent_by == sender) & (rows["port"] == 0 if message.msgname == "SERVO_OUTPUT_RAW" else True)
        mine, place, messages = rows[own], batch.origin + starts[own], senders[sender]
        messages.counts[message.msgname] += len(mine)
        if message.msgname == "PARAM_VALUE":
            for at, name, value in zip(
                place.tolist(), mine["param_id"].tolist(), _parameter_values(mine).tolist(), strict=True
            ):
                messages.set_parameter(at, name.partition(b"\0")[0].decode("ascii", "replace"), value)
        elif message.msgname == "HIL_ACTUATOR_CONTROLS":
            controls = dict(zip(_CONTROLS, mine["controls"].T, strict=False))
            messages.add(message.msgname, {"time_usec": mine["time_usec"], **controls}, place)
        else:
            messages.add(message.msgname, {name: mine[name] for name in WANTED[message.msgname]}, place)


def _parameter_values(rows: Array) -> Array:
    """PX4 copies an integer's bits into the float, which is then no whole number; ArduPilot converts it."""
    value = rows["param_value"].copy()
    copied = (rows["param_type"] != _FLOAT_PARAMETER) & ~(value == np.round(value))
    return np.where(copied, value.view("<i4"), value)


def _is_vehicle(messages: Messages) -> bool:
    beats = messages.stream("HEARTBEAT", ("type", "autopilot"))
    return (
        beats is not None and beats.values[-1, 0] != _GROUND_STATION and beats.values[-1, 1] != _NO_AUTOPILOT
    )


def _recording(messages: Messages) -> Recording:
    recording = messages.recording("tlog")

    def stream(name: str, *fields: str, scale: float = 1.0) -> Stream | None:
        return messages.stream(name, fields, scale)

    beats = stream("HEARTBEAT", *WANTED["HEARTBEAT"])
    kind, autopilot = beats.values[-1, :2] if beats else (0, 0)
    recording.vehicle = vehicle_of(kind)
    recording.offer("attitude", stream("ATTITUDE_QUATERNION", "q2", "q3", "q4", "q1"))
    recording.offer("attitude", converted(stream("ATTITUDE", "roll", "pitch", "yaw"), from_euler))
    recording.offer("rates", stream("ATTITUDE_QUATERNION", *_RATES), stream("ATTITUDE", *_RATES))
    recording.offer("velocity", stream("LOCAL_POSITION_NED", "vx", "vy", "vz"))
    recording.offer("position", stream("LOCAL_POSITION_NED", "x", "y", "z"))
    if fixes := stream("GLOBAL_POSITION_INT", "lat", "lon", "relative_alt", "vx", "vy", "vz"):
        fixes = fixes.take(fixes.values[:, :2].any(axis=1))
        recording.offer("velocity", converted(fixes, lambda values: values[:, 3:] / 100))
        recording.offer("position", converted(fixes, _local) if len(fixes.time) else None)
    if landed := stream("EXTENDED_SYS_STATE", "landed_state"):
        recording.offer(
            "airborne", converted(landed.take(landed.values[:, 0] > 0), lambda state: state != _ON_GROUND)
        )
    if beats and "airborne" not in recording.streams:  # ArduPilot is on standby until it leaves the ground
        recording.offer(
            "airborne", converted(beats, lambda beat: (beat[:, 2:3] >= _ARMED) & (beat[:, 3:] != _STANDBY))
        )
    if recording.vehicle in (HELICOPTER, UNKNOWN):
        _add_actions(messages, autopilot, recording)
    return recording


def _local(fixes: Array) -> Array:
    """Metres from the first fix, so that no coordinate leaves this module."""
    latitude, longitude = (fixes[:, :2] - fixes[0, :2]).T
    longitude = (longitude + 180e7) % 360e7 - 180e7
    east = longitude * _METRES_A_COUNT * math.cos(math.radians(fixes[0, 0] / 1e7))
    return np.column_stack([latitude * _METRES_A_COUNT, east, -fixes[:, 2] / 1000])


def _add_actions(messages: Messages, autopilot: float, recording: Recording) -> None:
    parameters = messages.parameters
    servos = messages.stream("SERVO_OUTPUT_RAW", _SERVOS)
    controls = messages.stream("HIL_ACTUATOR_CONTROLS", _CONTROLS)
    if servos and (
        attitude := recording.streams.get("attitude")
    ):  # their 32-bit clock wraps after 72 minutes
        behind = (
            np.interp(messages.column("SERVO_OUTPUT_RAW", PLACE), attitude.place, attitude.time) - servos.time
        )
        servos = replace(servos, time=servos.time + np.round(behind / _SERVO_CLOCK_WRAP) * _SERVO_CLOCK_WRAP)
    if servos and autopilot != _PX4 and {"H_SW_TYPE", "H_SWASH_TYPE"} & parameters.keys():
        recording.offer("actions", messages.unmixed(servos, ardupilot_mixer, recording))
    if servos and autopilot != _ARDUPILOT:
        recording.offer("actions", messages.unmixed(servos, px4_pwm_mixer, recording))
    if controls and autopilot != _ARDUPILOT:
        recording.offer("actions", messages.unmixed(controls, px4_mixer, recording))
    if "actions" in recording.streams:
        return
    if servos:
        recording.obstacles.append(
            "the log lacks the parameters that say how its servo outputs were mixed; "
            "download the parameters while logging"
        )
    else:
        recording.obstacles.append("the vehicle sent no servo outputs (SERVO_OUTPUT_RAW)")
