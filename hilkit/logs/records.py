"""Splits a binary log into its records, at compiled speed, and finds the way back after damage.

A tlog's records carry a checksum. In a ULog or DataFlash log a record is believed only if another
starts where it ends, so that one which was cut or overwritten part-way is never read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hilkit.kernel.jit import compiled, inline
from hilkit.logs.recording import Progress, chunks
from hilkit.state import Array

DATAFLASH, ULOG, TLOG = range(3)
DATAFLASH_FORMAT, DATAFLASH_FORMAT_BYTES = 128, 89
ULOG_OTHER = 0xFF00  # plus its letter: the key of a ULog message that is not data
TLOG_STAMP = 8
UNKNOWN = -1  # in the table of what is known about each key
_ANNOUNCED = -2
_KEYS = 1 << 16
_LOOK_AHEAD = 2 * 65538 + 16  # two of the longest records
_ULOG_DATA = ord("D")


@inline
def _word(data: Array, at: int) -> int:
    return np.int64(data[at]) | np.int64(data[at + 1]) << 8  # type: ignore[return-value]


@inline
def _dataflash_starts(data: Array, at: int) -> bool:
    return data[at] == 0xA3 and data[at + 1] == 0x95


@inline
def _dataflash_record(data: Array, at: int, known: Array) -> tuple[int, int]:
    """The length, or 0 if no sound record starts here, and the key. `known` has each kind's length."""
    if at + 3 > len(data) or not _dataflash_starts(data, at):
        return 0, 0
    key = int(data[at + 2])
    end = at + known[key]
    if known[key] < 3 or end > len(data) or (end + 2 <= len(data) and not _dataflash_starts(data, end)):
        return 0, 0
    if key == DATAFLASH_FORMAT and known[data[at + 3]] == UNKNOWN:
        known[data[at + 3]] = data[at + 4]
    return end - at, key


@inline
def _ulog_starts(data: Array, at: int, known: Array) -> bool:
    size, kind = _word(data, at), data[at + 2]
    first, second, third = data[at + 3], data[at + 4], data[at + 5]
    if kind == _ULOG_DATA:
        expected = known[_word(data, at + 3)]
        return size == expected or (expected == _ANNOUNCED and size > 2)
    if kind == ord("L") or kind == ord("C"):
        return size >= 9 and ord("0") <= first <= ord("7")
    if kind == ord("I") or kind == ord("P"):
        return first < size and ord("a") <= second <= ord("z")
    if kind == ord("M") or kind == ord("Q"):
        return first < 4 and second < size and ord("a") <= third <= ord("z")
    if kind == ord("F"):
        return size > 4 and ord("A") <= first <= ord("z") and ord("0") <= second <= ord("z")
    if kind == ord("A"):
        return 3 < size < 256 and first < 32
    if kind == ord("O") or kind == ord("R"):
        return size == 2
    return (kind == ord("S") and size == 8) or (kind == ord("B") and 40 <= size < 256)


@inline
def _ulog_record(data: Array, at: int, known: Array, in_step: bool) -> tuple[int, int]:
    """`known` has the size of each subscribed topic's messages, learnt from the first."""
    if at + 6 > len(data):
        return 0, 0
    size, kind = _word(data, at), int(data[at + 2])
    end = at + 3 + size
    # Kinds that a later version adds are stepped over, as the specification asks.
    newer = in_step and ord("A") <= kind <= ord("Z") and kind != _ULOG_DATA and size < 256
    if end > len(data) or not (_ulog_starts(data, at, known) or newer):
        return 0, 0
    if (
        kind == ord("A")
        and size > 3
        and _word(data, at + 4) < ULOG_OTHER
        and known[_word(data, at + 4)] == UNKNOWN
    ):
        known[_word(data, at + 4)] = _ANNOUNCED
    if end + 6 <= len(data) and not _ulog_starts(data, end, known):
        after = end + 3 + _word(data, end)
        if not (
            in_step
            and ord("A") <= data[end + 2] <= ord("Z")
            and after + 6 <= len(data)
            and _ulog_starts(data, after, known)
        ):
            return 0, 0
    if kind != _ULOG_DATA:
        return end - at, ULOG_OTHER + kind
    known[_word(data, at + 3)] = size
    return end - at, _word(data, at + 3)


