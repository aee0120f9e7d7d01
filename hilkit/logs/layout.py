"""The layout of hilkit's own flight log, which the writer and the reader share.

It is a ULog. Each topic has a timestamp, float64 fields and a CRC-32 of all that precedes it in the
message, so that a replay sees exactly the numbers of the flight or knows that it does not.
"""

import struct
import zlib
from dataclasses import dataclass
from functools import cached_property

from hilkit.sim.vehicle import CONSTANTS
from hilkit.state import ACTIONS, OBSERVATIONS

FORMAT_VERSION = 1
ULOG_MAGIC = b"ULog\x01\x12\x35"
ULOG_SYNC = b"\x2f\x73\x13\x20\x25\x0c\xbb\x12"
VERSION_KEY = "hilkit_format"
SETTINGS_KEY = "hilkit_settings"
POLICY_KEY = "hilkit_policy"


@dataclass(frozen=True)
class Topic:
    name: str
    number: int
    fields: tuple[str, ...]

    @cached_property
    def _head(self) -> struct.Struct:
        return struct.Struct(f"<HcHQ{len(self.fields)}d")

    @property
    def definition(self) -> str:
        doubles = "".join(f"double {name};" for name in self.fields)
        return f"{self.name}:uint64_t timestamp;{doubles}uint32_t checksum;"

    def pack(self, time: float, *values: float) -> bytes:
        """One data message. Its checksum leaves out the size, kind and topic number."""
        head = self._head.pack(self._head.size + 1, b"D", self.number, microseconds(time), time, *values)
        return head + zlib.crc32(head[5:]).to_bytes(4, "little")


def prefixed(prefix: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}_{name}" for name in names)


_MODEL = (*CONSTANTS, *(f"{name}_offset" for name in ACTIONS), "latency", "wind_u", "wind_v")
TICK = Topic(
    "hilkit_tick",
    0,
    (
        "time",
        *OBSERVATIONS,
        *ACTIONS,
        *prefixed("proposed", ACTIONS),
        *prefixed("excitation", ACTIONS),
        *("reward", "in_control", "tick_seconds", "lateness", "policy", "guard"),
    ),
)
TRUTH = Topic("hilkit_truth", 1, ("time", *OBSERVATIONS))
ESTIMATES = {
    "wind": Topic("hilkit_wind", 2, ("time", "u", "v", "u_sd", "v_sd", "valid", "changes")),
    "model": Topic(
        "hilkit_model",
        3,
        ("time", *(name + end for name in _MODEL for end in ("", "_low", "_high")), "valid", "changes"),
    ),
}
TOPICS = (TICK, TRUTH, *ESTIMATES.values())


def microseconds(time: float) -> int:
    return round(time * 1e6) if 0 < time < 1e12 else 0


def seal(content: bytes) -> bytes:
    """Text or a file with its CRC-32 after it, in hexadecimal."""
    return b"%s\t%08x" % (content, zlib.crc32(content))


def unseal(sealed: bytes) -> bytes | None:
    """The content, or None if it is damaged."""
    return sealed[:-9] if seal(sealed[:-9]) == sealed else None
