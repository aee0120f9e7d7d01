"""Reads a flight table, or any CSV whose columns a name or a column map explains."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.columns import GROUPS, Column, ColumnMap
from hilkit.logs.lines import blocks, cells, numbers
from hilkit.logs.recording import MAX_ROWS, Progress, Recording, Stream, from_euler
from hilkit.state import ACTIONS, Array, multiply

_MAX_TITLE_LINES = 100
_MAX_UNREADABLE = 0.25  # share of rows; more is a wrong format, not damage
_COMMENTS = ("# ", "##", "```")  # but not a spreadsheet's #VALUE!
_ENU_TO_NED = (math.sqrt(0.5), math.sqrt(0.5), 0.0, 0.0)
_FRD_TO_FLU = (1.0, 0.0, 0.0, 0.0)
_MOTOR = re.compile(r"(u|m|mot|motor|rotor|esc|rpm)[ _]?\d", re.IGNORECASE)


@dataclass(frozen=True)
class _Header:
    line: int  # from 0
    delimiter: str
    names: list[str]
    found: dict[str, tuple[int, Column]]


def read_csv(file: BinaryIO, column_map: ColumnMap, progress: Progress) -> Recording:
    pieces = blocks(file, progress)
    first, whole = next(pieces, ([], True))
    header = _find_header(first, column_map)
    recording = Recording("csv", column_map.vehicle)
    rest = itertools.chain([(first[header.line + 1 :], whole)], pieces)
    signals, place = _read_rows(rest, header, recording)
    for signal, (_, column) in header.found.items():
        zero, factor = column.conversion(signal)
        signals[signal] -= zero
        signals[signal] *= factor
    time = _seconds(signals.pop("time"), header.found["time"][1], recording)
    if np.mean(np.diff(time) < 0) > 0.9:  # sorted with the newest first
        time, signals = time[::-1], {signal: values[::-1] for signal, values in signals.items()}
    if np.mean(np.diff(time) <= 0) > _MAX_UNREADABLE:
        raise InputError(f"the times in column {header.found['time'][1].header!r} repeat or are out of order")
    _add_streams(recording, header, signals, time, place, column_map)
    return recording


def _find_header(lines: list[str], column_map: ColumnMap) -> _Header:
    best = _Header(0, ",", [], {})
    for (number, line), delimiter in itertools.product(enumerate(lines[:_MAX_TITLE_LINES]), ",;\t|"):
        names = cells(line, delimiter)[:10_000]
        if len(names) > len(best.found) and len(found := column_map.locate(names)) > len(best.found):
            best = _Header(number, delimiter, names, found)
            if len(found) > 8:
                break
    if len(best.found) < 3:
        raise InputError(
            "it is not a ULog, DataFlash log or tlog, nor a CSV with a header that hilkit knows, "
            "such as time,u,v,w,...; name other columns with --columns"
        )
    for signal, column in column_map.columns.items():
        if signal not in best.found:
            raise InputError(
                f"the column map names {column.header!r} for {signal}, but there is no such column"
            )
    if "time" not in best.found:
        raise InputError("it has no time column; name one with --columns")
    names = [name.strip().lower() for name in best.names]
    for place, column in best.found.values():
        if names.count(names[place]) > 1:
            raise InputError(f"two columns are named {column.header!r}")
    return best


def _read_rows(
    pieces: Iterator[tuple[list[str], bool]], header: _Header, recording: Recording
) -> tuple[dict[str, Array], Array]:
    """Each signal's cells, and each row's line number."""
    columns = [place for place, _ in header.found.values()]
    parts: dict[str, list[Array]] = {signal: [] for signal in (*header.found, "line")}
    line, rows, unreadable, complaint = header.line + 2, 0, 0, ""
    width, recent, filler = 0, [""], f'{header.delimiter} \t"\x1a'
    for block, whole in pieces:
        places = np.array(
            [n for n, text in enumerate(block) if text.strip(filler) and not text.startswith(_COMMENTS)], int
        )
        lines = [block[n] for n in places]
        width = width or _width(lines, header)
        table = numbers(lines, header.delimiter, columns, width)
        if not whole and lines and width - 1 in columns and _is_cut(lines[0], recent, header.delimiter):
            table[:] = np.inf
        bad = np.isinf(table).any(axis=1)
        if bad.any():
            row = int(np.argmax(bad))
            complaint = complaint or _complaint(lines[row], line + places[row], table[row], header, width)
            unreadable += int(bad.sum())
            recording.lost_bytes += sum(len(lines[row]) + 1 for row in np.flatnonzero(bad))
        for part, values in zip(parts.values(), (*table.T, line + places), strict=True):
            part.append(values[~bad][: MAX_ROWS - rows])
        line, rows, recent = line + len(block), rows + int((~bad).sum()), lines[-20:] or recent
        if rows > MAX_ROWS:
            recording.notes.append(f"a table holds {MAX_ROWS:,} rows, so the rest of the file is not used")
            break
    if unreadable > max(_MAX_UNREADABLE * (rows + unreadable), 2) or (unreadable and rows < 2):
        raise InputError(f"{unreadable:,} of {rows + unreadable:,} rows cannot be read: {complaint}")
    if rows < 2:
        raise InputError("it has fewer than two rows under its header")
    if unreadable:
        recording.notes.append(f"{unreadable:,} unreadable row(s) were left out; the first: {complaint}")
    recording.counts["rows"] = min(rows, MAX_ROWS)
    signals = {signal: np.concatenate(parts.pop(signal)) for signal in list(parts)}
    return signals, signals.pop("line")


def _width(lines: list[str], header: _Header) -> int:
    """The header's count of cells, less any unnamed ones at its end that the rows lack."""
    named = max(place for place, name in enumerate(header.names) if name.strip()) + 1
    usual = int(np.median([len(cells(line, header.delimiter)) for line in lines[:50]])) if lines else 0
    return usual and min(max(usual, named), len(header.names))


