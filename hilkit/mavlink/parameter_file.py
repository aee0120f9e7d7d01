"""Reads the parameter files of ArduPilot, Mission Planner and QGroundControl."""

import math
import re
from pathlib import Path

from hilkit.errors import InputError
from hilkit.files import read_bytes

_NAME = re.compile(r"[A-Z][A-Z0-9_]{0,15}")


def read_parameter_file(path: Path) -> dict[str, float]:
    """Lines of `NAME VALUE` or `NAME,VALUE`, or QGroundControl's `SYSTEM COMPONENT NAME VALUE TYPE`."""
    try:
        text = read_bytes(path, 1 << 20, "parameter file").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"the parameter file {path} is not text in UTF-8") from None
    parameters = {}
    for number, line in enumerate(text.splitlines(), 1):
        words = re.findall(r"[^\s,=]+", line.partition("#")[0].removesuffix("@READONLY"))
        if not words:
            continue
        try:
            name, written = words[2:4] if len(words) == 5 and words[0].isdigit() else words
            value = float(written)
        except ValueError:
            name, value = "", math.nan
        if not _NAME.fullmatch(name.upper()) or not math.isfinite(value):
            raise InputError(f"line {number} of {path} is not a parameter's name and value: {line[:60]!r}")
        parameters[name.upper()] = value
    if not parameters:
        raise InputError(f"the parameter file {path} holds no parameters")
    return parameters
