"""What a reader takes from a file: a few streams of samples, each on its own time stamps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, BinaryIO, Self, TypeAlias

import numpy as np

from hilkit.logs.table import UNKNOWN
from hilkit.state import Array

Progress: TypeAlias = Callable[[float], None]

MAX_ROWS = 1_000_000  # of a table; this bounds the memory that any file can take
CHUNK_BYTES = 8 << 20
STATES = ("airborne", "resets", "segment")  # streams whose samples hold until the next, however far off


@dataclass(frozen=True)
class Stream:
    source: str  # the messages or columns, as the file names them
    time: Array  # [N] s; NaN where the messages have no stamp
    values: Array  # [N, k]
    place: Array  # [N]: how far into the file each sample is, in bytes or lines

    def take(self, which: Any) -> Self:
        """The samples that a mask of booleans picks."""
        if np.all(which):
            return self
        return replace(self, time=self.time[which], values=self.values[which], place=self.place[which])

    @cached_property
    def interval(self) -> float:
        """The usual time between samples; infinite if there are too few to tell."""
        steps = np.diff(self.time)
        return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.inf


@dataclass
class Recording:
    """The streams that a reader may give, all in SI units, north-east-down and forward-right-down:

    attitude   quaternions (x, y, z, w)
    rates      p, q, r
    velocity   north, east, down; or body_velocity
    position   north, east, down; or body_position, the offset from the target in the body frame
    actions    aileron, elevator, rudder, collective; and excitation likewise
    airborne   1 or 0 from each sample on
    resets     a count that changes when the estimator jumps
    segment    in an exported table, the number of each row's segment, or 0
    """

    format: str
    vehicle: str = UNKNOWN
    streams: dict[str, Stream] = field(default_factory=dict)
    has_heading: bool = True
    duration: float | None = None  # s, where the attitude's span is not the measure
    unread_seconds: float = 0.0  # at the end of a log that is too long to hold
    counts: dict[str, int] = field(default_factory=dict)  # messages of each kind
    lost_bytes: int = 0
    notes: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)

    def offer(self, quantity: str, *candidates: Stream | None) -> None:
        """Take the first candidate, unless a later one is at least twice as frequent."""
        for candidate in candidates:
            if candidate is not None and len(candidate.time):
                chosen = self.streams.get(quantity)
                if chosen is None or candidate.interval * 1.9 < chosen.interval:
                    self.streams[quantity] = candidate


@dataclass
class Stopwatch:
    """The seconds that stamps cover as they come, piece by piece. A leap or a restart counts for nothing."""

    seconds: float = 0.0
    _latest: float = np.nan

    def add(self, stamps: Array) -> None:
        steps = np.diff(stamps, prepend=self._latest)
        if (steps < 0).sum() > 0.9 * len(steps):  # a table with its newest row first
            steps = -steps
        self.seconds += float(steps[(steps > -1) & (steps < 600)].sum())
        self._latest = stamps[-1] if len(stamps) else self._latest


def chunks(file: BinaryIO, progress: Progress) -> Iterator[bytes]:
    """A file's content in pieces; `progress` is told how many bytes have been read."""
    done = 0
    while chunk := file.read(CHUNK_BYTES):
        yield chunk
        done += len(chunk)
        progress(done)


def from_euler(angles: Array) -> Array:
    """Quaternions [N, 4] of roll, pitch and yaw [N, 3] in rad."""
    (sr, sp, sy), (cr, cp, cy) = np.sin(angles.T / 2), np.cos(angles.T / 2)
    parts = (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )
    return np.stack(parts, axis=-1)


def roll_and_pitch(attitudes: Array) -> tuple[Array, Array]:
    x, y, z, w = attitudes.T
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    return roll, np.arcsin(np.clip(2 * (w * y - z * x), -1, 1))


def converted(stream: Stream | None, convert: Callable[[Array], Array]) -> Stream | None:
    return None if stream is None else replace(stream, values=convert(stream.values))
