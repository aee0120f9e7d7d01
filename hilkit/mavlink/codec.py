"""MAVLink 1 and 2 frames: finding them in noisy bytes, reading them and writing them.

The message layouts and the checksum are pymavlink's. Its parser is not used, because a stray start
byte makes it drop the good frames that follow.
"""

import functools
import math
import re
import struct
from collections import namedtuple
from dataclasses import dataclass
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as dialect

from hilkit.mavlink.signing import SIGNATURE_BYTES, Signer

_V1, _V2 = 0xFE, 0xFD
_START = re.compile(b"[\xfd\xfe]")
_SIGNED = 1
_INCOMPLETE, _NOISE = 0, -1
_TYPES = dialect.mavlink_map
_NAMED = {kind.msgname: kind for kind in _TYPES.values()}
_BYTES = [bytes([value]) for value in range(256)]


def _checksum(content: bytes, start: int = 0xFFFF) -> int:
    checksum = dialect.x25crc()
    checksum.crc = start
    checksum.accumulate(content)
    return checksum.crc


# A checksum ends with a byte that depends on the message. For a message that the dialect lacks, these
# are the 256 values of 65,536 that such a byte can contribute.
_LAST_BYTE_TERMS = frozenset(_checksum(byte, 0) for byte in _BYTES)


def message_id(name: str) -> int:
    return _NAMED[name].id


class _Layout:
    """A message's fields in the order of the wire."""

    def __init__(self, name: str) -> None:
        self.kind = kind = _NAMED[name]
        self.record: Any = namedtuple(name, kind.ordered_fieldnames)  # type: ignore[misc]
        types = dict(zip(kind.fieldnames, kind.fieldtypes, strict=True))
        self.defaults: dict[str, Any] = {}
        for field, count in zip(kind.ordered_fieldnames, kind.lengths, strict=True):
            self.defaults[field] = "" if types[field] == "char" else 0 if count == 1 else (0,) * count
        self.flat = all(default == 0 for default in self.defaults.values())

    def unpack(self, payload: bytes) -> Any:
        size = self.kind.unpacker.size
        values = self.kind.unpacker.unpack(payload[:size].ljust(size, b"\0"))
        if self.flat:
            return self.record._make(values)
        fields, at = [], 0
        for count in self.kind.lengths:
            value = values[at] if count == 1 else values[at : at + count]
            fields.append(_text(value) if isinstance(value, bytes) else value)
            at += count
        return self.record._make(fields)

    def pack(self, fields: dict[str, Any]) -> bytes:
        values: list[Any] = []
        for value in (self.defaults | fields).values():
            if isinstance(value, str):
                values.append(value.encode())
            elif isinstance(value, tuple | list):
                values += value
            else:
                values.append(value)
        if not math.isfinite(sum(value for value in values if not isinstance(value, bytes))):
            raise ValueError(f"{self.kind.msgname} would carry a number that is not finite")
        return self.kind.unpacker.pack(*values)


_layout = functools.cache(_Layout)


def _text(field: bytes) -> str:
    """Text from the wire, without control characters that a terminal would obey."""
    text = field.partition(b"\0")[0].decode(errors="replace")
    return "".join(character for character in text if character.isprintable())


@dataclass(slots=True)
class Frame:
    name: str  # empty for a message that the dialect lacks
    system: int
    component: int
    raw: bytes
    origin: object = None  # which peer of a link sent it

    @property
    def version(self) -> int:
        return 1 if self.raw[0] == _V1 else 2

    @property
    def signed(self) -> bool:
        return self.raw[0] == _V2 and bool(self.raw[2] & _SIGNED)

    def read(self) -> Any:
        """The message as a named tuple of its fields."""
        start = 6 if self.raw[0] == _V1 else 10
        return _layout(self.name).unpack(self.raw[start : start + self.raw[1]])


