"""Reads a ULog: PX4's, or hilkit's own, of which each record comes back exactly or not at all."""

import json
import zlib
from typing import Any, BinaryIO

import numpy as np

from hilkit.errors import InputError
from hilkit.logs import layout, px4
from hilkit.logs.flown import Event, Flown
from hilkit.logs.recording import MAX_ROWS, Progress, Recording, Stopwatch
from hilkit.logs.table import HELICOPTER
from hilkit.logs.ulog import ULog
from hilkit.state import Array

_WANTED = {topic.name: (*topic.fields, "checksum") for topic in layout.TOPICS}
MAX_TICKS = MAX_ROWS // 2  # 14 hours; a tick is wider than a table's row
_TOPICS = {topic.name: topic for topic in layout.TOPICS}


def read_ulog(file: BinaryIO, progress: Progress) -> tuple[Recording, Flown | None]:
    log = ULog()
    collector = _Collector(log)
    for name, instance, rows, place in log.topics(file, {**px4.WANTED, **_WANTED}, progress):
        if name in _WANTED:
            collector.add(name, rows)
        elif instance == 0:
            log.messages.add(name, {key: rows[key] for key in rows.dtype.names or ()}, place)
    return collector.finish() if log.is_hilkit else (px4.px4_recording(log), None)


class _Collector:
    """Keeps the messages whose checksums hold."""

    def __init__(self, log: ULog) -> None:
        self._log = log
        self._parts: dict[str, list[Array]] = {name: [] for name in _TOPICS}
        self._room = dict.fromkeys(_TOPICS, MAX_TICKS) | {layout.ESTIMATES["model"].name: MAX_TICKS // 4}
        self._unread = Stopwatch()

    def add(self, name: str, rows: Array) -> None:
        _check_version(self._log)
        width = rows.dtype.itemsize
        kept = rows[: self._room[name]]
        sound = np.zeros(len(kept), bool)
        if rows.dtype.names == _WANTED[name] and len(kept):
            content = kept.view(np.uint8).data
            sums = [zlib.crc32(content[start : start + width - 4]) for start in range(0, len(content), width)]
            sound = kept["checksum"] == sums
            self._parts[name].append(kept[sound][list(_TOPICS[name].fields)].astype(_dtype(name)))
        self._log.messages.lost_bytes += int((~sound).sum()) * (width + 5)
        self._room[name] -= int(sound.sum())
        if name == layout.TICK.name and rows.dtype.names == _WANTED[name]:
            self._unread.add(rows["time"][max(len(kept) - 1, 0) :])

    def finish(self) -> tuple[Recording, Flown]:
        _check_version(self._log)
        rows = {name: np.concatenate([np.empty(0, _dtype(name)), *self._parts.pop(name)]) for name in _TOPICS}
        settings = [
            _parsed(content) for content in self._unsealed(self._log.attachments.get(layout.SETTINGS_KEY, []))
        ]
        policies = {}
        for content in self._unsealed(self._log.attachments.get(layout.POLICY_KEY, [])):
            title, _, onnx = content.partition(b"\n")
            match _parsed(title):
                case [int(index), str(name)]:
                    policies[index] = name, onnx
        flown = Flown(
            settings[0] if settings and isinstance(settings[0], dict) else {},
            rows[layout.TICK.name],
            rows[layout.TRUTH.name],
            {kind: rows[topic.name] for kind, topic in layout.ESTIMATES.items()},
            tuple(filter(None, map(_event, self._unsealed(self._log.lines)))),
            policies,
        )
        recording = self._log.messages.recording("hilkit")
        recording.vehicle = HELICOPTER
        recording.unread_seconds = self._unread.seconds
        if self._log.unkept:
            recording.notes.append(f"the last {self._log.unkept:,} events or parts of policies are left out")
        return recording, flown

    def _unsealed(self, sealed: list[Any]) -> list[bytes]:
        contents = [layout.unseal(bytes(item)) for item in sealed]
        lost = (len(item) for item, content in zip(sealed, contents, strict=True) if content is None)
        self._log.messages.lost_bytes += sum(lost)
        return [content for content in contents if content is not None]


def _check_version(log: ULog) -> None:
    if (log.hilkit_version or 0) > layout.FORMAT_VERSION:
        raise InputError(
            f"it has format version {log.hilkit_version}, which is newer than this hilkit: upgrade hilkit"
        )


def _dtype(name: str) -> np.dtype:
    return np.dtype([(field, "<f8") for field in _TOPICS[name].fields])


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def _event(line: bytes) -> Event | None:
    words, _, rest = line.rpartition(b"\t")
    kind, _, text = words.decode(errors="replace").partition(": ")
    match _parsed(rest):
        case {"time": int(time) | float(time), **others}:
            return Event(
                time,
                kind,
                text,
                {str(key): value for key, value in others.items() if isinstance(value, int | float)},
            )
    return None
