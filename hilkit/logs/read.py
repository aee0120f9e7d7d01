"""Reads a flight log of any supported format. The content decides the format, not the file's name."""

import io
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.align import align
from hilkit.logs.checks import checked
from hilkit.logs.clean import clean
from hilkit.logs.columns import ColumnMap, load_column_map
from hilkit.logs.csv_file import read_csv
from hilkit.logs.flown import Flown, flown_table
from hilkit.logs.layout import ULOG_MAGIC
from hilkit.logs.recording import STATES, Progress, Recording
from hilkit.logs.signals import Signal, describe
from hilkit.logs.table import UNKNOWN, FlightTable

_HEAD_BYTES = 1 << 16
_NOT_LOGS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "UTF-16 text; save it as UTF-8",
    b"ULogEnc": "an encrypted ULog; decrypt it first",
}
_TEXT_FORMAT = re.compile(rb"(?:^|[\r\n]|\xef\xbb\xbf)FMT, ?\d+, ?\d+,")


@dataclass(frozen=True)
class Log:
    """A flight table and all else that was learnt in reading it."""

    path: Path
    table: FlightTable
    duration: float  # s
    signals: Mapping[str, Signal]
    counts: Mapping[str, int]  # messages of each kind
    size: int  # bytes
    lost_bytes: int
    flown: Flown | None = None  # for hilkit's own logs


def read_log(
    path: Path | str,
    columns: Path | str | ColumnMap | None = None,
    progress: Callable[[float], None] | None = None,
) -> FlightTable:
    """The aligned table of a log. `columns` is a CSV's column map; `progress` is told the share read."""
    return open_log(path, columns, progress).table


def open_log(
    path: Path | str,
    columns: Path | str | ColumnMap | None = None,
    progress: Callable[[float], None] | None = None,
) -> Log:
    path = Path(path)
    column_map = load_column_map(Path(columns)) if isinstance(columns, Path | str) else columns or ColumnMap()
    try:
        # Damaged files hold NaN and huge numbers, which are sifted out after the arithmetic.
        with io.BufferedReader(io.FileIO(path), _HEAD_BYTES) as file, np.errstate(all="ignore"):
            size = os.fstat(file.fileno()).st_size

            def advance(done: float) -> None:
                if progress and size:
                    progress(min(done / size, 1.0))

            return _assemble(path, size, *_read(file, column_map, advance))
    except OSError as error:
        raise InputError(f"cannot read the log {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot read the log {path}: {error}") from None


def _read(
    file: "io.BufferedReader[io.FileIO]", column_map: ColumnMap, progress: Progress
) -> tuple[Recording, Flown | None]:
    """The binary readers are imported late, since they bring the compiler and a CSV has no need of it."""
    head = file.peek(_HEAD_BYTES)
    if not head:
        raise InputError("it is empty")
    for magic, what in _NOT_LOGS.items():
        if head.startswith(magic):
            raise InputError(f"it is {what}")
    if head.startswith(ULOG_MAGIC):
        from hilkit.logs.ulog_reader import read_ulog

        return read_ulog(file, progress)
    is_text = bool(_TEXT_FORMAT.search(head))
    if is_text or head.startswith(b"\xa3\x95") or head.count(b"\xa3\x95") > 20:
        from hilkit.logs.ardupilot import read_dataflash

        return read_dataflash(file, progress, text=is_text), None
    if b"\0" in head:
        from hilkit.logs.tlog import looks_like_tlog, read_tlog

        if looks_like_tlog(head):
            return read_tlog(file, progress), None
    return read_csv(file, column_map, progress), None


def _assemble(path: Path, size: int, recording: Recording, flown: Flown | None) -> Log:
    if not recording.counts:
        raise InputError(f"it starts like a {recording.format} log, but holds no whole message")
    if recording.lost_bytes:
        share = f" ({100 * recording.lost_bytes / size:.2g}%)" if size else ""
        recording.notes.insert(
            0, f"{recording.lost_bytes:,} bytes{share} are damaged or cut short; the rest was read"
        )
    if unread := recording.unread_seconds:
        recording.notes.append(f"the log is too long to hold, so the last {unread:,.0f} s of it are left out")
    if recording.vehicle == UNKNOWN and not recording.obstacles:
        recording.notes.append("the log does not say what vehicle it is from; it is taken to be a helicopter")
    clean(recording)
    signals = {
        quantity: describe(quantity, stream)
        for quantity, stream in recording.streams.items()
        if quantity not in STATES
    }
    stated = flown_table(flown, recording) if flown else align(recording)
    table = checked(stated)
    if recording.duration is not None:
        duration = recording.duration
    elif signals:
        duration = (
            signals.get("attitude") or max(signals.values(), key=lambda signal: signal.span)
        ).span + unread
    else:
        duration = float(np.ptp(stated.time)) + stated.period + unread if len(stated.time) else 0.0
    stretch = table.period / stated.period
    return Log(path, table, duration * stretch, signals, recording.counts, size, recording.lost_bytes, flown)