def _measure(buffer: bytes, start: int) -> tuple[int, str]:
    """Where the frame at `start` ends, or _INCOMPLETE or _NOISE; and its name."""
    if len(buffer) < start + 8:
        return _INCOMPLETE, ""
    if buffer[start] == _V1:
        body, signature, number = start + 6 + buffer[start + 1], 0, buffer[start + 5]
    elif buffer[start + 2] > _SIGNED:
        return _NOISE, ""
    else:
        body, signature = start + 10 + buffer[start + 1], buffer[start + 2] * SIGNATURE_BYTES
        number = int.from_bytes(buffer[start + 7 : start + 10], "little")
    end = body + 2 + signature
    if len(buffer) < end:
        return _INCOMPLETE, ""
    sent, kind = buffer[body] | buffer[body + 1] << 8, _TYPES.get(number)
    if kind is not None:
        valid = sent == _checksum(buffer[start + 1 : body] + _BYTES[kind.crc_extra])
        return (end, kind.msgname) if valid else (_NOISE, "")
    plausible = sent ^ _checksum(buffer[start + 1 : body]) >> 8 in _LAST_BYTE_TERMS
    return (end if plausible and _next_known(buffer, start + 1, end) is None else _NOISE), ""


def _next_known(buffer: bytes, start: int, end: int) -> int | None:
    """Where the first whole frame with a fully checked checksum begins, between two offsets."""
    for match in _START.finditer(buffer, start, end):
        at = match.start()
        number = buffer[at + 5 : at + 6] if buffer[at] == _V1 else buffer[at + 7 : at + 10]
        if int.from_bytes(number, "little") in _TYPES and _measure(buffer, at)[1]:
            return at
    return None


class Parser:
    """Finds frames in a stream. Noise costs no frame but those that it lands in, and delays none."""

    def __init__(self, origin: object = None) -> None:
        self._origin = origin
        self._rest = b""

    def feed(self, content: bytes) -> list[Frame]:
        buffer, at, frames = self._rest + content, 0, []
        self._rest = b""
        while match := _START.search(buffer, at):
            start = match.start()
            end, name = _measure(buffer, start)
            if end == _NOISE:
                at = start + 1
            elif end != _INCOMPLETE:
                sender = start + (3 if buffer[start] == _V1 else 5)
                frames.append(
                    Frame(name, buffer[sender], buffer[sender + 1], buffer[start:end], self._origin)
                )
                at = end
            elif (later := _next_known(buffer, start + 1, len(buffer))) is not None:
                at = later
            else:
                self._rest = buffer[start:]
                break
        return frames


class Encoder:
    """Writes one sender's frames. Fields left out are zero, and numbers must be finite."""

    def __init__(self, system: int, component: int, signer: Signer | None = None) -> None:
        self.system, self.component = system, component
        self.version = 2
        self._signer = signer
        self._sequence = -1

    def encode(self, name: str, /, **fields: Any) -> bytes:
        layout = _layout(name)
        kind, payload = layout.kind, layout.pack(fields)
        self._sequence = (self._sequence + 1) % 256
        sender = (self._sequence, self.system, self.component)
        if self.version == 1 and self._signer is None:
            payload = payload[: _version_1_size(name)]
            header = bytes((_V1, len(payload), *sender, kind.id))
        else:
            payload = payload.rstrip(b"\0") or b"\0"
            flags = 0 if self._signer is None else _SIGNED
            header = bytes((_V2, len(payload), flags, 0, *sender)) + kind.id.to_bytes(3, "little")
        checksum = _checksum(header[1:] + payload + _BYTES[kind.crc_extra])
        frame = header + payload + struct.pack("<H", checksum)
        return frame if self._signer is None else self._signer.sign(frame)


@functools.cache
def _version_1_size(name: str) -> int:
    """The length of a payload without the extension fields, which MAVLink 1 does not carry."""
    from pymavlink.dialects.v10 import ardupilotmega as first

    return first.mavlink_map[message_id(name)].unpacker.size
