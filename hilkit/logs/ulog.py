"""Parses a ULog, PX4's or hilkit's own, a piece at a time."""

import re
import struct
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from hilkit.errors import InputError
from hilkit.logs import layout, records
from hilkit.logs.messages import Messages
from hilkit.logs.recording import Progress
from hilkit.state import Array

CLOCKS = {"timestamp_sample": 1e-6, "timestamp": 1e-6}
_HEADER_BYTES = 16
_DATA_HEADER_BYTES = 5
_TYPES = {
    f"{sign}int{bits}_t": f"<{letter}{bits // 8}"
    for sign, letter in (("", "i"), ("u", "u"))
    for bits in (8, 16, 32, 64)
}
_TYPES |= {"float": "<f4", "double": "<f8", "bool": "u1", "char": "u1"}
_FIELD = re.compile(r"(\w+)(?:\[(\d{1,5})\])? (\w+)")
_MAX_NESTING = 8
_MAX_KEPT_BYTES = 128 << 20  # of hilkit's events, settings and policies
_MAX_EVENTS = 200_000


@dataclass
class ULog:
    """The state of a parse. `topics` yields the data, and fills in the rest as it goes."""

    messages: Messages = field(default_factory=lambda: Messages(CLOCKS))
    hilkit_version: int | None = None
    attachments: dict[str, list[bytearray]] = field(default_factory=dict)  # hilkit's settings and policies
    lines: list[bytes] = field(default_factory=list)  # hilkit's events
    dropouts: int = 0
    unkept: int = 0  # events and pieces of attachments that there was no room for
    _formats: dict[str, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    _subscriptions: dict[int, tuple[str, int]] = field(default_factory=dict)
    _kept_bytes: int = 0

    def topics(
        self, file: BinaryIO, wanted: Mapping[str, Collection[str]], progress: Progress
    ) -> Iterator[tuple[str, int, Array, Array]]:
        """The topic, instance, messages and their places, for each wanted topic in each piece."""
        file.read(_HEADER_BYTES)
        for batch in records.batches(file, records.ULOG, records.nothing_known(), progress, _HEADER_BYTES):
            self.messages.lost_bytes += batch.lost
            self._read_definitions(batch)
            counts = np.bincount(batch.keys)[: records.ULOG_OTHER]
            for key in np.flatnonzero(counts).tolist():
                name, instance = self._subscriptions.get(key, ("unknown", 0))
                self.messages.counts[f"{name}/{instance}"] += int(counts[key])
                if name not in wanted or name not in self._formats:
                    continue
                chosen = batch.keys == key
                starts = batch.starts[chosen].astype(np.int64) + _DATA_HEADER_BYTES
                sizes = batch.lengths[chosen] - _DATA_HEADER_BYTES
                if (dtype := self._dtype(name, wanted[name], int(sizes[0]))) is None:
                    self.messages.lost_bytes += int(batch.lengths[chosen].sum())
                else:
                    yield name, instance, batch.gather(starts, sizes, dtype), batch.origin + starts

    def _read_definitions(self, batch: records.Batch) -> None:
        def bodies(kind: str) -> Iterator[tuple[int, bytes]]:
            return (
                (at, body)
                for at, body in batch.content(records.ULOG_OTHER + ord(kind), skip=3)
                if len(body) > 1
            )

        for place, body in bodies("B"):
            if place == _HEADER_BYTES and int.from_bytes(body[8:16], "little") > 1:
                raise InputError("it uses a feature of ULog that is newer than this hilkit")
        for _, body in bodies("F"):
            name, _, fields = body.decode("ascii", "replace").partition(":")
            self._formats.setdefault(name, fields)
        for _, body in bodies("A"):
            self._subscriptions.setdefault(
                int.from_bytes(body[1:3], "little"), (body[3:].decode("ascii", "replace"), body[0])
            )
        for place, body in bodies("P"):
            kind, name, value = _keyed(body)
            if len(value) == 4 and kind in ("float", "int32_t"):
                self.messages.set_parameter(
                    place, name, struct.unpack("<f" if kind == "float" else "<i", value)[0]
                )
        for _, body in bodies("I"):
            _, name, value = _keyed(body)
            if name == layout.VERSION_KEY:
                self.hilkit_version = int.from_bytes(value, "little")
        self.dropouts += sum(1 for _ in bodies("O"))
        if self.is_hilkit:
            for _, body in bodies("M"):
                self._attach(bool(body[0]), *_keyed(body[1:])[1:])
            for _, body in bodies("L"):
                if self._has_room(body, len(self.lines)):
                    self.lines.append(body[9:])

    @property
    def is_hilkit(self) -> bool:
        return self.hilkit_version is not None or layout.TICK.name in self._formats

    def _has_room(self, content: bytes, events: int = 0) -> bool:
        self._kept_bytes += len(content)
        has_room = self._kept_bytes < _MAX_KEPT_BYTES and events < _MAX_EVENTS
        self.unkept += not has_room
        return has_room

    def _attach(self, continued: bool, name: str, piece: bytes) -> None:
        if name in (layout.SETTINGS_KEY, layout.POLICY_KEY) and self._has_room(piece):
            attachments = self.attachments.setdefault(name, [])
            if not continued or not attachments:
                attachments.append(bytearray())
            attachments[-1] += piece

    def _fields(self, name: str, depth: int) -> Iterator[tuple[str, str, int | None, int]]:
        """Each field's name, type, length if it is an array, and bytes an element."""
        for text in self._formats[name].rstrip(";").split(";"):
            match = _FIELD.fullmatch(text)
            if not match or depth > _MAX_NESTING:
                raise KeyError(text)
            kind, length, key = match.groups()
            if kind not in self._sizes:
                inner = () if kind in _TYPES else self._fields(kind, depth + 1)
                nested = sum(size * (count or 1) for _, _, count, size in inner)
                self._sizes[kind] = nested or np.dtype(_TYPES[kind]).itemsize
            yield key, kind, int(length) if length else None, self._sizes[kind]

    def _dtype(self, name: str, wanted: Collection[str], size: int) -> np.dtype | None:
        """The wanted fields, named as `q[0]`, or None if the format is damaged or does not fit the data."""
        fields, offset, unpadded = {}, 0, 0
        try:
            for key, kind, length, width in self._fields(name, 0):
                names = [key] if length is None else [f"{key}[{number}]" for number in range(min(length, 16))]
                for number, element in enumerate(names):
                    if element in wanted and kind in _TYPES:
                        fields[element] = (_TYPES[kind], offset + number * width)
                offset += width * (1 if length is None else length)
                unpadded = unpadded if key.startswith("_padding") else offset
        except KeyError:
            return None
        if not fields or not unpadded <= size <= offset or offset > 0xFFFF:
            return None
        formats, offsets = zip(*fields.values(), strict=True)
        return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": offset})


def _keyed(body: bytes) -> tuple[str, str, bytes]:
    """The type, name and value of a message with a key."""
    kind, _, name = body[1 : 1 + body[0]].decode("ascii", "replace").partition(" ")
    return kind, name, body[1 + body[0] :]
