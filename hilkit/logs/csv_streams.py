"""Turns the columns of a CSV into a recording's streams, in hilkit's frames."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.columns import GROUPS, ColumnMap
from hilkit.logs.messages import Messages
from hilkit.logs.recording import Recording, Stream, from_euler
from hilkit.state import ACTIONS, Array, multiply

_MAX_FAULTY = 0.25  # share of samples; more is a wrong format, not damage
_FARTHEST_TARGET = 1e5  # m
_ENU_TO_NED = (math.sqrt(0.5), math.sqrt(0.5), 0.0, 0.0)
_FRD_TO_FLU = (1.0, 0.0, 0.0, 0.0)
_MOTOR = re.compile(r"(u|m|mot|motor|rotor|esc|rpm)[ _]?\d", re.IGNORECASE)


def add_streams(
    recording: Recording, messages: Messages, headers: Mapping[str, str], frames: ColumnMap
) -> None:
    """`messages` has one kind for each group of signals, and `headers` each signal's name in the file."""
    streams = recording.streams

    def gather(group: str, needed: int) -> Stream | None:
        """A group's signals side by side, if it has the first few that are needed."""
        names, fields = GROUPS[group][0], messages.fields(group)
        present = [
            name for name in names if name in fields and np.isfinite(messages.column(group, name)).any()
        ]
        if not (stream := messages.stream(group, present)):
            return None
        if absent := [name for name in names[:needed] if name not in present]:
            recording.notes.append(f"there is no column for {', '.join(absent)}")
            return None
        values = np.full((len(stream.time), len(names)), np.nan)
        values[:, [names.index(name) for name in present]] = stream.values
        source = ", ".join(headers[name] for name in present)
        return _in_order(replace(stream, source=source, values=values), headers["time"])

    if found := gather("quaternion", 2) or gather("euler", 2):
        recording.has_heading = bool(np.isfinite(found.values[:, 2]).any())
        streams["attitude"] = replace(found, values=_in_our_frames(_quaternions(found), frames))
    for group in ("rates", "body_velocity", "velocity", "body_position", "position"):
        if f"body_{group}" in streams or group in streams or not (found := gather(group, 3)):
            continue
        # Beside a velocity in the world's frame, x, y and z are in that frame too.
        quantity = "position" if group == "body_position" and "velocity" in streams else group
        if quantity == "body_position" and _are_coordinates(found.values):
            recording.notes.append(
                f"{found.source} look like map coordinates, not offsets from the target, and were left out; "
                "if they are metres north, east and down, name them pn, pe and pd with --columns"
            )
        elif quantity in ("velocity", "position") and frames.world == "enu":
            streams[quantity] = replace(found, values=found.values[:, [1, 0, 2]] * (1, 1, -1))
        elif quantity not in ("velocity", "position") and frames.body == "flu":
            streams[quantity] = replace(found, values=found.values * (1, -1, -1))
        else:
            streams[quantity] = found
    if not recording.has_heading:
        recording.notes.append("there is no heading, so earth-frame velocity and position cannot be used")
    for quantity in ("actions", "excitation", "segment"):
        if found := gather(quantity, 0):
            streams[quantity] = found
    if found := gather("airborne", 0):
        airborne, landed = found.values.T
        streams["airborne"] = replace(
            found, values=np.where(np.isnan(airborne), 1 - landed, airborne)[:, None]
        )


def explain_absent_commands(recording: Recording, headers: Sequence[str]) -> None:
    actions = recording.streams.get("actions")
    absent = [name for n, name in enumerate(ACTIONS) if not actions or np.isnan(actions.values[:, n]).all()]
    words = f"there is no column for {', '.join(absent)}"
    motors = [name.strip() for name in headers if _MOTOR.fullmatch(name.strip())]
    if actions:
        recording.notes += [words] * bool(absent)
    elif len(motors) >= 4:
        recording.obstacles.append(
            f"{words}: {', '.join(motors[:8])} look like the motors of a quadrotor or other multirotor, "
            "not a helicopter's controls (if they are, name them with --columns)"
        )
    else:
        recording.obstacles.append(f"{words}; name the commands with --columns")


def _in_order(stream: Stream, clock: str) -> Stream:
    steps = np.diff(stream.time)
    if (steps < 0).sum() > 0.9 * len(steps):  # sorted with the newest first
        return replace(stream, time=stream.time[::-1], values=stream.values[::-1], place=-stream.place[::-1])
    if (steps <= 0).sum() > _MAX_FAULTY * len(steps):
        raise InputError(f"the times in column {clock!r} repeat or are out of order")
    return stream


def _are_coordinates(positions: Array) -> bool:
    """Degrees barely change beside their size, and a map grid's metres are far from its origin."""
    fixes = positions[np.isfinite(positions[:, :2]).all(axis=1) & positions[:, :2].any(axis=1), :2]
    if not len(fixes):
        return False
    low, middle, high = np.percentile(fixes, (1, 50, 99), axis=0)
    return bool(np.hypot(*middle) > min(100 * np.hypot(*(high - low)), _FARTHEST_TARGET))


def _quaternions(stream: Stream) -> Array:
    values = stream.values
    if values.shape[1] == 3:
        if _are_degrees(values):
            raise InputError(
                f"some of {stream.source} look like degrees, not rad; "
                "give their unit in the header or with --columns"
            )
        return from_euler(np.where(np.isnan(values).all(axis=0), 0, values))
    x, y, z, w = values.T
    if np.isnan(z).all():
        z[:] = -x * y / np.sqrt(np.maximum(1 - x * x - y * y, 1e-9))
    if np.isnan(w).all():
        w[:] = np.sqrt(np.maximum(1 - x * x - y * y - z * z, 0))
    if np.mean(np.abs(np.square(values).sum(axis=1) - 1) > 0.02) > _MAX_FAULTY:
        raise InputError(
            f"{stream.source} are not parts of a unit quaternion; angles belong in roll, pitch and yaw"
        )
    return values


def _are_degrees(angles: Array) -> bool:
    """An unwrapped heading may count many turns, but it starts within one and never leaps by more."""
    heading, turn = angles[np.isfinite(angles[:, 2]), 2], 2 * math.pi + 0.01
    starts_far = len(heading) > 0 and np.abs(heading[:3]).min() > turn
    wraps = np.abs(np.abs(np.diff(heading)) - 360) < 10
    return bool((np.abs(angles[:, :2]) > turn / 2).any(axis=1).mean() > 0.05 or starts_far or wraps.any())


def _in_our_frames(attitude: Array, frames: ColumnMap) -> Array:
    if frames.world == "enu":
        attitude = multiply(_ENU_TO_NED, attitude)
    return multiply(attitude, _FRD_TO_FLU) if frames.body == "flu" else attitude