def _is_cut(line: str, before: list[str], delimiter: str) -> bool:
    """Whether a file's unended last line stops in a number with fewer digits than those above it."""
    digits = [len(text.rpartition(delimiter)[2].strip(" -")) for text in (line, *before)]
    return digits[0] < min(digits[1:])


def _complaint(text: str, line: int, values: Array, header: _Header, width: int) -> str:
    parts = cells(text, header.delimiter)
    if len(parts) != width:
        hint = " (decimal commas need semicolons between cells)" if len(parts) > 1.5 * width else ""
        return f"line {line} has {len(parts)} cells where the header has {width}{hint}"
    if np.isinf(values).all() and np.isfinite(numbers([text], header.delimiter, [width - 1], width)).all():
        return f"line {line} is cut short"
    place, column = list(header.found.values())[int(np.argmax(np.isinf(values)))]
    return f"line {line} has {parts[place].strip()[:40]!r} in column {column.header!r}, which is not a number"


def _seconds(time: Array, column: Column, recording: Recording) -> Array:
    """No flight log has rows seconds apart, so such steps give away an unstated unit."""
    steps = np.abs(np.diff(time[np.isfinite(time)]))
    if not len(steps):
        raise InputError(f"column {column.header!r} has no times")
    step = float(np.median(steps))
    for least, factor, name in ((1e6, 1e-9, "nano"), (1e3, 1e-6, "micro"), (2, 1e-3, "milli")):
        if column.unit is None and column.scale == 1 and step >= least:
            recording.notes.append(
                f"column {column.header!r} steps by {step:g}, so it is taken as {name}seconds"
            )
            return time * factor
    return time


def _add_streams(
    recording: Recording,
    header: _Header,
    signals: dict[str, Array],
    time: Array,
    place: Array,
    frames: ColumnMap,
) -> None:
    signals = {signal: signals.pop(signal) for signal in list(signals) if np.isfinite(signals[signal]).any()}
    present = set(signals)

    def gather(group: str, needed: int) -> tuple[str, Array] | None:
        names = GROUPS[group][0]
        if not present >= set(names[:needed]) or not present & set(names):
            if needed and present & set(names):
                recording.notes.append(
                    f"there is no column for {', '.join(n for n in names[:needed] if n not in present)}"
                )
            return None
        source = ", ".join(header.found[name][1].header for name in names if name in present)
        return source, np.stack([signals.pop(name, np.full(len(time), np.nan)) for name in names], axis=1)

    def add(quantity: str, source: str, values: Array) -> None:
        stream = Stream(source, time, values, place)
        filled = np.isfinite(values).any(axis=1)  # a merged table leaves a slower signal's cells empty
        recording.streams[quantity] = stream.take(filled)

    if found := gather("quaternion", 2) or gather("euler", 2):
        recording.has_heading = bool(np.isfinite(found[1][:, 2]).any())
        add("attitude", found[0], _in_our_frames(_quaternions(*found), frames))
    for quantity in ("rates", "body_velocity", "body_position", "velocity", "position"):
        if f"body_{quantity}" not in recording.streams and (found := gather(quantity, 3)):
            source, values = found
            if quantity in ("velocity", "position"):
                values = values[:, [1, 0, 2]] * (1, 1, -1) if frames.world == "enu" else values
            elif frames.body == "flu":
                values *= (1, -1, -1)
            add(quantity, source, values)
    if not recording.has_heading:
        recording.notes.append("there is no heading, so earth-frame velocity and position cannot be used")
    for quantity in ("actions", "excitation", "segment"):
        if found := gather(quantity, 0):
            add(quantity, *found)
    if found := gather("airborne", 0):
        airborne, landed = found[1].T
        add("airborne", found[0], np.where(np.isnan(airborne), 1 - landed, airborne)[:, None])
    if absent := [name for name in ACTIONS if name not in present]:
        motors = [name.strip() for name in header.names if _MOTOR.fullmatch(name.strip())]
        words = f"there is no column for {', '.join(absent)}"
        if len(absent) < len(ACTIONS):
            recording.notes.append(words)
        elif len(motors) >= 4:
            recording.obstacles.append(
                f"{words}: {', '.join(motors[:8])} look like the motors of a quadrotor or other multirotor, "
                "not a helicopter's controls (if they are, name them with --columns)"
            )
        else:
            recording.obstacles.append(f"{words}; name the commands with --columns")


def _quaternions(source: str, values: Array) -> Array:
    if values.shape[1] == 3:
        if (np.abs(values[:, :2]) > math.pi + 0.01).any(axis=1).mean() > 0.05:
            raise InputError(
                f"{source} look like degrees, not rad; give their unit in the header or with --columns"
            )
        return from_euler(np.where(np.isnan(values).all(axis=0), 0, values))
    x, y, z, w = values.T
    if np.isnan(z).all():
        z[:] = -x * y / np.sqrt(np.maximum(1 - x * x - y * y, 1e-9))
    if np.isnan(w).all():
        w[:] = np.sqrt(np.maximum(1 - x * x - y * y - z * z, 0))
    if np.mean(np.abs(np.square(values).sum(axis=1) - 1) > 0.02) > _MAX_UNREADABLE:
        raise InputError(f"{source} are not parts of a unit quaternion; angles belong in roll, pitch and yaw")
    return values


def _in_our_frames(attitude: Array, frames: ColumnMap) -> Array:
    if frames.world == "enu":
        attitude = multiply(_ENU_TO_NED, attitude)
    return multiply(attitude, _FRD_TO_FLU) if frames.body == "flu" else attitude
