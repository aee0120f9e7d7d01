"""Writes the flight log. Callers only pack bytes; a thread of its own meets the disk."""

import json
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hilkit import __version__
from hilkit.logs import layout
from hilkit.logs.spool import Spool
from hilkit.state import Array

_PIECE_BYTES = 8000  # a ULog message holds under 64 kB, and some readers distrust more than 10 kB
_MAX_EVENT_CHARACTERS = 1000
_WARNINGS = ("guard", "rollback", "refused", "abort")


@dataclass(frozen=True, slots=True)
class TickRecord:
    time: float  # s on the vehicle's clock
    observation: Array  # [12]
    proposed: Array  # [4] the policy's own action; NaN where none was asked for
    applied: Array  # [4] after excitation and guard, or a pilot's; NaN where unknown
    excitation: Array  # [4]
    reward: float
    in_control: bool = True
    truth: Array | None = None  # [12]
    tick_seconds: float = 0.0
    lateness: float = 0.0  # s after the deadline
    policy: int = 0  # the index given to `FlightLog.policy` of the policy that proposed
    guard: int = 0  # why the guard overrode the policy; 0 if it did not


def _message(kind: bytes, body: bytes) -> bytes:
    return struct.pack("<Hc", len(body), kind) + body


def _keyed(key: str, value: bytes) -> bytes:
    return bytes([len(key)]) + key.encode() + value


def _text_info(name: str, text: str) -> bytes:
    return _message(b"I", _keyed(f"char[{len(text)}] {name}", text.encode()))


def _long_info(element: str, name: str, content: bytes) -> bytes:
    sealed = layout.seal(content)
    pieces = (sealed[start : start + _PIECE_BYTES] for start in range(0, len(sealed), _PIECE_BYTES))
    return b"".join(
        _message(b"M", bytes([number > 0]) + _keyed(f"{element}[{len(piece)}] {name}", piece))
        for number, piece in enumerate(pieces)
    )


def _json(value: Any) -> bytes:
    return json.dumps(
        value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)
    ).encode()


def _header(settings: Mapping[str, Any]) -> bytes:
    parts = [
        layout.ULOG_MAGIC + b"\x01" + bytes(8),
        _message(b"B", bytes(40)),
        _text_info("sys_name", "hilkit"),
        _text_info("ver_sw", __version__),
        _message(b"I", _keyed(f"uint32_t {layout.VERSION_KEY}", struct.pack("<I", layout.FORMAT_VERSION))),
        _long_info("char", layout.SETTINGS_KEY, _json(dict(settings))),
        *(_message(b"F", topic.definition.encode()) for topic in layout.TOPICS),
        *(
            _message(b"A", struct.pack("<BH", 0, topic.number) + topic.name.encode())
            for topic in layout.TOPICS
        ),
    ]
    return b"".join(parts)


class FlightLog:
    """A flight log being written. No method but `close` waits for the disk or raises because of it."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.path = path
        self._spool = Spool(path, "flight log")
        self._spool.put(_header(settings))

    @property
    def problem(self) -> str | None:
        """One line on a full or slow disk, or None."""
        return self._spool.problem

    def tick(self, record: TickRecord) -> None:
        message = layout.TICK.pack(
            record.time,
            *record.observation.tolist(),
            *record.applied.tolist(),
            *record.proposed.tolist(),
            *record.excitation.tolist(),
            record.reward,
            record.in_control,
            record.tick_seconds,
            record.lateness,
            record.policy,
            record.guard,
        )
        if record.truth is not None:
            message += layout.TRUTH.pack(record.time, *record.truth.tolist())
        self._spool.put(message)

    def estimate(self, time: float, kind: str, values: Mapping[str, float]) -> None:
        """Log the fields of `layout.ESTIMATES[kind]` that `values` has; the others are NaN."""
        topic = layout.ESTIMATES[kind]
        self._spool.put(topic.pack(time, *[values.get(name, math.nan) for name in topic.fields[1:]]))

    def event(self, time: float, kind: str, text: str, **numbers: float) -> None:
        """Log a line that ULog viewers show as a message."""
        words = " ".join(text[:_MAX_EVENT_CHARACTERS].split())
        line = f"{kind}: {words}\t".encode(errors="replace") + _json({"time": time, **numbers})
        level = b"4" if kind in _WARNINGS else b"6"
        self._spool.put(
            _message(b"L", level + struct.pack("<Q", layout.microseconds(time)) + layout.seal(line))
        )

    def policy(self, index: int, name: str, onnx: bytes) -> None:
        """Keep a policy that ticks name by `index`, so that the log alone is enough for a replay."""
        self._spool.put(_long_info("uint8_t", layout.POLICY_KEY, _json([index, name]) + b"\n" + onnx))

    def close(self) -> None:
        """Write what is left, giving up on a disk that takes nothing for a few seconds."""
        self._spool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