@inline
def _accumulate(checksum: int, byte: int) -> int:
    """One step of MAVLink's CRC-16/MCRF4XX."""
    mixed = (byte ^ checksum) & 0xFF
    mixed = (mixed ^ mixed << 4) & 0xFF
    return checksum >> 8 ^ mixed << 8 ^ mixed << 3 ^ mixed >> 4


@inline
def _tlog_record(data: Array, at: int, known: Array, in_step: bool) -> tuple[int, int]:
    """`known` has each message's checksum seed."""
    start = at + TLOG_STAMP
    if start + 8 > len(data) or not 0xFD <= data[start] <= 0xFE:
        return 0, 0
    second_version = data[start] == 0xFD
    checksum_at = start + (10 if second_version else 6) + int(data[start + 1])
    end = checksum_at + (15 if second_version and data[start + 2] & 1 else 2)
    if end > len(data):
        return 0, 0
    key = int(data[start + 5])
    if second_version:
        key = _word(data, start + 7) if data[start + 9] == 0 else _KEYS - 1
    if known[key] == UNKNOWN:  # it cannot be checked, and is only counted
        followed = end + TLOG_STAMP >= len(data) or 0xFD <= data[end + TLOG_STAMP] <= 0xFE
        return (end - at if in_step and followed else 0), key
    checksum = 0xFFFF
    for place in range(start + 1, checksum_at):
        checksum = _accumulate(checksum, int(data[place]))
    return (end - at if _accumulate(checksum, known[key]) == _word(data, checksum_at) else 0), key


@compiled
def _split(
    layout: int, data: Array, limit: int, known: Array, in_step: bool, found: Array
) -> tuple[int, int, bool]:
    """Fill `found` with the start, length and key of each record that starts before `limit`."""
    at = count = 0
    while at < limit:
        if layout == DATAFLASH:
            length, key = _dataflash_record(data, at, known)
        elif layout == ULOG:
            length, key = _ulog_record(data, at, known, in_step)
        else:
            length, key = _tlog_record(data, at, known, in_step)
        in_step = length > 0
        if in_step:
            found[count, 0], found[count, 1], found[count, 2] = at, length, key
            count += 1
        at += max(length, 1)
    return count, at, in_step


@compiled
def _gather(data: Array, starts: Array, lengths: Array, rows: Array) -> None:
    for row in range(len(starts)):
        for place in range(min(lengths[row], rows.shape[1])):
            rows[row, place] = data[starts[row] + place]


@dataclass(frozen=True)
class Batch:
    """The sound records of one piece of a file."""

    data: Array  # bytes
    origin: int  # the place of the first byte in the file
    starts: Array
    lengths: Array
    keys: Array  # which kind of message each is
    lost: int  # bytes that belong to no sound record

    def content(self, key: int, skip: int) -> Iterator[tuple[int, bytes]]:
        """The place and bytes, less the first `skip`, of each record of one kind."""
        chosen = self.keys == key
        for start, length in zip(self.starts[chosen].tolist(), self.lengths[chosen].tolist(), strict=True):
            yield self.origin + start, self.data[start + skip : start + length].tobytes()

    def gather(self, starts: Array, lengths: Array, dtype: np.dtype) -> Array:
        """Spans of bytes as a structured array; one that is short is filled with zeros."""
        rows = np.zeros((len(starts), dtype.itemsize), np.uint8)
        _gather(self.data, starts.astype(np.int64), lengths.astype(np.int64), rows)
        return rows.view(dtype)[:, 0]


def nothing_known() -> Array:
    return np.full(_KEYS, UNKNOWN, np.int64)


def batches(
    file: BinaryIO, layout: int, known: Array, progress: Progress, origin: int = 0
) -> Iterator[Batch]:
    rest, in_step = b"", True
    pieces = chunks(file, progress)
    piece = next(pieces, b"")
    while piece:
        data = np.frombuffer(rest + piece, np.uint8)
        piece = next(pieces, b"")
        found = np.empty((len(data) // 3 + 1, 3), np.int32)
        limit = max(len(data) - _LOOK_AHEAD, 0) if piece else len(data)
        count, used, in_step = _split(layout, data, limit, known, in_step, found)
        starts, lengths, keys = np.ascontiguousarray(found[:count].T)
        yield Batch(data, origin, starts, lengths, keys, used - int(lengths.sum()))
        rest, origin = data[used:].tobytes(), origin + used
