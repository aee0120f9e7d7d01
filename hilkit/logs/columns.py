"""Says which column of a CSV holds which signal, in what unit and frame: by its name, or by a user's map."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hilkit.errors import InputError
from hilkit.files import read_toml
from hilkit.logs.layout import prefixed
from hilkit.logs.table import UNKNOWN
from hilkit.state import ACTIONS

_DEGREE = math.pi / 180
# For each unit, what is subtracted and then the factor to SI.
_TIME = {
    "s": (0, 1),
    "sec": (0, 1),
    "seconds": (0, 1),
    "ms": (0, 1e-3),
    "us": (0, 1e-6),
    "ns": (0, 1e-9),
    "min": (0, 60),
}
_LENGTH = {"m": (0, 1), "cm": (0, 0.01), "mm": (0, 0.001), "ft": (0, 0.3048)}
_SPEED = {f"{unit}/s": scale for unit, scale in _LENGTH.items()} | {
    "km/h": (0, 1 / 3.6),
    "kt": (0, 1852 / 3600),
}
_ANGLE = {"rad": (0, 1), "deg": (0, _DEGREE), "cdeg": (0, _DEGREE / 100)}
_RATE = {f"{unit}/s": scale for unit, scale in _ANGLE.items()}
_PLAIN = {"1": (0, 1), "-": (0, 1)}
_COMMAND = _PLAIN | {"%": (0, 0.01), "pwm": (1500, 0.002), "us": (1500, 0.002)}

GROUPS: dict[str, tuple[tuple[str, ...], Mapping[str, tuple[float, float]]]] = {
    "time": (("time",), _TIME),
    "body_velocity": (("u", "v", "w"), _SPEED),
    "velocity": (("vn", "ve", "vd"), _SPEED),
    "body_position": (("x", "y", "z"), _LENGTH),
    "position": (("pn", "pe", "pd"), _LENGTH),
    "rates": (("p", "q", "r"), _RATE),
    "quaternion": (("qx", "qy", "qz", "qw"), _PLAIN),
    "euler": (("roll", "pitch", "yaw"), _ANGLE),
    "actions": (ACTIONS, _COMMAND),
    "excitation": (prefixed("excitation", ACTIONS), _COMMAND),
    "airborne": (("airborne", "landed"), _PLAIN),
    "segment": (("hilkit_segment",), _PLAIN),
}
_UNITS = {signal: units for signals, units in GROUPS.values() for signal in signals}
_OTHER_NAMES = {
    "time": "t timestamp seconds elapsed",
    "vn": "vx vel_n",
    "ve": "vy vel_e",
    "vd": "vz vel_d",
    "pn": "north",
    "pe": "east",
    "pd": "down",
    "p": "ang_vel_x gyro_x gyrx rollspeed roll_rate",
    "q": "ang_vel_y gyro_y gyry pitchspeed pitch_rate",
    "r": "ang_vel_z gyro_z gyrz yawspeed yaw_rate",
    "roll": "phi",
    "pitch": "theta",
    "yaw": "psi heading",
}
_NUMBERED_QUATERNION = {"qw": "q0", "qx": "q1", "qy": "q2", "qz": "q3"}
_WITH_UNIT = re.compile(r"(.*?)[ _]*[(\[]([^()\[\]]*)[)\]]")


@dataclass(frozen=True)
class Column:
    header: str
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0

    def conversion(self, signal: str) -> tuple[float, float]:
        """What to subtract from a cell, and then the factor."""
        unit = (
            (self.unit or "").lower().replace("°", "deg").replace("µ", "u").replace("μ", "u").replace(" ", "")
        )
        if unit and unit not in _UNITS[signal]:
            known = ", ".join(_UNITS[signal])
            raise InputError(f"the unit {self.unit!r} of column {self.header!r} is not one of {known}")
        zero, factor = _UNITS[signal].get(unit, (0, 1))
        return zero + self.offset, factor * self.scale


@dataclass(frozen=True)
class ColumnMap:
    """Signals that it does not name are found by their usual names."""

    columns: Mapping[str, Column] = field(default_factory=dict)
    world: str = "ned"  # or enu, in which vn, ve and vd name the file's x, y and z
    body: str = "frd"  # or flu
    vehicle: str = UNKNOWN

    def locate(self, headers: Sequence[str]) -> dict[str, tuple[int, Column]]:
        """The place and description of each signal that a header row has."""
        whole = [_key(header) for header in headers]
        split = [_name_and_unit(header) for header in headers]
        names = [name for name, _ in split]
        found = {}
        for signal, column in self.columns.items():
            for keys in (whole, names):
                if signal not in found and _key(column.header) in keys:
                    place = keys.index(_key(column.header))
                    unit = column.unit or (split[place][1] if column.scale in (1, -1) else None)
                    found[signal] = place, Column(headers[place].strip(), unit, column.scale, column.offset)
        taken = {place for place, _ in found.values()}
        for signal in _UNITS:
            spellings = [signal, *_OTHER_NAMES.get(signal, "").split()]
            spellings += (
                [_NUMBERED_QUATERNION[signal]] if signal in _NUMBERED_QUATERNION and "q0" in names else []
            )
            spellings += [name for name in names if signal == "time" and name.startswith(("t_", "time_"))]
            places = [
                names.index(name) for name in spellings if name in names and names.index(name) not in taken
            ]
            if places and signal not in self.columns:
                found[signal] = places[0], Column(headers[places[0]].strip(), split[places[0]][1])
        return found


def _key(header: str) -> str:
    return "_".join(header.lower().strip(" \t\"'#\ufeff\xa0\u200b").replace("-", " ").split())


def _name_and_unit(header: str) -> tuple[str, str | None]:
    if len(header) < 200 and (match := _WITH_UNIT.fullmatch(header.strip())):
        return _key(match[1]), match[2]
    name = _key(header)
    stem, _, ending = name.rpartition("_")
    if stem and ending in (*_TIME, *_ANGLE):
        return stem, ending
    return ("time", name[-2:]) if name in ("timeus", "timems") else (name, None)


def load_column_map(path: Path) -> ColumnMap:
    document = read_toml(path, "column map")
    try:
        return _column_map({key.lower(): value for key, value in document.items()})
    except InputError as error:
        raise InputError(f"the column map {path}: {error}") from None


def _column_map(document: dict[str, Any]) -> ColumnMap:
    entries = document.pop("columns", {})
    choices = {"world": ("ned", "enu"), "body": ("frd", "flu"), "vehicle": ("helicopter", "multirotor")}
    for key, value in document.items():
        if key not in choices:
            raise InputError(f"{key} is not one of world, body, vehicle and [columns]")
        if str(value).lower() not in choices[key]:
            raise InputError(f"{key} is {value!r}, but must be {' or '.join(choices[key])}")
    if not isinstance(entries, dict):
        raise InputError("columns must be a table, under the line [columns]")
    columns = {signal.lower(): _column(signal.lower(), entry) for signal, entry in entries.items()}
    return ColumnMap(columns, **{key: value.lower() for key, value in document.items()})


def _column(signal: str, entry: Any) -> Column:
    if signal not in _UNITS:
        raise InputError(f"{signal} is not a signal; the signals are {', '.join(_UNITS)}")
    entry = {"column": entry} if isinstance(entry, str) else entry
    kinds: dict[str, Any] = {"column": str, "unit": str, "scale": int | float, "offset": int | float}
    if not isinstance(entry, dict) or not all(
        isinstance(value, kinds.get(key, ())) for key, value in entry.items()
    ):
        raise InputError(
            f'{signal} must be "NAME" or {{column = "NAME", unit = "UNIT", scale = 1, offset = 0}}'
        )
    column = Column(
        entry.get("column", signal), entry.get("unit"), entry.get("scale", 1), entry.get("offset", 0)
    )
    if not all(map(math.isfinite, column.conversion(signal))) or not column.scale:
        raise InputError(f"the scale and offset of {signal} must be finite, and the scale not zero")
    return column
