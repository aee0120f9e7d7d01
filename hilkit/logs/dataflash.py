"""Parses ArduPilot's DataFlash logs, binary and text, into messages."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hilkit.logs import records
from hilkit.logs.lines import blocks, number, numbers
from hilkit.logs.messages import Messages
from hilkit.logs.recording import Progress
from hilkit.state import Array

Wanted = Mapping[str, Collection[str]]

CLOCKS = {"TimeUS": 1e-6, "TimeMS": 1e-3}
_TYPES = {letter: letter for letter in "bBhHiIqQfd"}
_TYPES |= {"g": "e", "c": "h", "C": "H", "e": "i", "E": "I", "L": "i", "M": "B"}
_TYPES |= {"n": "S4", "N": "S16", "Z": "S64", "a": "V64"}
_HUNDREDTHS = "cCeE"
_INSTANCES = ("I", "C")  # the fields that number a sensor or an estimator's core; only the first is kept
_FREE_TEXT = ("FMT", "FMTU", "MSG", "UNIT", "VER", "FILE", "ISBD")  # lines with commas of their own
_MAX_TEXTS = 200


@dataclass(frozen=True)
class _Format:
    name: str
    letters: dict[str, str]  # each field's type
    dtype: np.dtype | None  # None if the definition is damaged


def _text(content: bytes) -> str:
    return content.partition(b"\0")[0].decode("ascii", "replace")


def _format(body: bytes) -> _Format:
    name, letters, fields = _text(body[2:6]), _text(body[6:22]), _text(body[22:]).split(",")
    try:
        dtype = np.dtype([(key, "<" + _TYPES[letter]) for key, letter in zip(fields, letters, strict=True)])
    except (KeyError, ValueError):
        return _Format(name, {}, None)
    return _Format(
        name, dict(zip(fields, letters, strict=True)), dtype if dtype.itemsize + 3 == body[1] else None
    )


def _keep(messages: Messages, name: str, columns: dict[str, Array], place: Array) -> None:
    for key in _INSTANCES:
        if key in columns:
            first = columns.pop(key) == 0
            columns, place = {key: values[first] for key, values in columns.items()}, place[first]
    messages.add(name, columns, place)


def parse_binary(file: BinaryIO, wanted: Wanted, progress: Progress) -> tuple[Messages, list[str]]:
    """The wanted messages and the parameters, and the first lines that the firmware printed."""
    messages, texts = Messages(CLOCKS), list[str]()
    formats = {records.DATAFLASH_FORMAT: _Format("FMT", {}, None)}
    known = records.nothing_known()
    known[records.DATAFLASH_FORMAT] = records.DATAFLASH_FORMAT_BYTES
    for batch in records.batches(file, records.DATAFLASH, known, progress):
        messages.lost_bytes += batch.lost
        for _, body in batch.content(records.DATAFLASH_FORMAT, skip=3):
            if body[0] not in formats:
                formats[body[0]] = _format(body)
        counts = np.bincount(batch.keys)
        for key in np.flatnonzero(counts).tolist():
            name, letters, dtype = formats[key].name, formats[key].letters, formats[key].dtype
            messages.counts[name] += int(counts[key])
            if dtype is None or name not in (*wanted, "PARM", "MSG"):
                continue
            starts = batch.starts[batch.keys == key].astype(np.int64)
            rows = batch.gather(starts + 3, np.full(len(starts), dtype.itemsize), dtype)
            place = batch.origin + starts
            if name == "PARM" and letters.get("Name") == "N" and letters.get("Value") == "f":
                for at, parameter, value in zip(
                    place.tolist(), rows["Name"].tolist(), rows["Value"].tolist(), strict=True
                ):
                    messages.set_parameter(at, _text(parameter), value)
            elif name == "MSG" and letters.get("Message") == "Z":
                texts += map(_text, rows["Message"][: _MAX_TEXTS - len(texts)])
            elif name in wanted:
                present = [key for key in wanted[name] if key in letters and dtype[key].kind in "iuf"]
                columns = {
                    key: rows[key] / 100 if letters[key] in _HUNDREDTHS else rows[key] for key in present
                }
                _keep(messages, name, columns, place)
    return messages, texts


def parse_text(file: BinaryIO, wanted: Wanted, progress: Progress) -> tuple[Messages, list[str]]:
    """As `parse_binary`. Values in text are already scaled, and a sample's place is its line."""
    messages, texts = Messages(CLOCKS), list[str]()
    formats: dict[str, list[str]] = {}
    first = 0
    for lines, whole in blocks(file, progress):
        if not whole:
            messages.lost_bytes += len(lines[0])
            break
        places = defaultdict(list)
        for place, line in enumerate(lines):
            places[line[: line.find(",")]].append(place)
        for place in places.get("FMT", ()):
            parts = [part.strip() for part in lines[place].split(",")]
            if len(parts) > 5 and len(formats) < 1000:
                formats.setdefault(parts[3], parts[5:])
        opening = places["FMT"][0] if first == 0 and places.get("FMT") else 0
        texts += lines[: min(opening, _MAX_TEXTS)]
        for name, where in places.items():
            if name not in formats and name != "FMT":
                messages.lost_bytes += sum(len(lines[at]) + 1 for at in where if at >= opening and lines[at])
                continue
            fields = [name, *formats.get(name, ())]
            if name not in _FREE_TEXT and name not in wanted:
                merged = (at for at in where if lines[at].count(",") != len(fields) - 1)
                messages.lost_bytes += sum(len(lines[at]) + 1 for at in merged)
            messages.counts[name] += len(where)
            if name == "PARM" and {"Name", "Value"} <= set(fields):
                for place in where:
                    if len(parts := lines[place].split(",")) == len(fields):
                        value = number(parts[fields.index("Value")])
                        messages.set_parameter(first + place, parts[fields.index("Name")].strip(), value)
            elif name == "MSG":
                texts += [lines[place] for place in where[: max(_MAX_TEXTS - len(texts), 0)]]
            elif present := [key for key in wanted.get(name, ()) if key in fields]:
                chosen = [lines[place] for place in where]
                table = numbers(chosen, ",", [fields.index(key) for key in present], len(fields))
                sound = ~np.isinf(table).any(axis=1)
                messages.lost_bytes += sum(len(chosen[row]) + 1 for row in np.flatnonzero(~sound))
                columns = {
                    key: column if key.startswith("Time") else column.astype(np.float32)
                    for key, column in zip(present, table[sound].T, strict=True)
                }
                _keep(messages, name, columns, first + np.array(where)[sound])
        first += len(lines)
    return messages, texts
