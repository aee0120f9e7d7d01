"""Reads a flight table, or any CSV whose columns a name or a column map explains."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.columns import GROUPS, Column, ColumnMap
from hilkit.logs.csv_streams import add_streams, explain_absent_commands
from hilkit.logs.lines import blocks, cells, numbers
from hilkit.logs.messages import Messages
from hilkit.logs.recording import MAX_ROWS, Progress, Recording
from hilkit.state import Array

_MAX_TITLE_LINES = 100
_MAX_UNREADABLE = 0.25  # share of rows; more is a wrong format, not damage
_JUDGED_STAMPS = 100_000  # the first of them tell an unstated unit of time
_COMMENTS = ("# ", "##", "```")  # but not a spreadsheet's #VALUE!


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
    rest = itertools.chain([(first[header.line + 1 :], whole)], pieces)
    messages, notes, clock = Messages({"time": 1.0}, MAX_ROWS), list[str](), header.found["time"][1]
    stamps, unit = np.empty(0), None
    for signals, place in _rows(rest, header, messages, notes):
        if len(stamps) < _JUDGED_STAMPS:
            stamps = np.append(stamps, signals["time"][np.isfinite(signals["time"])])
            unit, seconds = _unstated_unit(stamps, clock)
            messages.clocks = {"time": seconds}
        _keep(messages, signals, place)
    if len(stamps) < 2:
        raise InputError(f"column {clock.header!r} has no times")
    recording = messages.recording("csv")
    recording.vehicle = column_map.vehicle
    recording.notes += notes + [f"column {clock.header!r} {unit}"] * bool(unit)
    headers = {signal: column.header for signal, (_, column) in header.found.items()}
    add_streams(recording, messages, headers, column_map)
    explain_absent_commands(recording, header.names)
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


def _rows(
    pieces: Iterator[tuple[list[str], bool]], header: _Header, messages: Messages, notes: list[str]
) -> Iterator[tuple[dict[str, Array], Array]]:
    """For each piece, each signal's values in SI units and each row's line number."""
    columns = [place for place, _ in header.found.values()]
    zeros, factors = np.array([column.conversion(signal) for signal, (_, column) in header.found.items()]).T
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
            messages.lost_bytes += sum(len(lines[row]) + 1 for row in np.flatnonzero(bad))
        yield dict(zip(header.found, ((table[~bad] - zeros) * factors).T, strict=True)), line + places[~bad]
        line, rows, recent = line + len(block), rows + int((~bad).sum()), lines[-20:] or recent
    if unreadable > max(_MAX_UNREADABLE * (rows + unreadable), 2) or (unreadable and rows < 2):
        raise InputError(f"{unreadable:,} of {rows + unreadable:,} rows cannot be read: {complaint}")
    if rows < 2:
        raise InputError("it has fewer than two rows under its header")
    if unreadable:
        notes.append(f"{unreadable:,} unreadable row(s) were left out; the first: {complaint}")
    messages.counts["rows"] = rows


def _keep(messages: Messages, signals: dict[str, Array], place: Array) -> None:
    """Each group of signals is kept apart, since a merged table leaves a slower one's cells empty."""
    for group, (names, _) in GROUPS.items():
        if group != "time" and (present := [name for name in names if name in signals]):
            filled = np.any([np.isfinite(signals[name]) for name in present], axis=0)
            messages.add(group, {name: signals[name][filled] for name in ("time", *present)}, place[filled])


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


def _unstated_unit(stamps: Array, column: Column) -> tuple[str | None, float]:
    """Words for it, and its seconds. No flight log has rows seconds apart, so such steps give it away."""
    steps = np.abs(np.diff(stamps))
    step = float(np.median(steps[steps > 0])) if steps.any() else 0.0
    for least, seconds, name in ((1e6, 1e-9, "nano"), (1e3, 1e-6, "micro"), (2, 1e-3, "milli")):
        if column.unit is None and column.scale == 1 and step >= least:
            return f"steps by {step:g}, so it is taken as {name}seconds", seconds
    return None, 1.0
